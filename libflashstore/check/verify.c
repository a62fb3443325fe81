#include "libflashstore/check/verify.h"

#include <inttypes.h>
#include <stdlib.h>

#include "libflashstore/check/checksums.h"
#include "libflashstore/packs/page_reader.h"
#include "libflashstore/pipeline/objects.h"
#include "libflashstore/store/damage.h"
#include "libflashstore/store/diagnosis.h"
#include "libflashstore/store/page_lookup.h"
#include "libflashstore/store/root.h"
#include "libflashstore/store/snapshot_find.h"
#include "libflashstore/store/snapshot_load.h"
#include "support/bitmap.h"

enum {
    PAGES_AT_ONCE = 1 << 18,
    MAX_PASSES = 3
};

/* Ask this before reporting a problem with a pack, a segment or a snapshot's own manifest. */
static bool was_collected(verifier *self, object_kind kind, const object_id *id)
{
    bool is_dropped = store_has_dropped(self->view.store, kind, id);
    self->is_outdated |= is_dropped;
    return is_dropped;
}

/* `is_good` says that the tail was just authenticated, so that only the size is left to check. */
static flashstore_status inspect_object(verifier *self, object_kind kind,
                                        const object_reference *reference, unsigned copy,
                                        bool is_good)
{
    object_name name = object_name_of(kind, &reference->id, copy);
    self->found.result.objects++;
    self->found.result.bytes += reference_object_bytes(reference);
    const listed_object *object = object_list_find(&self->strays, &name);
    if (object)
        bitmap_set(self->in_use, (uint64_t)(object - self->strays.objects));
    if (!is_good) {
        loaded_object loaded;
        TRY(object_load_copy(&self->view.store->objects, kind, reference, copy, &loaded));
        loaded_object_free(&loaded);
    }
    if (object && object->size != reference_object_bytes(reference))
        return FAIL(FLASHSTORE_DAMAGED, "%s is damaged: it has %" PRIu64 " bytes, not %" PRIu64,
                    name.text, object->size, reference_object_bytes(reference));
    return FLASHSTORE_OK;
}

/* `owner` is what the catalog refers to: the object itself, or a later manifest of its chain. */
static flashstore_status check_object(verifier *self, object_kind kind,
                                      const object_reference *reference, unsigned copy,
                                      bool is_good, const object_id *owner)
{
    flashstore_status status = inspect_object(self, kind, reference, copy, is_good);
    if (!is_loss(status))
        return status;
    if (was_collected(self, kind, owner))
        return FLASHSTORE_OK;
    if (status == FLASHSTORE_DAMAGED)
        store_record_damage(self->view.store, &reference->id);
    findings_add_object(&self->found, status, object_name_of(kind, &reference->id, copy).text);
    return FLASHSTORE_OK;
}

static flashstore_status check_catalog(verifier *self)
{
    const catalog *list = &self->view.list;
    TRY(catalog_view_update(&self->view));
    TRY(objects_list_with_index(&self->view.store->storage, &self->strays));
    self->in_use = calloc(bitmap_words(self->strays.count), sizeof *self->in_use);
    self->packs = calloc(pack_index_count(self->view.index) + 1, sizeof *self->packs);
    if (!self->in_use || !self->packs)
        return FAIL_NO_MEMORY();
    self->pack_count = pack_index_count(self->view.index);
    for (size_t i = 0; i < list->segment_count; i++)
        for (unsigned copy = 0; copy < CATALOG_COPIES; copy++)
            TRY(check_object(self, OBJECT_CATALOG, &list->segments[i].reference, copy, false,
                             &list->segments[i].reference.id));
    return FLASHSTORE_OK;
}

static pack_summary summary_of(const verifier *self, uint32_t pack)
{
    return pack_index_pack(self->view.index, pack).listed.summary;
}

static void note_pack_damage(verifier *self, uint32_t pack, flashstore_status cause)
{
    pack_health *health = &self->packs[pack];
    const pack_summary summary = summary_of(self, pack);
    const object_id *id = &summary.reference.id;
    if (health->was_collected || (health->damage == FLASHSTORE_OK &&
                                  (health->was_collected = was_collected(self, OBJECT_PACK, id))))
        return;
    if (health->damage == FLASHSTORE_OK || (cause == FLASHSTORE_IO && health->damage != cause)) {
        store_record_damage(self->view.store, id);
        findings_add_object(&self->found, cause, object_name_of(OBJECT_PACK, id, 0).text);
    }
    /* An unreadable pack may be whole, so an I/O error takes precedence over damage. */
    if (health->damage != FLASHSTORE_IO)
        health->damage = cause;
}

