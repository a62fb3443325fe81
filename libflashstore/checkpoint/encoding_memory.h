/* What a lineage that encodes keeps from one snapshot to the next. For one thread at a time. */
#ifndef LIBFLASHSTORE_CHECKPOINT_ENCODING_MEMORY_H
#define LIBFLASHSTORE_CHECKPOINT_ENCODING_MEMORY_H

#include <flashstore/encoding.h>

#include "libflashstore/pipeline/base_cache.h"

/* Zeroed, it encodes nothing. */
typedef struct encoding_memory {
    flashstore_encoding options;
    base_cache *caches;     /* a list, with one for each device */
    uint64_t next_check_ns; /* before this, a snapshot reads no sample of its stored bases */
    bool checks_bases;      /* the current one does */
    /* Rises when a region that was changing densely no longer does. Others may have followed. */
    uint64_t phase;
} encoding_memory;

/* What a region's deltas have been like. */
typedef struct delta_history {
    page_id *bases;       /* or NULL; for each changed page, the id that it had in the parent */
    uint64_t first_entry; /* in its device's cache of bases */
    uint64_t entry_count; /* of all the regions on that device */
    uint64_t phase;       /* of the lineage, when it was last tried */
    int score;            /* below 0, its changes are too dense for deltas */
    bool was_tried;
    bool wants_sizes;         /* in the current capture */
    struct chain_size *sizes; /* or NULL; of each page's base */
} delta_history;

/* Finds or makes the workspace's cache, for regions of so many pages. */
MUST_CHECK flashstore_status encoding_memory_cache(encoding_memory *self, workspace *space,
                                                   uint64_t pages, uint32_t page_bytes,
                                                   base_cache **cache);

/* Frees the caches, and keeps the options. */
void encoding_memory_free(encoding_memory *self);

#endif
