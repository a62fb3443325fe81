#include "libflashstore/upkeep/census.h"

#include <stdlib.h>

#include "libflashstore/store/objects.h"
#include "libflashstore/store/snapshot_load.h"
#include "support/array.h"
#include "support/bitmap.h"

static void start_over(census *self)
{
    while (self->pack_count > 0)
        free(self->packs[--self->pack_count].pages);
    id_set_clear(&self->manifests);
    id_set_clear(&self->counted);
    self->is_taken = false;
}

void census_free(census *self)
{
    start_over(self);
    free(self->packs);
    store_view_clear(&self->view);
}

/* A page that no pack has was set aside by a repair. */
static flashstore_status mark_pages(void *context, const page_id *ids, size_t count)
{
    census *self = context;
    const page_index *index = &self->view.index->pages;
    for (size_t i = 0; i < count; i++) {
        page_location at;
        if (i + PREFETCH_DISTANCE < count)
            page_index_prefetch(index, &ids[i + PREFETCH_DISTANCE]);
        if (page_id_is_zero(&ids[i]) || !page_index_find(index, &ids[i], &at))
            continue;
        pack_use *use = &self->packs[at.pack];
        size_t words = bitmap_words(self->view.list.packs[at.pack].summary.page_count);
        if (!use->pages && !(use->pages = calloc(words, sizeof *use->pages)))
            return FAIL_NO_MEMORY();
        if (bitmap_has(use->pages, at.entry))
            continue;
        bitmap_set(use->pages, at.entry);
        use->page_count++;
        use->bytes += padded_length(page_index_entry(index, at)->length);
    }
    return FLASHSTORE_OK;
}

static flashstore_status mark_changed_pages(census *self, const region_map *region)
{
    uint64_t count = region->page_count;
    for (uint64_t first = 0, end; (first = bitmap_next(region->changed, first, count)) < count;
         first = end) {
        for (end = first + 1; end < count && bitmap_has(region->changed, end);)
            end++;
        TRY(mark_pages(self, &region->ids[first], end - first));
    }
    return FLASHSTORE_OK;
}

/* `snapshot` holds one that was counted, so what has not changed since is marked already. */
static flashstore_status count_exactly(census *self, const object_reference *manifest,
                                       resolved_snapshot *snapshot)
{
    TRY(snapshot_resolve(self->view.store, manifest, snapshot));
    for (size_t i = 0; i < snapshot->map.count; i++)
        TRY(mark_changed_pages(self, snapshot->map.regions[i]));
    snapshot_map_settle(&snapshot->map);
    for (uint32_t i = 0; i < snapshot->chain.length; i++)
        TRY(id_set_add(&self->manifests, &snapshot->chain.links[i].id));
    return FLASHSTORE_OK;
}

/* Marks all that the manifests list, down to one that was counted. */
static flashstore_status count_deltas(census *self, object_reference link)
{
    while (!reference_is_null(&link) && !id_set_has(&self->counted, &link.id)) {
        TRY(id_set_add(&self->manifests, &link.id));
        loaded_object loaded;
        TRY(object_load(self->view.store, OBJECT_MANIFEST, &link, &loaded));
        link = manifest_decode_parent(&loaded.body);
        flashstore_status status = manifest_visit(&loaded.body, mark_pages, self);
        loaded_object_free(&loaded);
        TRY(status);
    }
    return FLASHSTORE_OK;
}

static flashstore_status count_rank(census *self, const listed_rank *each,
                                    resolved_snapshot *snapshot)
{
    const object_reference *manifest = &each->entry->ranks[each->rank].manifest;
    if (id_set_has(&self->counted, &manifest->id))
        return FLASHSTORE_OK;
    flashstore_status status =
        self->is_taken ? count_deltas(self, *manifest) : count_exactly(self, manifest, snapshot);
    if (status == FLASHSTORE_DAMAGED)
        status = FAIL(FLASHSTORE_DAMAGED, "%s: bring it back, or forget that snapshot",
                      flashstore_error_message());
    TRY(fail_on_snapshot(status, "tell which pages to keep for", &each->entry->info));
    return id_set_add(&self->counted, &manifest->id);
}

static flashstore_status count_snapshots(census *self)
{
    const catalog *list = &self->view.list;
    if (!catalog_extends(list, &self->mark))
        start_over(self);
    self->mark = catalog_mark_of(list);
    TRY(ARRAY_RESERVE(self->packs, self->pack_capacity, list->count.packs));
    while (self->pack_count < list->count.packs)
        self->packs[self->pack_count++] = (pack_use){0};

    listed_rank *ranks = NULL;
    size_t count = 0;
    TRY(catalog_list_ranks(list, &ranks, &count));
    resolved_snapshot snapshot = resolved_snapshot_empty(self->view.store);
    flashstore_status status = FLASHSTORE_OK;
    for (size_t i = 0; i < count && status == FLASHSTORE_OK; i++)
        status = count_rank(self, &ranks[i], &snapshot);
    resolved_snapshot_clear(&snapshot);
    free(ranks);
    self->is_taken = true;
    return status;
}

flashstore_status census_update(census *self)
{
    flashstore_status status;
    do {
        TRY(store_view_update(&self->view));
        const kept_error *unread = &self->view.index->first_failure;
        if (self->view.index->unread_packs > 0)
            return flashstore_fail(unread->status, "%s%s", unread->message,
                                   unread->status == FLASHSTORE_DAMAGED ? ": repair the store first"
                                                                        : "");
        if ((status = count_snapshots(self)) != FLASHSTORE_OK)
            start_over(self);
    } while (is_loss(status) && store_view_is_outdated(&self->view));
    return status;
}
