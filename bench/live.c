#include "live.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "fatal.h"
#include "units.h"

#define POLL_MICROSECONDS 100

flashstore_checkpoint *live_begin_and_wait(flashstore_lineage *lineage)
{
    flashstore_checkpoint *checkpoint;
    MUST(flashstore_checkpoint_begin(lineage, NULL, &checkpoint));
    while (!flashstore_checkpoint_ready(checkpoint))
        usleep(POLL_MICROSECONDS);
    return checkpoint;
}

void live_require_sealed(const flashstore_lineage *lineage, size_t pages)
{
    const flashstore_stats *stats = flashstore_lineage_stats(lineage);
    if (stats->moved_bytes < pages * PAGE_BYTES)
        fatal("generation %" PRIu64 " sealed %" PRIu64 " bytes, though %zu pages were new",
              stats->generation, stats->moved_bytes, pages);
}

void live_print_stats(const flashstore_lineage *lineage)
{
    const flashstore_stats *stats = flashstore_lineage_stats(lineage);
    fprintf(stderr,
            "    generation %" PRIu64 " in %.3f s: rounds %" PRIu64
            ", cut %.2f ms; MB scanned %.0f, pre-copied %.0f, staged %.0f, spilled %.0f\n",
            stats->generation, stats->seconds, stats->rounds, stats->pause_seconds * 1e3,
            (double)stats->scanned_bytes / 1e6, (double)stats->precopy_bytes / 1e6,
            (double)stats->staged_bytes / 1e6, (double)stats->spilled_bytes / 1e6);
}
