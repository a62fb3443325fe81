/* Cuts a batch into steps that threads run in any order, each small enough to stay in one core's
 * cache from its first pass over the bytes to its last. */
#ifndef GPU_HOST_STEPS_H
#define GPU_HOST_STEPS_H

#include "gpu/device.h"

enum {
    /* A step ends with the page or fragment that takes it to either limit. */
    STEP_BYTES = 256 << 10,
    STEP_PAGES = 256,
    MAX_STEP_BYTES = STEP_BYTES + MAX_PAGE_BYTES
};

/* Some pages with all their fragments, or fragments alone: those of a scan, a stage or zeros. */
typedef struct step {
    uint32_t first_page;
    uint32_t page_count;
    uint32_t first_fragment;
    uint32_t fragment_count;
    uint64_t staging_offset; /* of its first fragment, in a stage */
} step;

/* Returns how many steps it wrote: at most one for each page and fragment. */
size_t steps_plan(const lane_batch *work, lane_task task, step *steps);

#endif
