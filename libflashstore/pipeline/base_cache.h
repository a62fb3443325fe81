/* A copy of a device's pages as they were last saved, in host memory or on their GPU. A delta's
 * base comes from here much sooner than from the store. The cache is never trusted to be current: a
 * page comes back only if its entry has the id that is asked for, and its tag holds. So it is
 * ciphertext on a GPU too, where a stray write would otherwise spoil a delta. For one thread at a
 * time. */
#ifndef LIBFLASHSTORE_PIPELINE_BASE_CACHE_H
#define LIBFLASHSTORE_PIPELINE_BASE_CACHE_H

#include "format/pack_table.h"
#include "libflashstore/pipeline/lane_queue.h"
#include "libflashstore/pipeline/workspace.h"

enum {
    MAX_BATCH_PAGES = MAX_PACK_KEYS /* each may have a key of its own */
};

/* The caller sets the first five, and leaves the rest zero. Memory is taken a chunk at a time,
 * when a page is first put there. */
typedef struct base_cache {
    struct base_cache *next;
    workspace *space;
    uint32_t page_bytes;
    uint32_t chunk_pages;
    bool grows_on_gpu; /* until that has no room */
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
    bool *is_loaded; /* a load sets it for a page that came back */
} cached_page;

/* Pages that fit in one lane. The caller sets the first five. It is the `work` of its lane, and
 * must stay in place until `running` has retired that. */
typedef struct cache_batch {
    base_cache *cache;
    lane_queue *running;
    uint32_t background_multiprocessors;
    uint32_t count;
    cached_page pages[MAX_BATCH_PAGES];
    lane_task task;
    block_fragment layout[MAX_BATCH_PAGES];
} cache_batch;

/* Both leave out a page whose entry another batch is using. */
MUST_CHECK flashstore_status base_cache_start_load(cache_batch *batch);

/* The bytes at each address must have that id. A page for which there is no memory is left out. */
MUST_CHECK flashstore_status base_cache_start_put(cache_batch *batch);

void base_cache_free(base_cache *self);

#endif