static flashstore_status note_damaged_page(void *context, const wanted_page *page,
                                           flashstore_status cause, bool is_lost)
{
    verifier *self = context;
    uint32_t pack = page->location.pack;
    note_pack_damage(self, pack, cause);
    if (self->packs[pack].was_collected)
        return FLASHSTORE_OK;
    uint64_t **lost = &self->packs[pack].lost_pages;
    size_t words = bitmap_words(summary_of(self, pack).page_count);
    if (!*lost && !(*lost = calloc(words, sizeof **lost)))
        return FAIL_NO_MEMORY();
    if (is_lost)
        bitmap_set(*lost, page->location.entry);
    return FLASHSTORE_OK;
}

static flashstore_status want_pack(verifier *self, uint32_t pack, wanted_pages *wanted)
{
    const indexed_pack each = pack_index_pack(self->view.index, pack);
    const pack_summary *summary = &each.listed.summary;
    if (each.listed.is_removed)
        return FLASHSTORE_OK;
    bool has_table = each.table;
    flashstore_status status = inspect_object(self, OBJECT_PACK, &summary->reference, 0, has_table);
    if (status == FLASHSTORE_OK && !has_table)
        status = FAIL(FLASHSTORE_IO, "%s could be read only at the second try",
                      object_name_of(OBJECT_PACK, &summary->reference.id, 0).text);
    if (is_loss(status))
        note_pack_damage(self, pack, status);
    else
        TRY(status);
    if (!has_table)
        return FLASHSTORE_OK;
    self->found.result.pages += summary->page_count;
    if (id_set_has(&self->good_packs, &summary->reference.id)) {
        self->found.progress.done_bytes += summary->reference.data_bytes;
        return FLASHSTORE_OK;
    }
    for (uint32_t entry = 0; entry < summary->page_count; entry++)
        TRY(wanted_pages_add(wanted, (page_location){pack, entry}, (span_page){NO_SPAN, 0}));
    return FLASHSTORE_OK;
}

static flashstore_status open_pages(verifier *self, workspace *host, wanted_pages *wanted)
{
    page_reader reader = {.storage = &self->view.store->storage,
                          .index = self->view.index,
                          .progress = &self->found.progress,
                          .on_damage = {note_damaged_page, self}};
    for (uint32_t next = 0, checked = 0; next < self->pack_count;) {
        wanted->count = 0;
        while (next < self->pack_count && wanted->count < PAGES_AT_ONCE)
            TRY(want_pack(self, next++, wanted));
        TRY(page_reader_run(&reader, host, wanted));
        for (; checked < next; checked++) {
            const pack_summary summary = summary_of(self, checked);
            if (self->packs[checked].damage == FLASHSTORE_OK)
                TRY(id_set_add(&self->good_packs, &summary.reference.id));
        }
    }
    return FLASHSTORE_OK;
}

static flashstore_status check_packs(verifier *self)
{
    const catalog *list = &self->view.list;
    for (size_t i = 0; i < list->count.packs; i++)
        if (!list->packs[i].is_removed)
            self->found.progress.total_bytes += list->packs[i].summary.reference.data_bytes;
    workspace *host = NULL;
    TRY(workspaces_get(&self->view.store->spaces, NOT_ON_A_GPU, &host));
    wanted_pages wanted = {0};
    flashstore_status status = open_pages(self, host, &wanted);
    free(wanted.pages);
    return status;
}

static bool is_lost_link(const verifier *self, stored_page link)
{
    const uint64_t *lost = self->packs[link.at.pack].lost_pages;
    return lost && bitmap_has(lost, link.at.entry);
}

/* Returns the page's id, or that of a base, if a restore would find it lost. Otherwise NULL. */
static const page_id *find_loss(const verifier *self, chain_finder *finder,
                                const region_map *region, uint64_t page)
{
    const page_id *id = &region->ids[page];
    page_chain chain;
    if (page_id_is_zero(id))
        return NULL;
    if (!chain_find(finder, id, MAX_DELTA_DEPTH, NULL, &chain))
        return finder->missing;
    if (!stored_page_fits(chain.links[0], region, page, self->view.store->keys->page_bytes))
        return id;
    for (const stored_page *link = chain.links; link < chain.links + chain.length; link++)
        if (is_lost_link(self, *link))
            return &stored_page_entry(*link)->id;
    return NULL;
}

