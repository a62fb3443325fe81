/* flashstore_copy(): sends each rank's pages and writes it a new manifest in the target, and then
 * commits once. */
#include <stdlib.h>

#include "libflashstore/arguments.h"
#include "libflashstore/copy/target.h"
#include "libflashstore/store/damage.h"
#include "libflashstore/store/missing_objects.h"
#include "libflashstore/store/record_access.h"
#include "libflashstore/store/snapshot_commit.h"
#include "libflashstore/store/snapshot_find.h"
#include "libflashstore/store/snapshot_load.h"
#include "libflashstore/upkeep/reclaim.h"

enum {
    MAX_ATTEMPTS = 20
};

typedef struct source_rank {
    found_snapshot found;
    resolved_snapshot resolved; /* or empty */
} source_rank;

typedef struct copier {
    copy_target out;
    flashstore_retention retention;
    found_snapshot source;
    label_set labels; /* of `source` */
    flashstore_copy_result result;
    bool has_forgotten;
    source_rank *originals;
    lease_set leases; /* in the source; while there are any, every rank stays resolved */
    /* These describe the current attempt. */
    snapshot_part *parts;
    bool keeps_manifests;
    /* These describe the current rank. */
    found_snapshot parent; /* in the target; the snapshot itself, if it was there */
    bool parent_is_whole;
    resolved_snapshot earlier, copy;
} copier;

static flashstore_status unless_missing(flashstore_status status)
{
    return status == FLASHSTORE_NOT_FOUND || is_loss(status) ? FLASHSTORE_OK : status;
}

/* Loads the parent in the target into `self->copy`, which stays empty if there is none. */
static flashstore_status take_parent(copier *self, uint32_t rank)
{
    copy_target *out = &self->out;
    commit_precondition *taken = &self->parts[rank].precondition;
    uint64_t generation = self->result.was_there ? self->result.generation : FLASHSTORE_LATEST;
    self->parent = (found_snapshot){.info.generation = 0};
    TRY(unless_missing(
        store_find_snapshot(out->to, self->source.info.lineage, generation, rank, &self->parent)));
    taken->parent = self->parent.manifest;
    TRY(store_take_precondition(out->to, rank, taken, &(uint64_t){0}, &out->index));
    out->sequence = taken->sequence;
    flashstore_status status = snapshot_resolve(out->to, NULL, &taken->parent, &self->copy);
    snapshot_map_clear_changes(&self->copy.map);
    TRY(self->result.was_there ? status : unless_missing(status));
    return store_search_map(out->to, &out->index, &self->copy.map, EVERY_PAGE,
                            &self->parent_is_whole);
}

/* Loads the source's version of the copy's parent, if the source still has it. */
static flashstore_status resolve_earlier(copier *self, uint32_t rank)
{
    found_snapshot earlier;
    resolved_snapshot_clear(&self->earlier);
    if (self->copy.chain.length == 0)
        return FLASHSTORE_OK;
    TRY(store_find_snapshot_id(self->out.from, self->source.info.lineage, &self->parent.id, rank,
                               &earlier));
    TRY(snapshot_resolve(self->out.from, NULL, &earlier.manifest, &self->earlier));
    snapshot_map_clear_changes(&self->earlier.map);
    return FLASHSTORE_OK;
}

static flashstore_status resolve_original(copier *self, uint32_t rank)
{
    flashstore *from = self->out.from;
    source_rank *original = &self->originals[rank];
    if (original->resolved.chain.length > 0)
        return FLASHSTORE_OK;
    original->resolved = resolved_snapshot_empty(from);
    TRY(store_find_snapshot_id(from, self->source.info.lineage, &self->source.id, rank,
                               &original->found));
    TRY(snapshot_load(from, NULL, &original->found.manifest, &original->resolved));
    snapshot_map_clear_changes(&original->resolved.map);
    return leases_take_for_reading(from, &self->leases, &original->resolved.map);
}

