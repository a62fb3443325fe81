#include "libflashstore/checkpoint/capture.h"

#include <stdlib.h>

#include "libflashstore/checkpoint/baseline.h"
#include "libflashstore/checkpoint/dependencies.h"
#include "libflashstore/checkpoint/page_encoder.h"
#include "libflashstore/store/damage.h"
#include "libflashstore/store/page_lookup.h"
#include "libflashstore/store/record_access.h"
#include "libflashstore/upkeep/reclaim.h"
#include "support/array.h"
#include "support/bitmap.h"

enum {
    MOST_INDEXING_DELAYS = 4
};

static uint64_t bytes_of(const page_set *set)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < set->spans.count; i++)
        bytes += set->spans.spans[i].memory.size;
    return bytes;
}

static flashstore_status take_regions(capture *self)
{
    flashstore_lineage *lineage = self->lineage;
    TRY(store_enter_to_write(lineage->store));
    uint32_t page_bytes = lineage->store->keys->page_bytes;
    TRY(page_set_take(&self->regions, &lineage->regions, PAGED_REGIONS, page_bytes));
    TRY(page_set_take(&self->ciphertext, &lineage->regions, CIPHERTEXT_REGIONS, page_bytes));
    /* Blobs are left out, so that the total never changes. */
    self->progress.total_bytes = bytes_of(&self->regions) + bytes_of(&self->ciphertext);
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
    page_writer_init(&self->writer, &lineage->store->storage, lineage->store->keys,
                     span_streams(&self->regions.spans));
    flashstore_status status = take_regions(self);
    if (status == FLASHSTORE_OK)
        *begun = self;
    else
        capture_end(self);
    return status;
}

/* Marks as pending the pages whose extents in the baseline the store may lack. It looks up the
 * changed extents or, with `distrusts_all`, all of them. The set must be shaped. */
static void note_pending_extents(capture *self, bool distrusts_all)
{
    const span_list *list = &self->ciphertext.spans;
    for (size_t i = 0; i < list->count; i++) {
        const region_map *region = list->spans[i].region;
        for (uint64_t j = 0; j < region->page_count; j++) {
            /* A new region starts as changed zeros, which say nothing about its contents. */
            bool is_changed = bitmap_has(region->changed, j),
                 is_zero = page_id_is_zero(&region->ids[j]);
            if (is_zero ? is_changed
                        : (is_changed || distrusts_all) &&
                              !store_find_page(self->lineage->store, self->index, &region->ids[j]))
                bitmap_set_range(owner_of(&self->ciphertext, i)->pending,
                                 region->extents[j].start / list->page_bytes,
                                 divide_up(region->extents[j].start + region->extents[j].length,
                                           list->page_bytes));
        }
    }
}

/* If the store is damaged, every page is looked up, so that the lost ones are stored again. */
static flashstore_status shape(capture *self, page_set *set)
{
    bool store_is_damaged =
        pack_index_has_lost_tables(self->index) || self->damage_seen != self->lineage->damage_seen;
    TRY(page_set_shape(set, &self->lineage->baseline.map, store_is_damaged));
    if (set == &self->ciphertext)
        note_pending_extents(self, store_is_damaged);
    self->stats.logical_bytes += bytes_of(set);
    return FLASHSTORE_OK;
}

void capture_start_over(capture *self)
{
    flashstore *store = self->lineage->store;
    page_writer_free(&self->writer, true);
    page_encoder_clear(self);
    page_writer_init(&self->writer, &store->storage, store->keys,
                     span_streams(&self->regions.spans));
    page_set_unshape(&self->regions);
    page_set_unshape(&self->ciphertext);
    leases_release(store, &self->lineage->leases);
    pack_index_release(self->index);
    self->index = NULL;
    self->torn_pages_seen = self->query.count = 0;
    self->is_precopied = false;
    self->stats = (flashstore_stats){0};
}

flashstore_status capture_prepare(capture *self, bool checks_objects)
{
    flashstore_lineage *lineage = self->lineage;
    flashstore *store = lineage->store;
    leases_release(store, &lineage->leases);
    /* The last commit's garbage goes first, so that the storage never holds it and the new pages
     * too. */
    TRY(reclaim_wait(store, &self->interrupted));
    TRY(store_upgrade_format(store));
    TRY(capture_read_notes(self));
    TRY(lineage_catch_up(lineage, &self->part.precondition, &self->index));
    TRY(lineage_check_not_replaced(lineage, &self->last_generation));
    if (self->takes_leases)
        leases_add_saving(&lineage->leases, self->part.precondition.sequence);
    /* An interruption means that a cut is waiting. The pass after the cut puts the leases then. */
    if (!self->interrupted)
        leases_put(store, &lineage->leases);
    if (checks_objects && !self->interrupted)
        TRY(capture_check_objects(self));
    /* Ready ciphertext is looked up during the pause, to refuse a repeated nonce. */
    if (checks_objects && self->ciphertext.spans.count > 0)
        TRY(store_preload_index(store, &self->index));
    self->damage_seen = store_damage_count(store);
    self->writer.builder.sequence = self->part.precondition.sequence;
    lineage->baseline_state = BASELINE_CHANGED;
    TRY(shape(self, &self->regions));
    TRY(page_encoder_prepare(self));
    return shape(self, &self->ciphertext);
}

