/* Mends a store that never held a snapshot, and whose storage was wiped. Its keys and its id stay,
 * and its sequence rises, so to the handles that are open this is one more commit. */
#ifndef LIBFLASHSTORE_STORE_REFILL_H
#define LIBFLASHSTORE_STORE_REFILL_H

#include "libflashstore/store/store.h"

/* Commits an empty catalog, unless the root's is there. FLASHSTORE_CONFLICT if the record changed
 * meanwhile. FLASHSTORE_ROLLED_BACK, with no message, if the record or the storage shows that
 * there was more to lose. For a store that is being opened. */
MUST_CHECK flashstore_status store_refill(flashstore *store);

#endif
