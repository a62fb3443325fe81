#include "libflashstore/checkpoint/capture.h"

#include <stdlib.h>

#include "libflashstore/checkpoint/baseline.h"
#include "libflashstore/checkpoint/ciphertext.h"
#include "libflashstore/store/catalog_index.h"
#include "libflashstore/store/objects.h"
#include "support/array.h"
#include "support/bitmap.h"

static flashstore_status take_regions(capture *self)
{
    flashstore_lineage *lineage = self->lineage;
    TRY(store_enter_to_write(lineage->store));
    uint32_t page_bytes = lineage->store->keys->page_bytes;
    TRY(page_set_take(&self->regions, &lineage->regions, PAGED_REGIONS, page_bytes));
    TRY(page_set_take(&self->ciphertext, &lineage->regions, CIPHERTEXT_REGIONS, page_bytes));
    TRY(spans_locate(&self->regions.spans, &lineage->store->spaces, SPANS_READ));
    return spans_locate(&self->ciphertext.spans, &lineage->store->spaces, SPANS_READ);
}

flashstore_status capture_drain(const capture *self)
{
    TRY(spans_drain(&self->regions.spans));
    return spans_drain(&self->ciphertext.spans);
}

flashstore_status capture_begin(flashstore_lineage *lineage,
                                const flashstore_checkpoint_options *options, capture **begun)
{
    capture *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->lineage = lineage;
    self->options = *options;
    self->start = seconds_now();
    self->progress = (progress){.callback = options->progress, .context = options->context};
    pack_writer_init(&self->writer, &lineage->store->storage, lineage->store->keys,
                     span_streams(&self->regions.spans));
    flashstore_status status = take_regions(self);
    if (status == FLASHSTORE_OK)
        *begun = self;
    else
        capture_end(self);
    return status;
}

/* Where a pack is damaged any page may be lost, and looking each one up stores it again. */
static flashstore_status shape(capture *self, page_set *set)
{
    catalog_index *index = self->index;
    pthread_rwlock_rdlock(&index->pages.lock);
    bool store_is_damaged =
        index->unread_packs > 0 || self->damage_seen != self->lineage->damage_seen;
    pthread_rwlock_unlock(&index->pages.lock);
    TRY(page_set_shape(set, &self->lineage->baseline.map, store_is_damaged));
    if (set == &self->ciphertext)
        ciphertext_note_unsure(self, store_is_damaged);
    for (size_t i = 0; i < set->spans.count; i++)
        self->stats.logical_bytes += set->spans.spans[i].memory.size;
    return FLASHSTORE_OK;
}

flashstore_status capture_prepare(capture *self)
{
    flashstore *store = self->lineage->store;
    self->damage_seen = store->damage_count;
    TRY(lineage_catch_up(self->lineage, &self->part.footing, &self->index));
    self->writer.sequence = self->part.footing.sequence;
    self->lineage->baseline_state = BASELINE_CHANGED;
    TRY(shape(self, &self->regions));
    TRY(shape(self, &self->ciphertext));
    /* Blobs are left out, so that the total never changes. */
    self->progress.total_bytes = self->stats.logical_bytes;
    return FLASHSTORE_OK;
}

flashstore_status capture_take_blobs(capture *self)
{
    return page_set_take(&self->blobs, &self->lineage->blobs, BLOBS,
                         self->regions.spans.page_bytes);
}

flashstore_status capture_prepare_blobs(capture *self)
{
    TRY(spans_locate(&self->blobs.spans, &self->lineage->store->spaces, SPANS_READ));
    return shape(self, &self->blobs);
}

flashstore_status capture_report(capture *self, uint64_t examined_bytes)
{
    uint64_t under_way = self->writer.added_bytes - self->writer.durable_bytes;
    self->progress.done_bytes = examined_bytes - smaller(examined_bytes, under_way);
    return progress_report(&self->progress);
}

flashstore_status capture_check_interruption(capture *self)
{
    self->was_interrupted = self->interrupted;
    return self->was_interrupted ? FAIL(FLASHSTORE_CANCELLED, "interrupted") : FLASHSTORE_OK;
}

flashstore_status capture_wait_for_packs(capture *self)
{
    for (bool all_durable = false; !all_durable && !self->interrupted;) {
        TRY(pack_writer_wait(&self->writer, &all_durable));
        TRY(capture_report(self, self->progress.total_bytes));
    }
    return capture_check_interruption(self);
}

