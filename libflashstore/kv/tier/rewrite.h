/* Moving the live pages of some packs into one new pack, which leaves those dead. No page is
 * opened. The keeper's. */
#ifndef LIBFLASHSTORE_KV_TIER_REWRITE_H
#define LIBFLASHSTORE_KV_TIER_REWRITE_H

#include "libflashstore/kv/tier/state.h"

enum {
    MAX_CHOSEN_PACKS = 64
};

typedef struct pack_choice {
    tier_pack *packs[MAX_CHOSEN_PACKS];
    size_t count;
    uint64_t live_bytes;
} pack_choice;

typedef bool pack_test(const kv_tier *tier, const tier_pack *pack, uint64_t argument);

/* Chooses packs that pass the test and have live pages, as many as fit in one. False if none. */
bool tier_choose_packs(const kv_tier *tier, pack_test *test, uint64_t argument,
                       pack_choice *chosen);

/* Releases the lock. After a failure the packs have their pages still. If one of them could not be
 * read, `chosen` is left with that one alone. */
MUST_CHECK flashstore_status tier_rewrite(kv_tier *tier, pack_choice *chosen);

#endif