static flashstore_status reshape(capture *self, page_set *set)
{
    uint64_t **known = calloc(set->spans.count + 1, sizeof *known);
    if (!known)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < set->spans.count; i++)
        known[i] = owner_of(set, i)->pending;
    flashstore_status status = shape(self, set);
    /* Shaping makes all that has changed pending, also what pre-copy has stored. */
    for (size_t i = 0; status == FLASHSTORE_OK && i < set->spans.count; i++)
        if (known[i])
            memcpy(owner_of(set, i)->pending, known[i],
                   bitmap_words(divide_up(set->spans.spans[i].memory.size, set->spans.page_bytes)) *
                       sizeof(uint64_t));
    free(known);
    return status;
}

flashstore_status capture_retake_regions(capture *self)
{
    stager_close(&self->stager);
    page_set former_regions = self->regions, former_ciphertext = self->ciphertext;
    self->regions = self->ciphertext = (page_set){0};
    self->stats.logical_bytes = 0;
    flashstore_status status = take_regions(self);
    if (status == FLASHSTORE_OK)
        status = reshape(self, &self->regions);
    if (status == FLASHSTORE_OK)
        status = reshape(self, &self->ciphertext);
    page_set_free(&former_regions);
    page_set_free(&former_ciphertext);
    TRY(status);
    TRY(fingerprints_attach(&self->lineage->fingerprints, &self->regions.spans));
    page_set_sort_by_heat(&self->regions);
    return stager_open(&self->stager, &self->regions.spans);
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
    uint64_t under_way = self->writer.added_bytes - self->writer.builder.durable_bytes;
    self->progress.done_bytes = examined_bytes - min_u64(examined_bytes, under_way);
    return progress_report(&self->progress);
}

flashstore_status capture_check_interruption(capture *self)
{
    return self->interrupted ? FAIL(STATUS_INTERRUPTED, "interrupted") : FLASHSTORE_OK;
}

flashstore_status capture_wait_for_packs(capture *self)
{
    for (bool all_durable = false; !all_durable && !self->interrupted;) {
        TRY(page_writer_wait(&self->writer, &all_durable));
        TRY(capture_report(self, self->progress.total_bytes));
    }
    return capture_check_interruption(self);
}

static flashstore_status store_manifest(capture *self, bool as_base)
{
    snapshot_part *part = &self->part;
    if (as_base)
        part->precondition.parent = (object_reference){0};
    self->hints.count = 0;
    self->lineage->seen.new_manifest_ns = clock_now_ns();
    return store_put_manifest(self->lineage->store, self->index, &self->lineage->baseline.map,
                              &self->writer.packs, &self->hints, part);
}

