/* What a lineage that encodes keeps from one snapshot to the next. For one thread at a time. */
#ifndef LIBFLASHSTORE_CHECKPOINT_ENCODING_MEMORY_H
#define LIBFLASHSTORE_CHECKPOINT_ENCODING_MEMORY_H

#include <flashstore/encoding.h>

#include "libflashstore/pipeline/base_cache.h"

/* A device's memory for encoding. It has two halves for encoded pages, of which one is filled while
 * the other is sealed, and then room for one batch's bases. */
typedef struct encoding_area {
    struct encoding_area *next;
    workspace *space;
    uint64_t address;
    uint64_t size;
    uint32_t batch_bytes;
    base_cache bases;
} encoding_area;

/* Zeroed, it encodes nothing. */
typedef struct encoding_memory {
    flashstore_encoding options;
    encoding_area *areas;
    /* Rises when a region that was changing densely no longer does. Others may have followed. */
    uint64_t phase;
} encoding_memory;

/* What a region's deltas have been like. */
typedef struct delta_history {
    page_id *bases;       /* or NULL; for each changed page, the id that it had in the parent */
    uint64_t first_entry; /* in its device's cache of bases */
    uint64_t phase;       /* of the lineage, when it was last tried */
    int score;            /* below 0, its changes are too dense for deltas */
    bool was_tried;
} delta_history;

static inline uint32_t encoding_area_half_bytes(const encoding_area *area)
{
    return 2 * area->batch_bytes;
}

static inline uint64_t encoding_area_bases(const encoding_area *area)
{
    return area->address + UINT64_C(2) * encoding_area_half_bytes(area);
}

/* Finds or makes the workspace's area, for regions of so many pages. It may move the area, so no
 * lane may be using it. */
MUST_CHECK flashstore_status encoding_memory_area(encoding_memory *self, workspace *space,
                                                  uint64_t pages, uint32_t page_bytes,
                                                  encoding_area **area);

/* Frees the areas, and keeps the options. */
void encoding_memory_free(encoding_memory *self);

#endif
