/* flashstore_repair(): a verify, one commit that replaces the damaged packs, and a second verify,
 * which skips what was good and names the snapshots that stay affected. */
#include <stdlib.h>

#include "libflashstore/arguments.h"
#include "libflashstore/check/verify.h"
#include "libflashstore/packs/repacker.h"
#include "libflashstore/pipeline/objects.h"
#include "libflashstore/store/commit.h"
#include "libflashstore/store/reserve.h"
#include "support/bitmap.h"

enum {
    MAX_ATTEMPTS = 10
};

typedef struct repairer {
    commit change;
    flashstore *store;
    flashstore_repair_options options;
    flashstore_repair_result result;
    progress reports;
    verifier check;
    bool is_last_check;
    page_list lost_ids;
    id_set dropped_packs;
    pack_list written;
    bool deletes_strays;
} repairer;

static void pass_problem_on(void *context, const flashstore_problem *problem)
{
    repairer *self = context;
    if (self->is_last_check != (problem->lineage != NULL))
        return;
    ++*(problem->lineage ? &self->result.damaged_snapshots : &self->result.damaged_objects);
    if (self->options.report)
        self->options.report(self->options.context, problem);
}

static bool pass_progress_on(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    progress *reports = &((repairer *)context)->reports;
    reports->done_bytes = done_bytes;
    reports->total_bytes = total_bytes;
    return (done_bytes < total_bytes ? progress_report(reports) : progress_finish(reports)) ==
           FLASHSTORE_OK;
}

static flashstore_status run_check(repairer *self)
{
    findings *found = &self->check.found;
    findings_free(found);
    flashstore_check_options options = {sizeof options, pass_progress_on, pass_problem_on, self};
    TRY(findings_begin(found, &options, NULL));
    self->lost_ids.count = 0;
    return verifier_run(&self->check);
}

/* Accepts a loss. An object that is merely unreadable may be whole, so it counts as lost only with
 * `force`. */
static flashstore_status unless_lost(const repairer *self, flashstore_status status)
{
    return status == FLASHSTORE_DAMAGED || (status == FLASHSTORE_IO && self->options.force)
               ? FLASHSTORE_OK
               : status;
}

static flashstore_status accept_loss(void *context, const wanted_page *page,
                                     flashstore_status cause, bool is_lost)
{
    (void)page, (void)is_lost;
    return unless_lost(context, cause);
}

static flashstore_status move_pages(repairer *self, pack_index *index, wanted_pages *pages)
{
    flashstore *store = self->store;
    TRY(wanted_pages_sort_unique(pages));
    repacker mover = {.source = &store->storage,
                      .index = index,
                      .target = &store->storage,
                      .keys = store->keys,
                      .spaces = &store->spaces,
                      .sequence = self->check.view.root.sequence,
                      .progress = &(progress){.callback = NULL},
                      .on_damage = {accept_loss, self},
                      .written = &self->written};
    return repacker_run(&mover, pages);
}

static flashstore_status choose_damaged_packs(repairer *self, wanted_pages *good_pages)
{
    const catalog_view *view = &self->check.view;
    for (uint32_t pack = 0; pack < pack_index_count(view->index); pack++) {
        const pack_health *health = &self->check.packs[pack];
        indexed_pack each = pack_index_pack(view->index, pack);
        const pack_summary *summary = &each.listed.summary;
        if (health->damage == FLASHSTORE_OK ||
            (health->damage == FLASHSTORE_IO && !self->options.force))
            continue;
        TRY(id_set_add(&self->dropped_packs, &summary->reference.id));
        /* What could not be read is tried once more, in smaller reads. */
        const uint64_t *lost = health->damage == FLASHSTORE_IO ? NULL : health->lost_pages;
        for (uint32_t entry = 0; each.table && entry < summary->page_count; entry++)
            if (!lost || !bitmap_has(lost, entry))
                TRY(wanted_pages_add(good_pages, (page_location){pack, entry},
                                     (span_page){NO_SPAN, 0}));
    }
    return FLASHSTORE_OK;
}

