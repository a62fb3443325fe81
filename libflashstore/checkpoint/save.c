/* flashstore_save() and flashstore_save_part(): a whole snapshot in one call, while nothing writes
 * to the regions. */
#include "backends/storage/uring/uring_storage.h"
#include "libflashstore/arguments.h"
#include "libflashstore/checkpoint/passes.h"
#include "libflashstore/store/page_lookup.h"
#include "libflashstore/upkeep/reclaim.h"

enum {
    MAX_ATTEMPTS = 10,
    LARGE_SAVE_BYTES = 256 << 20
};

/* Hands the snapshot over as `part` or, if that is NULL, commits it. */
static flashstore_status attempt(capture *snapshot, flashstore_part *part, uint64_t *generation)
{
    TRY(capture_prepare(snapshot, false));
    TRY(capture_drain(snapshot));
    TRY(capture_take_blobs(snapshot));
    TRY(pass_for_save(snapshot));
    TRY(capture_make_durable(snapshot));
    return part ? capture_hand_over(snapshot, part) : capture_commit(snapshot, generation);
}

/* After a small step of a large state, following every chain of deltas would take as long as the
 * save. So it is left to a thread, for which the next save waits. */
static void reclaim_forgotten(const flashstore_lineage *lineage)
{
    const flashstore_stats *stats = &lineage->stats;
    if (lineage->encoding.options.deltas && stats->logical_bytes >= LARGE_SAVE_BYTES &&
        stats->moved_bytes < stats->logical_bytes / 2)
        reclaim_in_background(lineage->store, "", (former_leases){0}, stats->storage_bytes);
    else
        reclaim_now(lineage->store, stats->storage_bytes);
}

/* This is done now, so that a small save after this one does not pay for its pages. On tmpfs it
 * would be a noticeable part of a large save, so there it is left to a thread. */
static void index_new_pages(flashstore_lineage *lineage, index_effort effort)
{
    flashstore *store = lineage->store;
    if (lineage->stats.storage_bytes >= LARGE_SAVE_BYTES &&
        uring_storage_is_on_tmpfs(&store->storage))
        write_index_in_background(store, effort);
    else
        store_write_index(store, effort);
}

static flashstore_status save(flashstore_lineage *lineage, const flashstore_save_options *options,
                              flashstore_part *part, uint64_t *generation)
{
    flashstore_save_options given;
    TRY(STRUCT_IN(&given, options));
    flashstore_checkpoint_options resolved = {
        .progress = given.progress, .audit = given.audit, .context = given.context};
    flashstore *store = lineage->store;
    flashstore_status status = FLASHSTORE_OK;
    bool tries_again = true;
    for (int attempts = 0, no_space_failures = 0; tries_again && attempts < MAX_ATTEMPTS;
         attempts++) {
        capture *snapshot = NULL;
        TRY(capture_begin(lineage, &resolved, &snapshot));
        snapshot->writer.may_use_windows = true;
        snapshot->takes_leases = part || attempts > 0;
        progress_enter(&snapshot->progress);
        status = attempt(snapshot, part, generation);
        progress_leave(&snapshot->progress);
        progress reports = {.callback = given.progress,
                            .context = given.context,
                            .total_bytes = snapshot->progress.total_bytes,
                            .reported_bytes = snapshot->progress.reported_bytes};
        bool has_forgotten = snapshot->has_forgotten;
        index_effort indexing = snapshot->indexing;
        tries_again = snapshot->can_retry;
        workspace_loads loads = spans_by_workspace(&snapshot->regions.spans);
        capture_end(snapshot);
        for (size_t i = 0; i < loads.count; i++)
            workspace_free_extra_lanes(loads.items[i].space);

        progress_enter(&reports);
        if (status == FLASHSTORE_NO_SPACE && ++no_space_failures <= MAX_NO_SPACE_RETRIES)
            tries_again = reclaim_room(store, lineage_former_leases(lineage), no_space_failures);
        if (has_forgotten)
            reclaim_forgotten(lineage);
        if (status == FLASHSTORE_OK && !part)
            index_new_pages(lineage, indexing);
        progress_leave(&reports);
        if (status != FLASHSTORE_OK)
            TRY(cancel_flag_check(&reports.scope.is_cancelled));
    }
    return status;
}

flashstore_status flashstore_save(flashstore_lineage *lineage,
                                  const flashstore_save_options *options, uint64_t *generation)
{
    TRY(lineage_enter_idle(lineage));
    TRY(lineage_require_single(lineage));
    return save(lineage, options, NULL, generation);
}

flashstore_status flashstore_save_part(flashstore_lineage *lineage,
                                       const flashstore_save_options *options,
                                       flashstore_part *part)
{
    TRY(lineage_enter_idle(lineage));
    REQUIRE(part);
    return save(lineage, options, part, NULL);
}
