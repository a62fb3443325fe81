/* flashstore_group_commit(): the ranks' parts as one entry of the catalog. */
#include <stdlib.h>

#include "format/primitives.h"
#include "format/tail.h"
#include "libflashstore/arguments.h"
#include "libflashstore/store/record_access.h"
#include "libflashstore/store/retention.h"
#include "libflashstore/store/snapshot_commit.h"
#include "libflashstore/store/snapshot_find.h"
#include "libflashstore/upkeep/reclaim.h"
#include "support/clock.h"

typedef struct group {
    snapshot_commit committing;
    uint64_t last_generation;
    label_set labels;
} group;

static flashstore_status open_part(const flashstore *store, const flashstore_part *given,
                                   group_part *part)
{
    if (!given->bytes || given->size == 0)
        return FAIL(FLASHSTORE_INVALID, "it is empty");
    uint8_t *copy = malloc(given->size);
    if (!copy)
        return FAIL_NO_MEMORY();
    decoder body;
    flashstore_status status =
        tail_open_found(store->keys, OBJECT_PART, &(object_reference){.tail_bytes = given->size},
                        memcpy(copy, given->bytes, given->size), &body);
    if (status == FLASHSTORE_OK)
        status = part_decode(&body, part);
    else if (status == FLASHSTORE_DAMAGED || status == FLASHSTORE_NO_KEY)
        status = FAIL(FLASHSTORE_INVALID, "it was changed, or is no part of this store");
    free(copy);
    return status;
}

static flashstore_status check_fit(const group *self, const group_part *part, bool is_first)
{
    const flashstore_snapshot_info *info = &self->committing.entry.info;
    if (strcmp(part->lineage, info->lineage) != 0)
        return FAIL(FLASHSTORE_INVALID, "it is of lineage '%s'", part->lineage);
    if (part->rank_count != info->rank_count)
        return FAIL(FLASHSTORE_INVALID, "its group has %u ranks, and each must give a part",
                    part->rank_count);
    if (self->committing.parts[part->rank].packs)
        return FAIL(FLASHSTORE_INVALID, "it is a second one of rank %u", part->rank);
    if (!is_first && part->last_generation != self->last_generation)
        return FAIL(FLASHSTORE_CONFLICT, "a commit came between it and the first: save all again");
    return FLASHSTORE_OK;
}

static flashstore_status take_part(group *self, const flashstore_part *given, size_t position)
{
    group_part part = {0};
    flashstore_status status = open_part(self->committing.store, given, &part);
    if (status == FLASHSTORE_OK)
        status = check_fit(self, &part, position == 0);
    if (status == FLASHSTORE_OK)
        status = label_set_merge(&self->labels, &part.labels);
    if (status != FLASHSTORE_OK) {
        free(part.stored.packs);
        return flashstore_fail(status, "cannot commit '%s' with part %zu of %u: %s",
                               self->committing.entry.info.lineage, position + 1,
                               self->committing.entry.info.rank_count, flashstore_error_message());
    }
    self->last_generation = part.last_generation;
    self->committing.parts[part.rank] = part.stored;
    return FLASHSTORE_OK;
}

/* Every process derives the same id from the same parts, so a second commit of them finds the first
 * one's entry. */
static flashstore_status derive_id(snapshot_commit *committing)
{
    uint8_t chain[2][32] = {{0}};
    for (uint32_t rank = 0; rank < committing->entry.info.rank_count; rank++) {
        memcpy(chain[1], committing->parts[rank].rank.manifest.tail_hash, sizeof chain[1]);
        TRY(sha256(chain, sizeof chain, chain[0]));
    }
    memcpy(&committing->entry.id, chain[0], sizeof committing->entry.id);
    return FLASHSTORE_OK;
}

static flashstore_status commit_group(group *self, const flashstore_part *parts)
{
    flashstore *store = self->committing.store;
    /* A part may be sealed under a key that this handle has yet to learn. */
    TRY(store_refresh_keys(store));
    for (size_t i = 0; i < self->committing.entry.info.rank_count; i++)
        TRY(take_part(self, &parts[i], i));
    TRY(derive_id(&self->committing));
    label_set_lend(&self->labels, &self->committing.entry.info);
    self->committing.last_generation = &self->last_generation;
    lineage_tag tag;
    TRY(lineage_tag_of(store, self->committing.entry.info.lineage, &tag));
    TRY(store_confirm_parts(&self->committing));
    flashstore_status status = store_commit_snapshot(&self->committing);
    for (int failures = 1; status == FLASHSTORE_NO_SPACE && failures <= MAX_NO_SPACE_RETRIES &&
                           reclaim_room(store, (former_leases){0}, failures);
         failures++)
        status = store_commit_snapshot(&self->committing);
    if (status == FLASHSTORE_OK && retention_is_set(&self->committing.retention))
        reclaim_in_background(store, self->committing.entry.info.lineage,
                              (former_leases){tag, clock_wall_ns()},
                              self->committing.entry.info.added_bytes);
    if (status == FLASHSTORE_OK)
        write_index_in_background(store, INDEX_IF_DUE);
    return status;
}

flashstore_status flashstore_group_commit(flashstore *store, const char *lineage,
                                          const flashstore_part *parts, size_t part_count,
                                          const flashstore_retention *retention,
                                          uint64_t *generation)
{
    TRY(store_enter_to_write(store));
    TRY(check_name("lineage", lineage, FLASHSTORE_MAX_LINEAGE_NAME_BYTES));
    REQUIRE(parts);
    if (part_count == 0 || part_count > FLASHSTORE_MAX_RANKS)
        return FAIL(FLASHSTORE_INVALID, "a group has from 1 to %d parts, not %zu",
                    FLASHSTORE_MAX_RANKS, part_count);
    group self = {
        .committing = {.store = store,
                       .entry.info = {.lineage = lineage, .rank_count = (uint32_t)part_count}}};
    TRY(STRUCT_IN(&self.committing.retention, retention));
    if (!(self.committing.parts = calloc(part_count, sizeof *self.committing.parts)))
        return FAIL_NO_MEMORY();
    flashstore_status status = commit_group(&self, parts);
    for (size_t i = 0; i < part_count; i++)
        free(self.committing.parts[i].packs);
    free(self.committing.parts);
    if (status == FLASHSTORE_OK && generation)
        *generation = self.committing.entry.info.generation;
    return status;
}

flashstore_status flashstore_latest_generation(flashstore *store, const char *lineage,
                                               uint64_t *generation)
{
    TRY(store_enter(store));
    REQUIRE(generation);
    found_snapshot latest;
    TRY(store_find_snapshot(store, lineage, FLASHSTORE_LATEST, 0, &latest));
    *generation = latest.info.generation;
    return FLASHSTORE_OK;
}
