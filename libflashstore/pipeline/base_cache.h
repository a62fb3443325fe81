/* A copy of a device's pages as they were last saved, in host memory and as ciphertext. A delta's
 * base comes from here much sooner than from the store. The cache is never trusted to be current:
 * a page comes back only if its entry has the id that is asked for, and its tag holds. For one
 * thread at a time. */
#ifndef LIBFLASHSTORE_PIPELINE_BASE_CACHE_H
#define LIBFLASHSTORE_PIPELINE_BASE_CACHE_H

#include "libflashstore/pipeline/lane_queue.h"
#include "libflashstore/pipeline/workspace.h"

/* The caller sets the first three, and leaves the rest zero. Memory is taken a chunk at a time,
 * when a page is first put there. */
typedef struct base_cache {
    workspace *space;
    uint32_t page_bytes;
    uint32_t chunk_pages;
    struct cache_chunk *chunks;
    size_t chunk_count;
    size_t chunk_capacity;
    bool lacks_memory; /* it asks for no more */
} base_cache;

typedef struct cached_page {
    uint64_t entry;
    const page_id *id;
    uint64_t address; /* in the device's memory */
    uint32_t length;
    bool *is_loaded; /* base_cache_load() sets it for a page that came back */
} cached_page;

/* The pages must fit in one batch, with a key each. Both functions borrow a lane as `running`
 * would, reorder `pages`, and return when the device is done. */
MUST_CHECK flashstore_status base_cache_load(base_cache *self, lane_queue *running,
                                             uint32_t background_multiprocessors,
                                             cached_page *pages, uint32_t count);

/* The bytes at each address must have that id. A page for which there is no memory is left out. */
MUST_CHECK flashstore_status base_cache_put(base_cache *self, lane_queue *running,
                                            uint32_t background_multiprocessors, cached_page *pages,
                                            uint32_t count);

void base_cache_free(base_cache *self);

#endif