static flashstore_status send_pages(copier *self, uint32_t rank)
{
    copy_target *out = &self->out;
    TRY(resolve_original(self, rank));
    const flashstore_snapshot_info *info = &self->originals[rank].found.info;
    const snapshot_map *original = &self->originals[rank].resolved.map;
    self->parts[rank].rank =
        (catalog_rank){.region_count = info->region_count, .logical_bytes = info->logical_bytes};
    TRY(snapshot_map_shape_like(&self->copy.map, original));
    TRY(copy_sealed_pages(out, original, &self->copy.map, !self->result.was_resealed));
    if (!self->result.was_resealed)
        return FLASHSTORE_OK;
    TRY(unless_missing(resolve_earlier(self, rank)));
    return copy_resealing_pages(out, original, &self->earlier.map, &self->copy.map);
}

static flashstore_status write_manifest(copier *self, snapshot_part *part)
{
    if (manifest_chain_is_full(&self->copy.chain, &self->copy.map))
        part->precondition.parent = (object_reference){0};
    copy_target *out = &self->out;
    part->precondition.sequence = out->sequence;
    part->parent_generation = self->source.info.parent_generation;
    for (size_t i = 0; i < out->uncommitted.count; i++)
        TRY(short_ids_add(&out->hints, short_id_of(&out->uncommitted.items[i].reference.id)));
    return store_put_manifest(out->to, out->index, &self->copy.map, NULL, &out->hints, part);
}

/* A long-lived handle may have read the target's tables long ago, so this checks that the packs
 * still exist. */
static flashstore_status check_target(copier *self)
{
    copy_target *out = &self->out;
    uint64_t damage_seen = store_damage_count(out->to);
    TRY(store_check_objects(out->to, out->index, &self->copy.map));
    if (out->builds_on_bases)
        TRY(store_check_all_packs(out->to, NULL, 0));
    out->can_retry = store_damage_count(out->to) != damage_seen;
    return out->can_retry ? FAIL(FLASHSTORE_CONFLICT, "%s keeps losing packs", out->to->location)
                          : FLASHSTORE_OK;
}

static flashstore_status copy_rank(copier *self, uint32_t rank)
{
    /* Committing the earlier ranks' packs lets this rank share their pages. */
    TRY(target_commit_packs(&self->out));
    self->out.hints.count = 0;
    resolved_snapshot_clear(&self->copy);
    TRY(take_parent(self, rank));
    if (!self->result.was_there || store_damage_count(self->out.to) > 0 || !self->parent_is_whole)
        TRY(send_pages(self, rank));
    if (self->leases.count == 0)
        resolved_snapshot_clear(&self->originals[rank].resolved);
    TRY(check_target(self));
    return self->result.was_there ? FLASHSTORE_OK : write_manifest(self, &self->parts[rank]);
}

static flashstore_status commit_snapshot(copier *self)
{
    copy_target *out = &self->out;
    snapshot_part *last = &self->parts[self->source.info.rank_count - 1];
    last->packs = out->uncommitted.items;
    last->pack_count = out->uncommitted.count;
    snapshot_commit committing = {.store = out->to,
                                  .entry = {.info = self->source.info, .id = self->source.id},
                                  .preferred_generation = self->source.info.generation,
                                  .parts = self->parts,
                                  .retention = self->retention};
    memcpy(committing.entry.numbered_by, self->source.numbered_by,
           sizeof committing.entry.numbered_by);
    committing.entry.info.added_bytes = out->committed_bytes;
    flashstore_status status = store_commit_snapshot(&committing);
    out->can_retry = committing.can_retry;
    if ((self->keeps_manifests = committing.change.swap_sent))
        out->uncommitted.count = 0;
    TRY(status);
    self->has_forgotten = committing.change.has_forgotten;
    /* The packs are still uncommitted only if another copy of the snapshot came first. */
    pack_list_abandon(&out->uncommitted, &out->to->storage);
    self->result.generation = committing.entry.info.generation;
    self->result.sent_bytes = committing.entry.info.added_bytes;
    return FLASHSTORE_OK;
}

static flashstore_status attempt(copier *self)
{
    TRY(store_upgrade_format(self->out.to));
    TRY(store_refresh_notes(self->out.to));
    found_snapshot known;
    flashstore_status status = store_find_snapshot_id(self->out.to, self->source.info.lineage,
                                                      &self->source.id, 0, &known);
    if (status != FLASHSTORE_NOT_FOUND)
        TRY(status);
    if ((self->result.was_there = status == FLASHSTORE_OK))
        self->result.generation = known.info.generation;
    for (uint32_t rank = 0; rank < self->source.info.rank_count; rank++)
        TRY(copy_rank(self, rank));
    TRY(progress_finish(&self->out.progress));
    if (!self->result.was_there)
        return commit_snapshot(self);
    TRY(target_commit_packs(&self->out));
    self->result.sent_bytes = self->out.committed_bytes;
    return FLASHSTORE_OK;
}