flashstore_status capture_make_durable(capture *self)
{
    resolved_snapshot *baseline = &self->lineage->baseline;
    snapshot_part *part = &self->part;
    /* The manifest is written while the last packs are still on their way. */
    TRY(store_manifest(self, manifest_chain_is_full(&baseline->chain, &baseline->map) ||
                                 self->damage_seen != self->lineage->damage_seen));
    TRY(capture_check_packs_early(self));
    TRY(capture_wait_for_packs(self));
    part->rank.region_count =
        self->regions.spans.count + self->ciphertext.spans.count + self->blobs.spans.count;
    part->rank.logical_bytes = self->stats.logical_bytes;
    part->parent_generation = self->lineage->parent_generation;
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

/* Makes the snapshot the lineage's baseline, and updates the lineage's stats. */
static void become_baseline(capture *self, uint64_t other_storage_bytes)
{
    flashstore_lineage *lineage = self->lineage;
    const snapshot_part *part = &self->part;
    count_changes(self, &self->regions);
    count_changes(self, &self->ciphertext);
    count_changes(self, &self->blobs);
    snapshot_map_clear_changes(&lineage->baseline.map);
    manifest_chain_extend(&lineage->baseline.chain, &part->rank.manifest,
                          reference_is_null(&part->precondition.parent));
    lineage->baseline_state = BASELINE_CLEAN;
    lineage->labels = (label_set){0};
    lineage->damage_seen = self->damage_seen;
    self->stats.moved_bytes = self->writer.added_bytes;
    self->stats.storage_bytes =
        self->writer.builder.written_bytes + part->rank.manifest.tail_bytes + other_storage_bytes;
    self->stats.seconds = seconds_now() - self->start;
    lineage->stats = self->stats;
}

/* The last steps before the commit or the hand-over. */
static flashstore_status confirm(capture *self)
{
    bool needs_base = false;
    TRY(capture_confirm(self, &needs_base));
    if (needs_base) {
        storage_abandon(&self->lineage->store->storage, OBJECT_MANIFEST, &self->part.rank.manifest);
        TRY(store_manifest(self, true));
    }
    pack_index_release(self->index);
    self->index = NULL;
    return progress_finish(&self->progress);
}

/* S3 charges for each request, and a small commit's budget has one to spare. A store's only writer
 * spends it on the index, unless a check for lost objects has used it. */
static index_effort choose_indexing(const capture *self, const commit *change)
{
    flashstore_lineage *lineage = self->lineage;
    bool spreads = lineage->store->is_in_s3 && change->follows_own && self->part.pack_count <= 1 &&
                   self->checks <= 1 && lineage->indexing_delays < MOST_INDEXING_DELAYS;
    bool delays = spreads && self->checks > 0;
    lineage->indexing_delays = delays ? lineage->indexing_delays + 1 : 0;
    return delays ? INDEX_NOTHING : spreads ? INDEX_ONE_REQUEST : INDEX_IF_DUE;
}

flashstore_status capture_commit(capture *self, uint64_t *generation)
{
    flashstore_lineage *lineage = self->lineage;
    TRY(confirm(self));
    snapshot_commit committing = {
        .change.packs = &self->writer.packs,
        .store = lineage->store,
        .entry.info = {.lineage = lineage->name, .rank_count = 1},
        .parts = &self->part,
        .map = &lineage->baseline.map,
        .retention = lineage->retention,
        .last_generation = lineage->knows_last_generation ? &self->last_generation : NULL};
    label_set_lend(&lineage->labels, &committing.entry.info);
    flashstore_status status = store_commit_snapshot(&committing);
    self->keeps_objects = committing.change.swap_sent;
    self->can_retry = committing.can_retry;
    if (status != FLASHSTORE_OK && committing.change.swap_sent)
        lineage->unconfirmed_manifest = self->part.rank.manifest;
    TRY(status);
    self->indexing = choose_indexing(self, &committing.change);
    self->has_forgotten = committing.change.has_forgotten;
    lineage->parent_generation = self->stats.generation = committing.entry.info.generation;
    lineage_note_last_generation(lineage, self->stats.generation, NULL);
    become_baseline(self, committing.change.catalog_bytes);
    if (generation)
        *generation = self->stats.generation;
    return FLASHSTORE_OK;
}

flashstore_status capture_hand_over(capture *self, flashstore_part *part)
{
    flashstore_lineage *lineage = self->lineage;
    TRY(confirm(self));
    group_part made = {.rank = lineage->rank,
                       .rank_count = lineage->rank_count,
                       .last_generation = self->last_generation,
                       .stored = self->part,
                       .labels = lineage->labels};
    memcpy(made.lineage, lineage->name, strlen(lineage->name));
    free(lineage->part.bytes);
    lineage->part = (encoder){0};
    part_encode(&lineage->part, &made);
    TRY(tail_seal(lineage->store->keys, &(object_draft){.kind = OBJECT_PART}, &lineage->part,
                  &(object_reference){0}));
    *part = (flashstore_part){lineage->part.bytes, lineage->part.size};
    /* If the group never commits, the next snapshot finds that its parent is not listed. */
    self->keeps_objects = self->keeps_leases = true;
    lineage_note_last_generation(lineage, self->last_generation, &self->part.rank.manifest);
    become_baseline(self, 0);
    /* The process that commits the group keeps these packs' tables, so this process needs hints to
     * find them again. */
    short_ids older_hints = lineage->baseline.map.hints;
    lineage->baseline.map.hints = self->hints;
    self->hints = older_hints;
    lineage->is_located = false;
    return FLASHSTORE_OK;
}

void capture_end(capture *self)
{
    if (!self)
        return;
    progress_enter_silently(&self->progress);
    /* The writer goes first, since its lanes may still be reading staging memory and blobs. */
    page_writer_free(&self->writer, !self->keeps_objects);
    page_encoder_clear(self);
    stager_close(&self->stager);
    if (!self->keeps_objects)
        storage_abandon(&self->lineage->store->storage, OBJECT_MANIFEST, &self->part.rank.manifest);
    if (self->takes_leases && !self->keeps_leases)
        leases_release(self->lineage->store, &self->lineage->leases);
    progress_leave(&self->progress);
    pack_index_release(self->index);
    free(self->part.packs);
    free(self->hints.items);
    free((void *)self->query.ids);
    page_set_free(&self->regions);
    page_set_free(&self->ciphertext);
    page_set_free(&self->blobs);
    free(self);
}
