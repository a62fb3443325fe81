/* Keeping a tier within its capacity, and its packs few. The keeper's; each releases the lock. */
#ifndef LIBFLASHSTORE_KV_TIER_SPACE_H
#define LIBFLASHSTORE_KV_TIER_SPACE_H

#include "libflashstore/kv/tier/state.h"

typedef enum room_outlook {
    ROOM_NOW,
    ROOM_SOON, /* ask again when a transfer has ended */
    ROOM_NEVER
} room_outlook;

/* Evicts, rewrites and deletes until so many more bytes fit. */
room_outlook tier_make_room(kv_tier *tier, uint64_t bytes);

/* Starts to delete the packs that have no live page. Their transfers have an owner. */
void tier_delete_dead(kv_tier *tier);

void tier_finish_delete(kv_tier *tier, transfer *ended, flashstore_status status);

/* Merges packs of about one small size, if there are many. */
void tier_merge_small(kv_tier *tier);

/* Marks as `must_go` each pack that has a copy of a removed page. Call it after a refresh that has
 * not failed. */
void tier_mark_removed(kv_tier *tier);

/* Rewrites some packs that must go, if deletes leave room for that. False if none is left. */
bool tier_purge_some(kv_tier *tier);

#endif
