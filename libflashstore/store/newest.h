/* Notices an authority that is behind its storage, as one is that came from a backup. The storage
 * could fake the signs, but only to make us refuse, which it can anyway. Hold the root lock. */
#ifndef LIBFLASHSTORE_STORE_NEWEST_H
#define LIBFLASHSTORE_STORE_NEWEST_H

#include "libflashstore/store/store.h"

/* store_refresh(), which also sets the store's authority_is_behind. */
MUST_CHECK flashstore_status store_refresh_and_compare(flashstore *store);

/* The same, for a caller that needs the newest state: fails if the authority is behind. */
MUST_CHECK flashstore_status store_refresh_newest(flashstore *store);

#endif
