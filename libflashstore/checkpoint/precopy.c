#include "libflashstore/checkpoint/precopy.h"

#include "libflashstore/checkpoint/forecast.h"
#include "libflashstore/checkpoint/passes.h"
#include "libflashstore/upkeep/reclaim.h"
#include "support/array.h"

/* Shares of a region's pages that change between one scan and the next. */
static const double hot = 0.5, rewritten = 0.9;

/* A round is followed by another only if it stored at most this share of what the last one did. */
static const double shrinking = 0.75;

/* A cut that spills needs ring slots that are already pinned. Beyond this size, slots are pinned
 * faster than the cut fills them. */
#define SPILL_BYTES (UINT64_C(1) << 30)

/* Ready ciphertext cannot be staged, so rounds go on until a pause would read about this much. */
#define CIPHERTEXT_CUT_BYTES (UINT64_C(16) << 20)

static double changed_share(const span *scanned)
{
    const member *owner = scanned->owner;
    return (double)owner->changed_pages / (double)max_u64(scanned->region->page_count, 1);
}

/* Leaves to the cut the regions that it would store again anyway: those that are almost wholly
 * rewritten, and the hottest of the rest as long as they fit in half the staging memory. */
static void defer_hot_regions(capture *self, const workspace *space)
{
    uint64_t room = stager_room(&self->stager, space) / 2;
    for (size_t i = self->regions.spans.count; i-- > 0;) {
        if (self->regions.spans.spans[i].space != space)
            continue;
        member *owner = owner_of(&self->regions, i);
        owner->is_deferred =
            owner->heat >= rewritten || (owner->heat >= hot && owner->memory.size <= room);
        if (owner->is_deferred)
            room -= min_u64(room, owner->memory.size);
    }
}

/* Whether the cut could stage as much again as the round stored. */
static bool round_fits(const capture *self, const workspace *space)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < self->regions.spans.count; i++)
        if (self->regions.spans.spans[i].space == space)
            bytes += owner_of(&self->regions, i)->sealed_bytes;
    return bytes <= stager_room(&self->stager, space);
}

/* A round only raises a region's heat, since rounds can follow each other faster than the
 * application writes. Only a cut lowers it. */
static void warm_regions(const capture *self)
{
    for (size_t i = 0; i < self->regions.spans.count; i++) {
        double share = changed_share(&self->regions.spans.spans[i]);
        if (share > owner_of(&self->regions, i)->heat)
            owner_of(&self->regions, i)->heat = share;
    }
}

/* Later rounds skip unchanging regions such as weights, so they end sooner and leave less to the
 * cut. */
static void skip_unchanged_regions(capture *self)
{
    for (size_t i = 0; i < self->regions.spans.count; i++) {
        const member *owner = owner_of(&self->regions, i);
        self->regions.spans.spans[i].skipped =
            owner->stats.snapshots > 0 && owner->changed_pages == 0 && owner->heat == 0;
    }
}

/* A round that would be the last, because its changes fit or have not shrunk, would leave the cut
 * no better off. */
static flashstore_status check_round_is_useful(capture *self, workspace_loads loads,
                                               uint64_t last_bytes, bool *is_useful)
{
    *is_useful = true;
    if (!forecast_is_possible(self))
        return FLASHSTORE_OK;
    TRY(forecast_changes(self, &loads));
    bool fits = true;
    uint64_t bytes = 0;
    for (size_t i = 0; i < loads.count; i++) {
        fits &= loads.items[i].bytes <= stager_room(&self->stager, loads.items[i].space);
        bytes += loads.items[i].bytes;
    }
    *is_useful = !fits && (double)bytes <= shrinking * (double)last_bytes;
    self->is_precopied |= !*is_useful;
    return FLASHSTORE_OK;
}

static flashstore_status run_rounds(capture *self, const workspace_loads *loads)
{
    for (uint64_t last_bytes = UINT64_MAX; self->stats.rounds < self->options.max_rounds;) {
        for (size_t i = 0; i < loads->count; i++)
            defer_hot_regions(self, loads->items[i].space);
        bool is_useful;
        TRY(check_round_is_useful(self, *loads, last_bytes, &is_useful));
        if (!is_useful)
            break;
        uint64_t before = self->writer.added_bytes;
        TRY(pass_while_running(self));
        self->is_precopied = true;
        if (++self->stats.rounds > 1)
            warm_regions(self);
        skip_unchanged_regions(self);
        /* The round waits for its packs, so that the cut finds the ring empty. */
        TRY(capture_wait_for_packs(self));

        bool fits = self->ciphertext_round_bytes <= CIPHERTEXT_CUT_BYTES;
        for (size_t i = 0; i < loads->count; i++)
            fits &= round_fits(self, loads->items[i].space);
        uint64_t bytes = self->writer.added_bytes - before;
        if (fits || (double)bytes > shrinking * (double)last_bytes)
            break;
        last_bytes = bytes;
    }
    return FLASHSTORE_OK;
}

static flashstore_status attempt(capture *self, bool is_first)
{
    TRY(capture_prepare(self, true));
    workspace_loads loads = spans_by_workspace(&self->regions.spans);
    for (size_t i = 0; i < loads.count; i++)
        TRY(workspace_prepare(loads.items[i].space, min_u64(loads.items[i].bytes, SPILL_BYTES),
                              THROUGH_RING));
    /* The lanes have had the first claim on the GPU's memory. The regions are still in order of
     * name, so each finds the entries that it had before. */
    TRY(fingerprints_attach(&self->lineage->fingerprints, &self->regions.spans));
    page_set_sort_by_heat(&self->regions);
    if (is_first)
        TRY(stager_open(&self->stager, &self->regions.spans));
    flashstore_status status = run_rounds(self, &loads);
    return status == STATUS_INTERRUPTED ? FLASHSTORE_OK : status;
}

flashstore_status precopy_run(capture *self)
{
    flashstore_status status = attempt(self, true);
    for (int failures = 1; status == FLASHSTORE_NO_SPACE && failures <= MAX_NO_SPACE_RETRIES;
         failures++) {
        capture_start_over(self);
        if (!reclaim_room(self->lineage->store, lineage_former_leases(self->lineage), failures))
            break;
        status = attempt(self, false);
    }
    return status;
}

void precopy_learn(const capture *self)
{
    for (size_t i = 0; self->is_precopied && i < self->regions.spans.count; i++)
        owner_of(&self->regions, i)->heat = changed_share(&self->regions.spans.spans[i]);
}
