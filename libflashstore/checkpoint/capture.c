#include "libflashstore/checkpoint/capture.h"

#include <inttypes.h>
#include <stdlib.h>

#include "libflashstore/pipeline/scanner.h"
#include "libflashstore/store/commit.h"
#include "libflashstore/store/objects.h"
#include "support/array.h"
#include "support/bitmap.h"

static flashstore_region_kind kind_of(const member *owner, const span *located)
{
    if (owner->is_blob)
        return FLASHSTORE_REGION_BLOB;
    if (is_streamed(&owner->memory))
        return FLASHSTORE_REGION_STREAMED;
    return located->space && located->space->gpu != NOT_ON_A_GPU ? FLASHSTORE_REGION_GPU
                                                                 : FLASHSTORE_REGION_HOST;
}

static flashstore_status check_page_count(const flashstore_lineage *lineage, const span_list *list)
{
    uint64_t pages = 0;
    for (size_t i = 0; i < list->count; i++) {
        pages += divide_up(list->spans[i].memory.size, list->page_bytes);
        if (pages > MAX_SNAPSHOT_PAGES)
            return FAIL(FLASHSTORE_INVALID,
                        "region '%s' takes lineage '%s' past a snapshot's limit of %" PRIu64
                        " pages: use a store with larger pages",
                        list->spans[i].memory.name, lineage->name, MAX_SNAPSHOT_PAGES);
    }
    return FLASHSTORE_OK;
}

/* Walks the baseline's regions and the members side by side: both are in order of name. */
static flashstore_status shape_regions(capture *self, snapshot_map *map)
{
    member **members = self->lineage->members.in_order;
    size_t old_count = map->count, old = 0, next = 0;
    while (old < old_count || next < self->spans.count) {
        int order = old == old_count ? 1
                    : next == self->spans.count
                        ? -1
                        : strcmp(map->regions[old]->name, members[next]->name);
        region_map *region = order <= 0 ? map->regions[old++] : NULL;
        if (order < 0) {
            TRY(snapshot_map_shape(map, &(flashstore_region_info){region->name, 0, REGION_REMOVED},
                                   &region));
            continue;
        }
        span *each = &self->spans.spans[next];
        flashstore_region_info info = {each->memory.name, each->memory.size,
                                       kind_of(members[next++], each)};
        TRY(snapshot_map_shape(map, &info, &region));
        each->region = region;
    }
    return FLASHSTORE_OK;
}

/* A page that an earlier, failed save found changed was never committed. And where a pack is
 * damaged any page may be lost, so looking each one up stores it again. */
static flashstore_status note_unsure_pages(capture *self)
{
    catalog_index *index = &self->lineage->store->index;
    pthread_rwlock_rdlock(&index->pages.lock);
    bool store_is_damaged = index->damaged_packs > 0;
    pthread_rwlock_unlock(&index->pages.lock);

    size_t words = 0;
    for (size_t i = 0; i < self->spans.count; i++)
        words += bitmap_words(self->spans.spans[i].region->page_count);
    self->unsure = calloc(self->spans.count + words + 1, sizeof(uint64_t));
    if (!self->unsure)
        return FAIL_NO_MEMORY();
    uint64_t *bits = (uint64_t *)(self->unsure + self->spans.count);
    for (size_t i = 0; i < self->spans.count; i++) {
        const region_map *region = self->spans.spans[i].region;
        self->unsure[i] = bits;
        bitmap_merge(bits, region->changed, region->page_count);
        if (store_is_damaged)
            bitmap_set_range(bits, 0, region->page_count);
        bits += bitmap_words(region->page_count);
    }
    return FLASHSTORE_OK;
}

static flashstore_status prepare(capture *self)
{
    flashstore_lineage *lineage = self->lineage;
    flashstore *store = lineage->store;
    if (store->read_only)
        return FAIL(FLASHSTORE_READ_ONLY, "%s was opened read-only", store->location);
    TRY(lineage_locate(lineage, SPANS_READ, &self->spans));
    TRY(check_page_count(lineage, &self->spans));
    TRY(lineage_catch_up(lineage));
    pthread_mutex_lock(&store->root_lock);
    self->writer.sequence = store->root.sequence;
    pthread_mutex_unlock(&store->root_lock);

    snapshot_map *map = &lineage->baseline.map;
    flashstore_status status = shape_regions(self, map);
    snapshot_map_sort(map);
    TRY(status);
    self->progress.total_bytes = self->stats.logical_bytes = snapshot_map_bytes(map);
    return note_unsure_pages(self);
}

flashstore_status capture_begin(flashstore_lineage *lineage, const progress *reports,
                                capture **begun)
{
    capture *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->lineage = lineage;
    self->progress = *reports;
    pack_writer_init(&self->writer, &lineage->store->storage, lineage->store->keys,
                     span_streams(&self->spans));
    flashstore_status status = prepare(self);
    if (status == FLASHSTORE_OK)
        *begun = self;
    else
        capture_end(self);
    return status;
}

static page_id *id_of(const capture *self, span_page at)
{
    return &self->spans.spans[at.span].region->ids[at.page];
}

/* Takes the ids into the baseline, and keeps of `scanned->pages` those that may need storing. */
static size_t note_changes(capture *self, const scanned_pages *scanned)
{
    size_t kept = 0;
    for (size_t i = 0; i < scanned->count; i++) {
        span_page at = scanned->pages[i];
        region_map *region = self->spans.spans[at.span].region;
        if (!page_id_equal(&region->ids[at.page], &scanned->ids[i])) {
            region->ids[at.page] = scanned->ids[i];
            bitmap_set(region->changed, at.page);
            bitmap_set(self->unsure[at.span], at.page);
        }
        if (bitmap_has(self->unsure[at.span], at.page))
            scanned->pages[kept++] = at;
    }
    return kept;
}

