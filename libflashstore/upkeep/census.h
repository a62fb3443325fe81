/* Which pages and manifests a store's snapshots use. For one thread. */
#ifndef LIBFLASHSTORE_UPKEEP_CENSUS_H
#define LIBFLASHSTORE_UPKEEP_CENSUS_H

#include "libflashstore/store/view.h"

typedef struct pack_use {
    uint64_t *pages; /* a bitmap, or NULL if none is used */
    uint32_t page_count;
    uint64_t bytes; /* of those, with their padding */
} pack_use;

/* Zeroed but for its view's store, it is empty. */
typedef struct census {
    store_view view;
    pack_use *packs; /* by position in the view */
    id_set manifests;
    /* The rest is the census's. */
    size_t pack_count;
    size_t pack_capacity;
    id_set counted; /* the manifests of the snapshots whose pages are all marked */
    catalog_mark mark;
    bool is_taken;
} census;

/* Brings it up to the newest catalog. It is exact the first time, and after a collection; in
 * between it costs only what was added, and may count more than is used. Of equal pages it counts
 * the one that a restore reads. It fails at a table or a manifest that cannot be read. */
MUST_CHECK flashstore_status census_update(census *self);

void census_free(census *self);

#endif
