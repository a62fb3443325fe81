/* A purge takes the pages that the application has removed out of the storage. It rewrites or
 * deletes every pack that has a copy of one. */
#ifndef LIBFLASHSTORE_KV_TIER_PURGE_H
#define LIBFLASHSTORE_KV_TIER_PURGE_H

#include "libflashstore/kv/tier/internal.h"

/* Sets `needs_purge` on each pack that has a copy of a removed page. The maintenance thread calls
 * it after a refresh that has succeeded. Releases the lock. */
void tier_plan_purge(kv_tier *tier);

/* Rewrites some of the packs that need a purge, if there is room for that. Returns false if none is
 * left. Only the maintenance thread calls it. Releases the lock. */
bool tier_purge_some(kv_tier *tier);

#endif