static flashstore_status copy(copier *self)
{
    copy_target *out = &self->out;
    uint32_t rank_count = self->source.info.rank_count;
    for (uint32_t rank = 0; self->leases.count > 0 && rank < rank_count; rank++)
        TRY(resolve_original(self, rank));
    leases_end_opening(out->from, &self->leases);
    for (int attempts = 1, no_space_failures = 0;; attempts++) {
        memset(self->parts, 0, rank_count * sizeof *self->parts);
        self->keeps_manifests = out->can_retry = false;
        out->progress.total_bytes = out->progress.done_bytes;
        kept_error failure = {0};
        error_keep(&failure, attempt(self));
        bool tries_again = out->can_retry && attempts < MAX_ATTEMPTS;
        IGNORE(target_commit_packs(out));
        for (size_t rank = 0; !self->keeps_manifests && rank < rank_count; rank++)
            storage_abandon(&out->to->storage, OBJECT_MANIFEST, &self->parts[rank].rank.manifest);
        flashstore_status status = error_raise(&failure);
        if (status == FLASHSTORE_NO_SPACE && ++no_space_failures <= MAX_NO_SPACE_RETRIES)
            tries_again = reclaim_room(out->to, (former_leases){0}, no_space_failures);
        if (status == FLASHSTORE_OK || !tries_again)
            return status;
    }
}

static flashstore_status find_and_copy(copier *self, const char *lineage, uint64_t generation)
{
    flashstore *from = self->out.from;
    TRY(store_find_labelled_snapshot(from, lineage, generation, 0, &self->source, &self->labels));
    self->result.source_generation = self->source.info.generation;
    self->parts = calloc(self->source.info.rank_count, sizeof *self->parts);
    self->originals = calloc(self->source.info.rank_count, sizeof *self->originals);
    flashstore_status status =
        fail_reading(from, self->parts && self->originals ? copy(self) : FAIL_NO_MEMORY(), "copy",
                     &self->source);
    for (uint32_t rank = 0; self->originals && rank < self->source.info.rank_count; rank++)
        resolved_snapshot_clear(&self->originals[rank].resolved);
    free(self->originals);
    free(self->parts);
    return status;
}

flashstore_status flashstore_copy(flashstore *from, flashstore *to, const char *lineage,
                                  uint64_t generation, const flashstore_copy_options *options,
                                  flashstore_copy_result *result)
{
    TRY(store_enter(from));
    TRY(store_enter_to_write(to));
    flashstore_copy_options given;
    TRY(STRUCT_IN(&given, options));
    copier self = {
        .out = {from, to, .progress = {.callback = given.progress, .context = given.context}},
        .result.was_resealed = !keyring_is_replica(from->keys, to->keys),
        .earlier = resolved_snapshot_empty(from),
        .copy = resolved_snapshot_empty(to)};
    TRY(STRUCT_IN(&self.retention, given.retention));
    if (result)
        TRY(STRUCT_OUT(result, &self.result));

    flashstore_status status;
    progress_enter(&self.out.progress);
    int attempts = 0;
    do {
        leases_begin_opening(from, &self.leases);
        status = find_and_copy(&self, lineage, generation);
        leases_release(from, &self.leases);
    } while (should_read_newer(from, status, &self.source, ++attempts));
    if (self.has_forgotten)
        reclaim_now(to, 0);
    if (status == FLASHSTORE_OK)
        store_write_index(to, INDEX_IF_DUE);
    progress_leave(&self.out.progress);
    resolved_snapshot_clear(&self.earlier);
    resolved_snapshot_clear(&self.copy);
    pack_index_release(self.out.index);
    free(self.out.uncommitted.items);
    free(self.out.hints.items);
    if (result)
        TRY(STRUCT_OUT(result, &self.result));
    return status;
}
