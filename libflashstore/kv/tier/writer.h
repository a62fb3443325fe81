/* Writing queued pages as packs, straight from their slots. The keeper's. */
#ifndef LIBFLASHSTORE_KV_TIER_WRITER_H
#define LIBFLASHSTORE_KV_TIER_WRITER_H

#include "libflashstore/kv/tier/state.h"

/* Starts the packs that are due and have room. Returns when the next falls due by itself, or
 * NO_DEADLINE. Releases the lock. */
uint64_t tier_start_writes(kv_tier *tier);

/* For a transfer that tier_start_writes() started. Releases the lock. */
void tier_finish_write(kv_tier *tier, transfer *ended, flashstore_status status);

/* Fails every queued write, with this thread's message. Releases the lock. */
void tier_fail_queued_writes(kv_tier *tier, flashstore_status status);

#endif
