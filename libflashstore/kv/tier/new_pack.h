/* A pack that is about to be written: pages are added, then it is sealed, put and adopted. The
 * keeper's. */
#ifndef LIBFLASHSTORE_KV_TIER_NEW_PACK_H
#define LIBFLASHSTORE_KV_TIER_NEW_PACK_H

#include "libflashstore/kv/tier/state.h"

/* Zeroed, it is empty. */
typedef struct new_pack {
    transfer put; /* ready to start once it is sealed */
    tier_pack *pack;
    kv_record *records; /* what they point to has to last until it is sealed */
    entry_claim *claims;
    flashstore_piece *pieces; /* for each record, and then the tail */
    size_t record_capacity, claim_capacity, piece_capacity;
    uint32_t count;
    uint64_t data_bytes;
    uint64_t record_bytes;
    uint8_t *sealed_tail;
} new_pack;

/* Whether so much more stays within the limits of a pack. */
bool new_pack_has_room(const kv_tier *tier, const new_pack *self, uint64_t data_bytes,
                       uint64_t record_bytes);

/* Adds the page of that entry, whose ciphertext will be at `data`. */
MUST_CHECK flashstore_status new_pack_add(const kv_tier *tier, new_pack *self, uint32_t entry,
                                          const kv_record *record, void *data);

/* From here on the pack counts as held. Its table names up to `use_limit` pages that were used. */
MUST_CHECK flashstore_status new_pack_seal(kv_tier *tier, new_pack *self, uint32_t use_limit);

/* Adopts its pages if `status`, the put's, says that they are there. Frees it, sealed or not. */
void new_pack_finish(kv_tier *tier, new_pack *self, flashstore_status status);

#endif
