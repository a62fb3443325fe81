/* flashstore_verify(): every object in use, read afresh, whatever the handle has cached. */
#include <inttypes.h>
#include <stdlib.h>

#include "libflashstore/pipeline/page_reader.h"
#include "libflashstore/store/catalog_index.h"
#include "libflashstore/store/checksums.h"
#include "libflashstore/store/objects.h"
#include "libflashstore/store/root.h"
#include "libflashstore/store/snapshot_load.h"
#include "support/array.h"
#include "support/bitmap.h"

enum {
    PAGES_AT_ONCE = 1 << 18
};

typedef struct verifier {
    flashstore *store;
    findings found;
    catalog list;
    catalog_index index;
    object_list listed;
    uint64_t *reported;    /* a bitmap of the listed objects */
    uint64_t *in_use;      /* likewise */
    uint64_t **lost_pages; /* for each pack a bitmap, or NULL if it has lost none */
} verifier;

/* Once for each object. One that is not listed is not there, and is asked for only once. */
static void report_object(verifier *self, flashstore_status cause, const object_name *name)
{
    const listed_object *object = object_list_find(&self->listed, name);
    if (object && bitmap_has(self->reported, (uint64_t)(object - self->listed.objects)))
        return;
    if (object)
        bitmap_set(self->reported, (uint64_t)(object - self->listed.objects));
    if (cause == FLASHSTORE_DAMAGED)
        store_note_damage(self->store, NO_PACK);
    findings_add_object(&self->found, cause, name->text);
}

/* `is_good` says that the tail was just authenticated, so that only the size is left to check. */
static flashstore_status check_object(verifier *self, object_kind kind,
                                      const object_reference *reference, unsigned copy,
                                      bool is_good)
{
    object_name name = object_name_of(kind, &reference->id, copy);
    self->found.result.objects++;
    self->found.result.bytes += reference_object_bytes(reference);
    flashstore_status status = FLASHSTORE_OK;
    loaded_object loaded;
    if (!is_good &&
        (status = object_load_copy(self->store, kind, reference, copy, &loaded)) == FLASHSTORE_OK)
        loaded_object_free(&loaded);

    const listed_object *object = object_list_find(&self->listed, &name);
    if (object)
        bitmap_set(self->in_use, (uint64_t)(object - self->listed.objects));
    if (status == FLASHSTORE_OK && object && object->size != reference_object_bytes(reference))
        status = FAIL(FLASHSTORE_DAMAGED, "%s is damaged: it has %" PRIu64 " bytes, not %" PRIu64,
                      name.text, object->size, reference_object_bytes(reference));
    if (!is_loss(status))
        return status;
    report_object(self, status, &name);
    return FLASHSTORE_OK;
}

static flashstore_status check_catalog(verifier *self)
{
    flashstore *store = self->store;
    pthread_mutex_lock(&store->root_lock);
    flashstore_status status = store_refresh(store);
    store_root root = store->root;
    pthread_mutex_unlock(&store->root_lock);
    TRY(status);
    if ((status = catalog_load(store, &root.catalog, &self->list)) == FLASHSTORE_DAMAGED)
        store_note_damage(store, NO_PACK);
    TRY(status);

    TRY(storage_list_all(&store->storage, &self->listed));
    self->reported = calloc(bitmap_words(self->listed.count), sizeof *self->reported);
    self->in_use = calloc(bitmap_words(self->listed.count), sizeof *self->in_use);
    self->lost_pages = calloc(self->list.pack_count + 1, sizeof(uint64_t *));
    if (!self->reported || !self->in_use || !self->lost_pages)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < self->list.segment_count; i++)
        for (unsigned copy = 0; copy < CATALOG_COPIES; copy++)
            TRY(check_object(self, OBJECT_CATALOG, &self->list.segments[i].reference, copy, false));
    return FLASHSTORE_OK;
}

static flashstore_status note_damaged_page(void *context, const wanted_page *page,
                                           flashstore_status cause, bool is_lost)
{
    verifier *self = context;
    const pack_summary *pack = &self->list.packs[page->location.pack];
    uint64_t **lost = &self->lost_pages[page->location.pack];
    if (!*lost) {
        object_name name = object_name_of(OBJECT_PACK, &pack->reference.id, 0);
        report_object(self, cause, &name);
        store_note_damage(self->store, page->location.pack);
        if (!(*lost = calloc(bitmap_words(pack->page_count), sizeof **lost)))
            return FAIL_NO_MEMORY();
    }
    if (is_lost)
        bitmap_set(*lost, page->location.entry);
    return FLASHSTORE_OK;
}

static flashstore_status open_pages(verifier *self, workspace *host, wanted_pages *wanted)
{
    page_reader reader = {.storage = &self->store->storage,
                          .index = &self->index.pages,
                          .progress = &self->found.progress,
                          .on_damage = note_damaged_page,
                          .context = self};
    for (uint32_t pack = 0; pack < self->list.pack_count; pack++) {
        const pack_summary *summary = &self->list.packs[pack];
        bool has_table = self->index.pages.contents.packs[pack];
        if (!has_table)
            store_note_damage(self->store, pack);
        TRY(check_object(self, OBJECT_PACK, &summary->reference, 0, has_table));
        for (uint32_t entry = 0; has_table && entry < summary->page_count; entry++)
            TRY(wanted_pages_add(wanted, (page_location){pack, entry}, (span_page){NO_SPAN, 0}));
        if (wanted->count >= PAGES_AT_ONCE || pack + 1 == self->list.pack_count) {
            TRY(page_reader_run(&reader, host, wanted));
            self->found.result.pages += wanted->count;
            wanted->count = 0;
        }
    }
    return FLASHSTORE_OK;
}