static flashstore_status index_stray_packs(repairer *self, catalog *strays, pack_index **index)
{
    const object_list *listed = &self->check.strays;
    for (size_t i = 0; i < listed->count; i++) {
        if (listed->objects[i].kind != OBJECT_PACK)
            continue;
        pack_summary pack;
        flashstore_status status =
            pack_summary_load(&self->store->objects, &listed->objects[i], &pack);
        if (status == FLASHSTORE_OK)
            TRY(catalog_add_pack(strays, &pack, false));
        else if (!is_unusable(status))
            TRY(unless_lost(self, status));
    }
    TRY(pack_index_load(&self->store->objects, index, strays, &(bool){false}));
    return unless_lost(self, pack_index_require_reached(*index));
}

/* Wants a page and, if it is a delta, as many of its bases as the strays have. The chain may pass
 * through links that only the store's own packs have. */
static flashstore_status want_with_bases(const repairer *self, pack_index *strays,
                                         const page_id *id, wanted_pages *pages)
{
    for (uint32_t above = MAX_CHAIN_LINKS; above > 0;) {
        stored_page found = pack_index_find(strays, id);
        if (found.table && stored_page_form(found)->depth < above)
            TRY(wanted_pages_add(pages, found.at, (span_page){NO_SPAN, 0}));
        else
            found = pack_index_find(self->check.view.index, id);
        if (!found.table || stored_page_form(found)->depth >= above)
            break;
        above = stored_page_form(found)->depth;
        id = &stored_page_form(found)->base;
    }
    return FLASHSTORE_OK;
}

/* The pages are copied rather than their packs added to the catalog, since a stray's writer or a gc
 * may be about to delete it. */
static flashstore_status rescue_from_strays(repairer *self, wanted_pages *pages)
{
    catalog strays = {0};
    pack_index *index = NULL;
    page_list_sort(&self->lost_ids);
    flashstore_status status = index_stray_packs(self, &strays, &index);
    for (size_t i = 0; status == FLASHSTORE_OK && i < self->lost_ids.count; i++)
        status = want_with_bases(self, index, &self->lost_ids.ids[i], pages);
    if (status == FLASHSTORE_OK)
        status = move_pages(self, index, pages);
    pack_index_release(index);
    catalog_free(&strays);
    return status;
}

static flashstore_status rescue_pages(repairer *self)
{
    wanted_pages pages = {0};
    flashstore_status status = choose_damaged_packs(self, &pages);
    if (status == FLASHSTORE_OK)
        status = move_pages(self, self->check.view.index, &pages);
    pages.count = 0;
    if (status == FLASHSTORE_OK && self->lost_ids.count > 0)
        status = rescue_from_strays(self, &pages);
    free(pages.pages);
    return status;
}

/* Narrows the strays to the damaged ones that may be deleted once the fence has passed. */
static void choose_damaged_strays(repairer *self)
{
    object_list *strays = &self->check.strays;
    size_t count = 0;
    bool is_certain =
        self->options.force || self->check.found.first_unreadable.status == FLASHSTORE_OK;
    for (size_t i = 0; is_certain && i < strays->count; i++) {
        const listed_object *object = &strays->objects[i];
        object_id id = object_id_of(object->kind, &object->name);
        if (findings_have(&self->check.found, object->name.text) &&
            keyring_knows_authority(self->store->keys, id.authority))
            strays->objects[count++] = *object;
    }
    strays->count = count;
}

static flashstore_status apply(commit *change, catalog *list, commit_decision *decision)
{
    (void)decision;
    repairer *self = (repairer *)change;
    TRY(commit_add_packs(list, self->written.items, self->written.count, false));
    self->result.dropped_packs = 0;
    for (uint32_t i = 0; i < list->count.packs; i++) {
        if (list->packs[i].is_removed ||
            !id_set_has(&self->dropped_packs, &list->packs[i].summary.reference.id))
            continue;
        TRY(catalog_remove(list, (catalog_removal){i, true}));
        self->result.dropped_packs++;
    }
    list->state.collection = list->state.repair = change->id;
    /* After another commit, what was a stray may be in use. It is then left to gc. */
    self->deletes_strays =
        self->check.strays.count > 0 && list->state.sequence == self->check.view.root.sequence + 1;
    if (self->deletes_strays)
        list->state.fence = list->state.sequence;
    return FLASHSTORE_OK;
}

