/* flashstore_save(): a whole snapshot in one call, for a caller that is quiet. */
#include "libflashstore/arguments.h"
#include "libflashstore/checkpoint/capture.h"

static flashstore_status save(capture *snapshot)
{
    TRY(spans_drain(&snapshot->spans));
    TRY(capture_pages(snapshot));
    return capture_commit(snapshot);
}

flashstore_status flashstore_save(flashstore_lineage *lineage,
                                  const flashstore_save_options *options, uint64_t *generation)
{
    double start = seconds_now();
    TRY(lineage_enter(lineage));
    flashstore_save_options settled;
    TRY(STRUCT_IN(&settled, options));
    capture *snapshot = NULL;
    TRY(capture_begin(
        lineage, &(progress){.callback = settled.progress, .context = settled.context}, &snapshot));
    flashstore_status status = save(snapshot);
    flashstore_stats stats = snapshot->stats;
    capture_end(snapshot);
    TRY(status);

    lineage->stats = stats;
    lineage->stats.seconds = seconds_now() - start;
    if (generation)
        *generation = stats.generation;
    return FLASHSTORE_OK;
}
