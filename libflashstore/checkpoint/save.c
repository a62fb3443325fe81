/* flashstore_save() and flashstore_save_part(): a whole snapshot in one call, while nothing writes
 * to the regions. */
#include "libflashstore/arguments.h"
#include "libflashstore/checkpoint/passes.h"
#include "libflashstore/store/page_lookup.h"
#include "libflashstore/upkeep/reclaim.h"

enum {
    MAX_ATTEMPTS = 10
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
        capture_end(snapshot);

        progress_enter(&reports);
        if (status == FLASHSTORE_NO_SPACE && ++no_space_failures <= MAX_NO_SPACE_RETRIES)
            tries_again = reclaim_room(store, lineage_former_leases(lineage), no_space_failures);
        if (has_forgotten)
            reclaim_now(store, lineage->stats.storage_bytes);
        progress_leave(&reports);
        if (status == FLASHSTORE_OK && !part)
            write_index_in_background(store, indexing);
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