static flashstore_status remove_damaged(repairer *self)
{
    flashstore *store = self->store;
    const catalog *list = &self->check.view.list;
    for (size_t i = 0; i < list->count.packs; i++) {
        const object_id *id = &list->packs[i].summary.reference.id;
        if (id_set_has(&self->dropped_packs, id))
            TRY(storage_run(&store->storage, store->storage.remove,
                            &(transfer){.name = object_name_of(OBJECT_PACK, id, 0)}));
    }
    TRY(store_remove_superseded(store, false));
    const object_list *strays = &self->check.strays;
    TRY(objects_remove(&store->storage, strays->objects, self->deletes_strays ? strays->count : 0));
    reserve_replenish(store, self->change.root.sequence);
    return FLASHSTORE_OK;
}

/* Sets `*is_whole` if the check finds nothing. */
static flashstore_status check_and_repair(repairer *self, bool *is_whole)
{
    self->result = (flashstore_repair_result){0};
    self->change = (commit){.apply = apply, .frees_space = true, .compacts = true};
    self->written.count = 0;
    id_set_clear(&self->dropped_packs);
    TRY(run_check(self));
    if ((*is_whole = self->check.found.first_problem.status == FLASHSTORE_OK))
        return FLASHSTORE_OK;
    flashstore_status status = rescue_pages(self);
    choose_damaged_strays(self);
    if (status == FLASHSTORE_OK)
        status = store_commit(self->store, &self->change);
    if (status != FLASHSTORE_OK && !self->change.swap_sent)
        pack_list_abandon(&self->written, &self->store->storage);
    TRY(status);
    for (size_t i = 0; i < self->written.count; i++)
        self->result.rescued_pages += self->written.items[i].page_count;
    return remove_damaged(self);
}

/* Call this after the last check. A commit that is short of space keeps the old segments, even
 * damaged ones. */
static flashstore_status check_catalog_was_repaired(const repairer *self)
{
    const catalog *list = &self->check.view.list;
    for (size_t i = 0; self->change.kept_segments > 0 && i < list->segment_count; i++)
        for (unsigned copy = 0; copy < CATALOG_COPIES; copy++) {
            object_name name =
                object_name_of(OBJECT_CATALOG, &list->segments[i].reference.id, copy);
            if (findings_have(&self->check.found, name.text))
                return FAIL(FLASHSTORE_NO_SPACE,
                            "there is no room to replace %s: free some, and repair the store again",
                            name.text);
        }
    return FLASHSTORE_OK;
}

static flashstore_status repair(repairer *self)
{
    bool is_whole = false;
    flashstore_status status = FLASHSTORE_CONFLICT;
    for (int i = 0; i < MAX_ATTEMPTS && status == FLASHSTORE_CONFLICT; i++)
        status = check_and_repair(self, &is_whole);
    TRY(status);
    /* An unreadable object was not repaired, so it may be damaged even if it can be read by now. */
    kept_error unreadable = {0};
    if (!self->options.force)
        unreadable = self->check.found.first_unreadable;
    self->is_last_check = true;
    if (!is_whole)
        TRY(run_check(self));
    TRY(progress_finish(&self->check.found.progress));
    TRY(check_catalog_was_repaired(self));
    TRY(error_raise(&self->check.found.first_unreadable));
    return error_raise(&unreadable);
}

flashstore_status flashstore_repair(flashstore *store, const flashstore_repair_options *options,
                                    flashstore_repair_result *result)
{
    TRY(store_enter_to_write(store));
    repairer self = {.store = store, .check = {.view.store = store, .lost_ids = &self.lost_ids}};
    TRY(STRUCT_IN(&self.options, options));
    if (result)
        TRY(STRUCT_OUT(result, &self.result));
    self.reports = (progress){.callback = self.options.progress, .context = self.options.context};
    progress_enter(&self.reports);
    flashstore_status status = repair(&self);
    progress_leave(&self.reports);
    findings_free(&self.check.found);
    verifier_free(&self.check);
    id_set_clear(&self.dropped_packs);
    free(self.lost_ids.ids);
    free(self.written.items);
    if (result)
        TRY(STRUCT_OUT(result, &self.result));
    return status;
}
