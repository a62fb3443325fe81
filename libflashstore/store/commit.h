/* Commits: a new catalog segment, and then a swap of the root. Thread-safe. */
#ifndef LIBFLASHSTORE_STORE_COMMIT_H
#define LIBFLASHSTORE_STORE_COMMIT_H

#include "libflashstore/store/store.h"

typedef struct commit {
    /* The commit gives it its id, generation and time. Its manifest is durable. */
    catalog_entry entry;
    /* The new packs, all durable. On success the store's index may take them. */
    page_index *packs;
    /* Out: a swap was sent, so even after a failure the objects must not be deleted. */
    bool swap_sent;
    uint64_t catalog_bytes; /* out: written for it */
} commit;

/* Lists a snapshot. When it loses the swap to another writer, it tries again on top. */
MUST_CHECK flashstore_status store_commit(flashstore *store, commit *change);

/* Commits an empty catalog. FLASHSTORE_EXISTS if there is a catalog by then. */
MUST_CHECK flashstore_status store_commit_first_catalog(flashstore *store);

#endif