/* A repair looks for every link, since it may find a lower one that is lost too. */
static flashstore_status list_lost(verifier *self, chain_finder *finder, const page_id *id,
                                   const page_id *loss)
{
    TRY(page_list_add(self->lost_ids, id));
    TRY(page_list_add(self->lost_ids, loss));
    page_chain chain;
    if (chain_find(finder, id, MAX_DELTA_DEPTH, NULL, &chain))
        for (const stored_page *link = chain.links; link < chain.links + chain.length; link++)
            if (is_lost_link(self, *link))
                TRY(page_list_add(self->lost_ids, &stored_page_entry(*link)->id));
    return FLASHSTORE_OK;
}

/* Checks the pages that are marked as changed, and leaves only the lost ones marked. So the next
 * generation checks what its manifest lists and what was lost before, not all its pages. */
static flashstore_status check_changed_pages(verifier *self, snapshot_map *map)
{
    uint64_t lost = 0;
    const char *first = NULL;
    chain_finder finder = {.index = self->view.index,
                           .filter = store_suspect_packs(self->view.store, true)};
    for (size_t i = 0; i < map->count; i++) {
        region_map *region = map->regions[i];
        uint64_t count = region->page_count;
        for (uint64_t page = 0; (page = bitmap_next(region->changed, page, count)) < count;
             page++) {
            const page_id *loss = find_loss(self, &finder, region, page);
            if (!loss) {
                bitmap_unset(region->changed, page);
                continue;
            }
            if (lost++ == 0)
                first = region->name;
            if (self->lost_ids)
                TRY(list_lost(self, &finder, &region->ids[page], loss));
        }
    }
    if (lost == 0)
        return FLASHSTORE_OK;
    flashstore_status cause = self->found.first_problem.status;
    return flashstore_fail(cause == FLASHSTORE_IO ? cause : FLASHSTORE_DAMAGED,
                           "it has lost %" PRIu64 " of its pages, the first in '%s'", lost, first);
}

static flashstore_status check_manifest(verifier *self, const object_reference *manifest,
                                        bool is_good, const object_reference *head)
{
    if (id_set_has(&self->seen_manifests, &manifest->id))
        return FLASHSTORE_OK;
    TRY(id_set_add(&self->seen_manifests, &manifest->id));
    return check_object(self, OBJECT_MANIFEST, manifest, 0, is_good, &head->id);
}

/* Follows a chain that does not resolve, as far as the manifest that is to blame. */
static flashstore_status check_broken_chain(verifier *self, const object_reference *head)
{
    object_reference link = *head;
    for (int i = 0; i < MAX_MANIFEST_CHAIN && !reference_is_null(&link); i++) {
        loaded_object loaded;
        bool is_good = object_load(&self->view.store->objects, OBJECT_MANIFEST, &link, &loaded) ==
                       FLASHSTORE_OK;
        object_reference parent =
            is_good ? manifest_decode_parent(&loaded.body) : (object_reference){0};
        loaded_object_free(&loaded);
        TRY(check_manifest(self, &link, is_good, head));
        link = parent;
    }
    return FLASHSTORE_OK;
}

static flashstore_status check_rank(verifier *self, manifest_reader *ahead,
                                    const catalog_entry *entry, uint32_t rank,
                                    resolved_snapshot *snapshot)
{
    const object_reference *manifest = &entry->ranks[rank].manifest;
    flashstore_status status = snapshot_resolve(self->view.store, ahead, manifest, snapshot);
    bool resolved = status == FLASHSTORE_OK;
    if (resolved)
        status = check_changed_pages(self, &snapshot->map);
    kept_error outcome = {0};
    error_keep(&outcome, fail_on_snapshot(status, "restore", &entry->info));
    if (status != FLASHSTORE_OK && !is_loss(status))
        return status;

    if (!resolved)
        TRY(check_broken_chain(self, manifest));
    for (uint32_t i = 0; i < snapshot->chain.length; i++)
        TRY(check_manifest(self, &snapshot->chain.links[i], true, manifest));
    if (outcome.status != FLASHSTORE_OK && !was_collected(self, OBJECT_MANIFEST, &manifest->id))
        findings_add_snapshot(&self->found, error_raise(&outcome), entry->info.lineage,
                              entry->info.generation);
    self->found.result.snapshots += rank == 0;
    return progress_report(&self->found.progress);
}

