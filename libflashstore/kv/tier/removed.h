/* The pages that the application has removed, and that a purge has yet to take out of the storage.
 * Hold the tier's lock. */
#ifndef LIBFLASHSTORE_KV_TIER_REMOVED_H
#define LIBFLASHSTORE_KV_TIER_REMOVED_H

#include "libflashstore/kv/tier/internal.h"

/* Remembers a removed page until a purge that follows a later listing. A read-only tier purges
 * nothing. */
MUST_CHECK flashstore_status tier_note_removed(kv_tier *tier, const kv_name *name);

void tier_note_listing_begun(kv_tier *tier);

/* Hands the pages to a purge, which frees the index. Those that were removed since the last listing
 * began are also kept for the next. Returns false if there is nothing to purge, or no memory. */
bool tier_take_removed(kv_tier *tier, kv_index *taken);

#endif