flashstore_status capture_make_durable(capture *self)
{
    resolved_snapshot *baseline = &self->lineage->baseline;
    snapshot_part *part = &self->part;
    if (manifest_chain_is_full(&baseline->chain, &baseline->map) ||
        self->damage_seen != self->lineage->damage_seen)
        part->footing.parent = (object_reference){0};
    encoder body = {0};
    manifest_encode(&body, &baseline->map, &part->footing.parent);
    /* The last packs are still on their way meanwhile. */
    TRY(object_store(self->lineage->store, OBJECT_MANIFEST, self->writer.sequence, &body,
                     &part->rank.manifest));
    TRY(capture_wait_for_packs(self));
    part->rank.region_count =
        self->regions.spans.count + self->ciphertext.spans.count + self->blobs.spans.count;
    part->rank.logical_bytes = self->stats.logical_bytes;
    part->parent_generation = self->lineage->parent_generation;
    catalog_index_release(self->index);
    self->index = NULL;
    return part_set_packs(part, &self->writer.packs);
}

static uint64_t changed_bytes(const region_map *region, uint32_t page_bytes)
{
    uint64_t count = region->page_count, bytes = 0;
    for (uint64_t page = 0; (page = bitmap_next(region->changed, page, count)) < count; page++)
        bytes += region_page_length(region, page, page_bytes);
    return bytes;
}

static void count_changes(capture *self, const page_set *set)
{
    for (size_t i = 0; i < set->spans.count; i++) {
        member *owner = owner_of(set, i);
        flashstore_region_stats *stats = &owner->stats;
        stats->changed_bytes = changed_bytes(set->spans.spans[i].region, set->spans.page_bytes);
        stats->is_static = !owner->is_blob && stats->changed_bytes == 0 &&
                           (stats->is_static || stats->snapshots == 1);
        stats->snapshots++;
        stats->fell_back = owner->tracker && owner->tracker->fell_back;
        self->stats.changed_bytes += stats->changed_bytes;
        self->stats.static_bytes += stats->is_static ? owner->memory.size : 0;
    }
}

/* Makes the snapshot the lineage's baseline, and the figures the lineage's. */
static void settle(capture *self, uint64_t other_storage_bytes)
{
    flashstore_lineage *lineage = self->lineage;
    const snapshot_part *part = &self->part;
    count_changes(self, &self->regions);
    count_changes(self, &self->ciphertext);
    count_changes(self, &self->blobs);
    snapshot_map_settle(&lineage->baseline.map);
    manifest_chain_extend(&lineage->baseline.chain, &part->rank.manifest,
                          reference_is_null(&part->footing.parent));
    lineage->baseline_state = BASELINE_SETTLED;
    lineage->damage_seen = self->damage_seen;
    self->stats.moved_bytes = self->writer.added_bytes;
    self->stats.storage_bytes =
        self->writer.written_bytes + part->rank.manifest.tail_bytes + other_storage_bytes;
    self->stats.seconds = seconds_now() - self->start;
    lineage->stats = self->stats;
}

flashstore_status capture_commit(capture *self, uint64_t *generation)
{
    flashstore_lineage *lineage = self->lineage;
    TRY(progress_finish(&self->progress));
    publication news = {.change.packs = &self->writer.packs,
                        .store = lineage->store,
                        .entry.info = {.lineage = lineage->name, .rank_count = 1},
                        .parts = &self->part,
                        .map = &lineage->baseline.map,
                        .retention = lineage->retention};
    flashstore_status status = store_publish(&news);
    self->keeps_objects = news.change.swap_sent;
    self->was_overtaken = news.was_overtaken;
    TRY(status);
    lineage->parent_generation = self->stats.generation = news.entry.info.generation;
    settle(self, news.change.catalog_bytes);
    if (generation)
        *generation = self->stats.generation;
    return FLASHSTORE_OK;
}

flashstore_status capture_hand_over(capture *self, flashstore_part *part)
{
    flashstore_lineage *lineage = self->lineage;
    TRY(progress_finish(&self->progress));
    group_part made = {.rank = lineage->rank,
                       .rank_count = lineage->rank_count,
                       .last_generation = lineage->last_generation,
                       .stored = self->part};
    memcpy(made.lineage, lineage->name, strlen(lineage->name));
    free(lineage->part.bytes);
    lineage->part = (encoder){0};
    part_encode(&lineage->part, &made);
    TRY(tail_seal(lineage->store->keys, &(object_draft){.kind = OBJECT_PART}, &lineage->part,
                  &(object_reference){0}));
    *part = (flashstore_part){lineage->part.bytes, lineage->part.size};
    /* If the group never commits, the next snapshot finds that its parent is not listed. */
    self->keeps_objects = true;
    settle(self, 0);
    return FLASHSTORE_OK;
}

void capture_end(capture *self)
{
    if (!self)
        return;
    /* First, since its lanes may still be reading the staging memory and the blobs. */
    pack_writer_free(&self->writer, !self->keeps_objects);
    stager_close(&self->stager);
    if (!self->keeps_objects)
        storage_abandon(&self->lineage->store->storage, OBJECT_MANIFEST, &self->part.rank.manifest);
    catalog_index_release(self->index);
    free(self->part.packs);
    page_set_free(&self->regions);
    page_set_free(&self->ciphertext);
    page_set_free(&self->blobs);
    free(self);
}
