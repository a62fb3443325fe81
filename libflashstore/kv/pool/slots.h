/* What a pool knows of its slots, in private memory: the version that each holds, what opens it,
 * and who is using it. Thread-safe. Each function takes a slot by a page's `group`, `slot` and
 * `version`. */
#ifndef LIBFLASHSTORE_KV_POOL_SLOTS_H
#define LIBFLASHSTORE_KV_POOL_SLOTS_H

#include <flashstore/kv_request.h>

#include <pthread.h>

#include "format/kv_pack.h"
#include "libflashstore/kv/geometry.h"

#define KEY_LIMIT_BYTES (UINT64_C(256) << 30)
#define KEY_LIMIT_PIECES (UINT64_C(1) << 32) /* GCM's limit for nonces that are drawn at random */

/* Zeroed, it is empty. */
typedef struct kv_slots {
    const kv_geometry *geometry;
    uint8_t **records; /* for each group, in secret memory */
    pthread_mutex_t lock;
    secret_key *key;
    uint64_t key_limit_bytes;
    uint64_t key_bytes; /* sealed under it so far */
    uint64_t key_pieces;
    uint64_t epoch; /* of the tier whose tables may hold it; 0 if none is known */
    _Atomic uint64_t key_rotations;
} kv_slots;

/* Free it after a failure too. */
MUST_CHECK flashstore_status kv_slots_init(kv_slots *self, const kv_geometry *geometry);

void kv_slots_free(kv_slots *self);

/* Retires the key if a tier's epoch has changed, so that its old tables open no later page. */
void kv_slots_follow_epoch(kv_slots *self, uint64_t epoch);

/* Empties the slot for a filler, unless anyone is using it. */
bool kv_slots_begin_fill(kv_slots *self, const flashstore_kv_page *page);

/* Gives the filler's seal the current key and `nonce`, which it then counts past the page. */
MUST_CHECK flashstore_status kv_slots_prepare_seal(kv_slots *self, const flashstore_kv_page *page,
                                                   uint8_t nonce[NONCE_BYTES]);

void kv_slots_end_fill(kv_slots *self, const flashstore_kv_page *page, bool is_filled);

/* Keeps the slot as it is for a reader, if it holds that version. */
bool kv_slots_begin_read(kv_slots *self, const flashstore_kv_page *page);

/* A damaged slot holds no version from then on. */
void kv_slots_end_read(kv_slots *self, const flashstore_kv_page *page, bool is_damaged);

/* For its filler to write, and for its readers to read. */
kv_seal *kv_slots_seal(const kv_slots *self, const flashstore_kv_page *page);

#endif