/* Keeps of `pages` those that the store lacks. */
static size_t drop_stored(capture *self, span_page *pages, size_t count)
{
    page_index *stored = &self->lineage->store->index.pages;
    size_t kept = 0;
    pthread_rwlock_rdlock(&stored->lock);
    for (size_t i = 0; i < count; i++) {
        const page_id *id = id_of(self, pages[i]);
        if (page_id_is_zero(id) || page_index_find(stored, id, NULL))
            bitmap_unset(self->unsure[pages[i].span], pages[i].page);
        else
            pages[kept++] = pages[i];
    }
    pthread_rwlock_unlock(&stored->lock);
    return kept;
}

static flashstore_status report(capture *self, uint64_t examined_bytes)
{
    uint64_t under_way = self->writer.added_bytes - self->writer.durable_bytes;
    self->progress.done_bytes = examined_bytes - smaller(examined_bytes, under_way);
    return progress_report(&self->progress);
}

static flashstore_status store_scanned(void *context, const scanned_pages *scanned)
{
    capture *self = context;
    size_t count = drop_stored(self, scanned->pages, note_changes(self, scanned));
    for (size_t i = 0; i < count; i++) {
        fragment source = span_fragment(&self->spans, scanned->pages[i]);
        TRY(pack_writer_add(&self->writer, scanned->space, &source,
                            id_of(self, scanned->pages[i])));
    }
    self->stats.scanned_bytes += scanned->bytes;
    TRY(pack_writer_poll(&self->writer));
    return report(self, self->stats.scanned_bytes);
}

/* After a flush. A page stays unsure only if what was sealed had another id than what was scanned.
 */
static flashstore_status confirm_sealed_pages(capture *self)
{
    for (uint32_t i = 0; self->writer.torn_pages > 0 && i < self->spans.count; i++) {
        const region_map *region = self->spans.spans[i].region;
        uint64_t count = region->page_count;
        for (uint64_t page = 0; (page = bitmap_next(self->unsure[i], page, count)) < count; page++)
            if (!page_index_find(&self->writer.packs, &region->ids[page], NULL))
                return FAIL(FLASHSTORE_CONFLICT,
                            "region '%s' changed, near byte %" PRIu64 ", while it was being saved",
                            region->name, page * self->spans.page_bytes);
    }
    return FLASHSTORE_OK;
}

flashstore_status capture_pages(capture *self)
{
    TRY(scan_spans(&self->spans, store_scanned, self));
    TRY(pack_writer_flush(&self->writer));
    return confirm_sealed_pages(self);
}

static uint64_t changed_bytes(const snapshot_map *map)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < map->count; i++) {
        const region_map *region = map->regions[i];
        uint64_t count = region->page_count;
        for (uint64_t page = 0; (page = bitmap_next(region->changed, page, count)) < count; page++)
            bytes += region_page_length(region, page, map->page_bytes);
    }
    return bytes;
}

/* The last packs are still on their way meanwhile. */
static flashstore_status write_manifest(capture *self, bool is_base)
{
    resolved_snapshot *baseline = &self->lineage->baseline;
    encoder body = {0};
    manifest_encode(&body, &baseline->map,
                    is_base ? &(object_reference){0} : &baseline->chain.head);
    return object_store(self->lineage->store, OBJECT_MANIFEST, self->writer.sequence, &body,
                        &self->manifest);
}

flashstore_status capture_commit(capture *self)
{
    flashstore_lineage *lineage = self->lineage;
    bool is_base = manifest_chain_is_full(&lineage->baseline.chain);
    TRY(write_manifest(self, is_base));
    self->stats.changed_bytes = changed_bytes(&lineage->baseline.map);
    for (bool all_durable = false; !all_durable;) {
        TRY(pack_writer_wait(&self->writer, &all_durable));
        TRY(report(self, self->progress.total_bytes));
    }
    TRY(progress_finish(&self->progress));

    commit change = {
        .entry = {.info = {.lineage = lineage->name,
                           .parent_generation = lineage->parent_generation,
                           .region_count = self->spans.count,
                           .logical_bytes = self->stats.logical_bytes,
                           .added_bytes = self->writer.written_bytes + self->manifest.tail_bytes},
                  .manifest = self->manifest},
        .packs = &self->writer.packs};
    flashstore_status status = store_commit(lineage->store, &change);
    self->keeps_objects = change.swap_sent;
    TRY(status);

    snapshot_map_settle(&lineage->baseline.map);
    manifest_chain_extend(&lineage->baseline.chain, &self->manifest, is_base);
    lineage->has_baseline = true;
    lineage->parent_generation = self->stats.generation = change.entry.info.generation;
    self->stats.page_bytes = self->writer.added_bytes;
    self->stats.storage_bytes = change.entry.info.added_bytes + change.catalog_bytes;
    return FLASHSTORE_OK;
}

void capture_end(capture *self)
{
    if (!self)
        return;
    pack_writer_free(&self->writer, !self->keeps_objects);
    if (!self->keeps_objects)
        storage_abandon(&self->lineage->store->storage, OBJECT_MANIFEST, &self->manifest);
    free(self->unsure);
    free(self->spans.spans);
    free(self);
}
