/* The process's tracked memory, by address, so that a mark reaches every region that holds it,
 * whichever store that belongs to. Thread-safe. */
#ifndef LIBFLASHSTORE_DIRTY_MARKS_H
#define LIBFLASHSTORE_DIRTY_MARKS_H

#include "gpu/device.h"

/* Its owner fills the first fields, and touches none while it is registered. */
typedef struct mark_target {
    uint64_t start;
    uint64_t size;
    uint32_t page_bytes;
    uint64_t page_count;
    uint64_t *pages; /* a bitmap */
    device *gpu;     /* NULL in host memory */
    /* The rest is the registry's. */
    bool is_registered;
    bool holds_marks; /* one is for a write whose end cannot be waited for, so only a cut clears it
                       */
    size_t place;
    uint64_t reach; /* the highest end of this target and all before it */
} mark_target;

MUST_CHECK flashstore_status marks_register(mark_target *target);

/* One that is not registered is fine. */
void marks_unregister(mark_target *target);

/* Adds the target's marks to the bitmap `dirty`, and forgets them if that is safe. */
void marks_take(mark_target *target, bool paused, uint64_t *dirty);

/* Whether a mark within these bytes could reach any target. */
bool marks_reach(uint64_t address, uint64_t size);

/* For the library's own writes, once they have finished. */
void marks_add_finished(uint64_t address, uint64_t size);

#endif
