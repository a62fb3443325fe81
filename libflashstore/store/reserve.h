/* The reserve: an object that only takes up room, to be deleted when forget or gc finds the storage
 * full, as are superseded catalogs. Thread-safe. */
#ifndef LIBFLASHSTORE_STORE_RESERVE_H
#define LIBFLASHSTORE_STORE_RESERVE_H

#include "libflashstore/store/store.h"

enum {
    RESERVE_BYTES = 128 << 10
};

MUST_CHECK flashstore_status reserve_create(const flashstore *store, uint64_t sequence);

/* Creates one if there is none. A store works without one, so this does not report a failure, or
 * change this thread's message. */
void reserve_replenish(const flashstore *store, uint64_t sequence);

/* Deletes the catalogs that later ones have taken in and, if asked, the reserve. It takes the root
 * lock. */
MUST_CHECK flashstore_status store_remove_superseded(flashstore *store, bool with_reserve);

#endif
