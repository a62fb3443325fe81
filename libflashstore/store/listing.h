/* Building the listings that the API hands out. */
#ifndef LIBFLASHSTORE_STORE_LISTING_H
#define LIBFLASHSTORE_STORE_LISTING_H

#include "libflashstore/store/store.h"

/* Zeroed, it is empty. */
struct flashstore_listing {
    flashstore_snapshot_info
        *items; /* each with its own copy of its lineage's name and its labels */
    size_t count;
    size_t capacity;
};

MUST_CHECK flashstore_status listing_add(flashstore_listing *listing,
                                         const flashstore_snapshot_info *info);

/* Refreshes the store, and adds a lineage's snapshots, or with NULL all. Hold the root lock. */
MUST_CHECK flashstore_status listing_fill(flashstore *store, const char *lineage,
                                          flashstore_listing *listing);

/* By lineage, and then by generation. */
void listing_sort(flashstore_listing *listing);

/* Leaves it empty. */
void listing_clear(flashstore_listing *listing);

#endif