static flashstore_status check_packs(verifier *self)
{
    for (size_t i = 0; i < self->list.pack_count; i++)
        self->found.progress.total_bytes += self->list.packs[i].reference.data_bytes;
    TRY(catalog_index_load(self->store, &self->index, self->list.packs, self->list.pack_count));
    workspace *host = NULL;
    TRY(workspaces_get(&self->store->spaces, NOT_ON_A_GPU, &host));
    wanted_pages wanted = {0};
    flashstore_status status = open_pages(self, host, &wanted);
    free(wanted.pages);
    return status;
}

static bool page_is_there(const verifier *self, const region_map *region, uint64_t page)
{
    page_location at;
    if (page_id_is_zero(&region->ids[page]))
        return true;
    return page_index_find(&self->index.pages, &region->ids[page], &at) &&
           !(self->lost_pages[at.pack] && bitmap_has(self->lost_pages[at.pack], at.entry)) &&
           page_index_entry(&self->index.pages, at)->length ==
               region_page_length(region, page, self->store->keys->page_bytes);
}

/* Checks the pages that are marked as changed, and leaves only the lost ones marked. So the next
 * generation checks what its manifest lists and what was lost before, not all its pages. */
static flashstore_status check_changed_pages(const verifier *self, snapshot_map *map)
{
    uint64_t lost = 0;
    const char *first = NULL;
    for (size_t i = 0; i < map->count; i++) {
        region_map *region = map->regions[i];
        uint64_t count = region->page_count;
        for (uint64_t page = 0; (page = bitmap_next(region->changed, page, count)) < count;
             page++) {
            if (page_is_there(self, region, page))
                bitmap_unset(region->changed, page);
            else if (lost++ == 0)
                first = region->name;
        }
    }
    if (lost == 0)
        return FLASHSTORE_OK;
    flashstore_status cause = self->found.first_problem.status;
    return flashstore_fail(cause == FLASHSTORE_IO ? cause : FLASHSTORE_DAMAGED,
                           "it has lost %" PRIu64 " of its pages, the first in '%s'", lost, first);
}

static flashstore_status check_snapshot(verifier *self, const catalog_entry *entry,
                                        resolved_snapshot *snapshot)
{
    flashstore_status status = snapshot_resolve(self->store, &entry->manifest, snapshot);
    bool resolved = status == FLASHSTORE_OK;
    if (resolved)
        status = check_changed_pages(self, &snapshot->map);
    kept_error verdict = {0};
    error_keep(&verdict, fail_on_snapshot(status, "restore", &entry->info));
    if (status != FLASHSTORE_OK && !is_loss(status))
        return status;

    TRY(check_object(self, OBJECT_MANIFEST, &entry->manifest, 0, resolved));
    if (error_raise(&verdict) != FLASHSTORE_OK)
        findings_add_snapshot(&self->found, verdict.status, entry->info.lineage,
                              entry->info.generation);
    self->found.result.snapshots++;
    return progress_report(&self->found.progress);
}

static int compare_entries(const void *a, const void *b)
{
    return snapshot_info_compare(&((const catalog_entry *)a)->info,
                                 &((const catalog_entry *)b)->info);
}

static flashstore_status check_snapshots(verifier *self)
{
    if (self->list.entry_count)
        qsort(self->list.entries, self->list.entry_count, sizeof(catalog_entry), compare_entries);
    resolved_snapshot snapshot = resolved_snapshot_empty(self->store);
    flashstore_status status = FLASHSTORE_OK;
    for (size_t i = 0; i < self->list.entry_count && status == FLASHSTORE_OK; i++)
        status = check_snapshot(self, &self->list.entries[i], &snapshot);
    resolved_snapshot_clear(&snapshot);
    return status;
}

/* Nothing needs them, but damage there is a sign of the same rot or tampering. */
static flashstore_status check_strays(verifier *self)
{
    object_list *listed = &self->listed;
    size_t count = 0;
    for (size_t i = 0; i < listed->count; i++)
        if (!bitmap_has(self->in_use, i))
            listed->objects[count++] = listed->objects[i];
    listed->count = count;
    return checksums_check(&self->store->storage, listed, workers_limit(self->store->workers),
                           &self->found);
}

static flashstore_status check_all(verifier *self)
{
    TRY(check_catalog(self));
    TRY(check_packs(self));
    TRY(check_snapshots(self));
    return self->store->authority_is_behind ? refuse_authority_behind(self->store)
                                            : check_strays(self);
}

flashstore_status flashstore_verify(flashstore *store, const flashstore_check_options *options,
                                    flashstore_check_result *result)
{
    TRY(store_enter(store));
    verifier self = {.store = store};
    TRY(findings_begin(&self.found, options, result));
    page_index_init(&self.index.pages);
    flashstore_status status = check_all(&self);
    for (size_t i = 0; self.lost_pages && i < self.list.pack_count; i++)
        free(self.lost_pages[i]);
    free(self.lost_pages);
    free(self.reported);
    free(self.in_use);
    free(self.listed.objects);
    page_index_free(&self.index.pages);
    catalog_free(&self.list);
    return findings_end(&self.found, status, result);
}
