/* Computes the ids of pages in host memory. It takes many at once, so that short pages, and the top
 * levels of their trees, still fill the processor's vectors. */
#ifndef GPU_HOST_PAGE_HASHER_H
#define GPU_HOST_PAGE_HASHER_H

#include "format/page.h"
#include "gpu/host/blake3_lanes.h"

enum {
    PAGE_HASHER_PAGES = 256,
    PAGE_HASHER_CHUNKS = MAX_PAGE_BYTES / BLAKE3_CHUNK_BYTES
};

typedef struct page_tree {
    page_id *id;
    uint32_t first; /* its place in `levels` */
    uint32_t width; /* of its latest level */
} page_tree;

/* For one thread at a time. It holds the key, so keep it in secret memory. */
typedef struct page_hasher {
    blake3_value levels[2][PAGE_HASHER_CHUNKS];
    blake3_value key;
    const blake3_lanes *lanes;
    blake3_node waiting[BLAKE3_MAX_LANES];
    page_tree trees[PAGE_HASHER_PAGES];
    uint32_t waiting_count;
    uint32_t tree_count;
    uint32_t chunk_count;
} page_hasher;

void page_hasher_init(page_hasher *hasher, const secret_key *id_key, const blake3_lanes *lanes);

/* `length` is from 1 to MAX_PAGE_BYTES. The bytes are read, and `id` is written, at any time until
 * page_hasher_finish() returns. */
void page_hasher_add(page_hasher *hasher, const uint8_t *bytes, uint32_t length, page_id *id);

/* Completes every id. More pages may be added afterwards. */
void page_hasher_finish(page_hasher *hasher);

#endif