static flashstore_status check_snapshots(verifier *self)
{
    listed_rank *ranks = NULL;
    size_t count = 0;
    TRY(catalog_list_ranks(&self->view.list, &ranks, &count));
    resolved_snapshot snapshot = resolved_snapshot_empty(self->view.store);
    flashstore_status status = FLASHSTORE_OK;
    manifest_reader ahead = {.objects = &self->view.store->objects};
    for (size_t i = 0; i < count && status == FLASHSTORE_OK; i++)
        status = manifest_reader_expect(&ahead, ranks, i);
    for (size_t i = 0; i < count && status == FLASHSTORE_OK; i++)
        status = check_rank(self, &ahead, ranks[i].entry, ranks[i].rank, &snapshot);
    manifest_reader_free(&ahead);
    resolved_snapshot_clear(&snapshot);
    free(ranks);
    return status;
}

/* Nothing needs the strays, but damage to them is a sign of the same rot or tampering. */
static flashstore_status check_strays(verifier *self)
{
    const flashstore *store = self->view.store;
    object_list *listed = &self->strays;
    size_t count = 0;
    for (size_t i = 0; i < listed->count; i++)
        if (!bitmap_has(self->in_use, i))
            listed->objects[count++] = listed->objects[i];
    listed->count = count;
    return checksums_check(&store->storage, listed, workers_limit(store->objects.workers),
                           store->spaces.budget.host_bytes, &self->found);
}

static flashstore_status check_all(verifier *self)
{
    TRY(check_catalog(self));
    TRY(check_packs(self));
    TRY(check_snapshots(self));
    return store_authority_is_behind(self->view.store) ? refuse_authority_behind(self->view.store)
                                                       : check_strays(self);
}

static void clear_pass(verifier *self)
{
    for (size_t i = 0; i < self->pack_count; i++)
        free(self->packs[i].lost_pages);
    free(self->packs);
    free(self->in_use);
    self->packs = NULL;
    self->in_use = NULL;
    self->pack_count = self->strays.count = 0;
    id_set_clear(&self->seen_manifests);
}

static flashstore_status run_passes(verifier *self)
{
    flashstore_check_result *result = &self->found.result;
    for (int passes = 1;; passes++) {
        clear_pass(self);
        self->is_outdated = false;
        result->objects = result->bytes = result->pages = result->snapshots = 0;
        self->found.progress.total_bytes = self->found.progress.done_bytes = 0;
        flashstore_status status = check_all(self);
        if (status != FLASHSTORE_OK || !self->is_outdated || passes == MAX_PASSES)
            return status;
    }
}

static bool is_damage_note(const note *each, void *context)
{
    (void)context;
    return each->kind == NOTE_DAMAGE;
}

flashstore_status verifier_run(verifier *self)
{
    const flashstore_storage *storage = &self->view.store->storage;
    note_list notes = {0};
    flashstore_status status = notes_list(storage, &notes);
    if (status == FLASHSTORE_OK)
        status = run_passes(self);
    /* With no damage found, the objects that the notes name have been put back or dropped. */
    if (status == FLASHSTORE_OK && self->found.result.damaged_objects == 0)
        notes_remove_if(storage, &notes, is_damage_note, NULL);
    free(notes.items);
    return status;
}

void verifier_free(verifier *self)
{
    clear_pass(self);
    free(self->strays.objects);
    id_set_clear(&self->good_packs);
    catalog_view_clear(&self->view);
}

flashstore_status flashstore_verify(flashstore *store, const flashstore_check_options *options,
                                    flashstore_check_result *result)
{
    TRY(store_enter(store));
    verifier self = {.view.store = store};
    TRY(findings_begin(&self.found, options, result));
    progress_enter(&self.found.progress);
    flashstore_status status = verifier_run(&self);
    progress_leave(&self.found.progress);
    verifier_free(&self);
    return findings_end(&self.found, status, result);
}
