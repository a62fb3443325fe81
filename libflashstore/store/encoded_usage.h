/* Adds up what encoding saves. Thread-safe. */
#ifndef LIBFLASHSTORE_STORE_ENCODED_USAGE_H
#define LIBFLASHSTORE_STORE_ENCODED_USAGE_H

#include "format/snapshot_map.h"
#include "libflashstore/store/store.h"

/* Adds the pages of `to` that `from`, which may be NULL, does not have in the same place. */
MUST_CHECK flashstore_status store_add_encoded_changes(flashstore *store, const snapshot_map *from,
                                                       const snapshot_map *to,
                                                       flashstore_encoded_usage *usage);

#endif
