/* Learning what other processes have done: the packs that came and went, and a clear. */
#ifndef LIBFLASHSTORE_KV_TIER_REFRESH_H
#define LIBFLASHSTORE_KV_TIER_REFRESH_H

#include "libflashstore/kv/tier/state.h"

/* Takes the store's secret, or with no store a new random one. If it is another than before, every
 * page is dropped. Call it without the lock. */
MUST_CHECK flashstore_status tier_take_secret(kv_tier *tier);

/* The keeper's. Releases the lock. A table that cannot be read is tried again next time. */
MUST_CHECK flashstore_status tier_refresh(kv_tier *tier);

#endif
