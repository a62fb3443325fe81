/* Knows which pages of one region must be scanned: those that were marked, or that its dirty source
 * reported, since they were last read. For one thread at a time, apart from marks. */
#ifndef LIBFLASHSTORE_DIRTY_TRACKER_H
#define LIBFLASHSTORE_DIRTY_TRACKER_H

#include <flashstore/sys/dirty_source.h>

#include "libflashstore/dirty/marks.h"
#include "libflashstore/pipeline/span.h"

typedef struct tracker {
    /* A bitmap, all set at first. Whoever takes in a page's id clears its bit, and nothing else. */
    uint64_t *dirty;
    bool fell_back; /* in the last collection */
    /* The rest is the tracker's. */
    flashstore_region memory;
    flashstore_dirty_source source; /* with no `collect` if there are only marks */
    mark_target marks;
} tracker;

/* Gives NULL for a region that is simply scanned. The region's name must outlive the tracker. */
MUST_CHECK flashstore_status tracker_create(const flashstore_region *region, uint32_t page_bytes,
                                            workspaces *spaces, tracker **created);

/* NULL is fine. */
void tracker_free(tracker *self);

/* Adds to `dirty` what was marked and reported. Before those pages are read, the region's device
 * must catch up with the streams of the marks. `scan` and `paused` are for the source. */
void tracker_collect(tracker *self, uint64_t scan, bool paused);

void tracker_dirty_all(tracker *self);

#endif
