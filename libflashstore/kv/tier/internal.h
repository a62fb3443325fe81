/* The parts of a tier. Only the files of this folder include this header.
 *
 * Two threads work for a tier. The reader reads pages. The maintenance thread makes every other
 * request to the storage, and it is the only thread that adds or frees packs once the tier is open.
 *
 * Every function whose name starts with tier_ is called with `lock` held, unless it creates or
 * frees a part or its comment says otherwise. Some release the lock for a while, and say so. */
#ifndef LIBFLASHSTORE_KV_TIER_INTERNAL_H
#define LIBFLASHSTORE_KV_TIER_INTERNAL_H

#include "libflashstore/kv/tier/inventory.h"
#include "libflashstore/kv/tier/tier.h"
#include "libflashstore/pipeline/transfer.h"

/* What tier_open.c works out from the options. */
typedef struct tier_settings {
    kv_geometry geometry;
    uint64_t owner; /* the first part of the name of every pack that this tier writes */
    bool is_read_only;
    uint64_t capacity_bytes;
    /* The size of the largest pack. The tier keeps this much free, so that it can rewrite packs. */
    uint64_t pack_bytes;
    /* Queued pages are written once they add up to this, or the oldest has waited `delay_ns`. */
    uint64_t write_threshold_bytes;
    uint64_t delay_ns;
    uint64_t refresh_ns;
} tier_settings;

struct flashstore_kv_tier {
    /* These do not change once the tier is open. */
    pid_t process;
    tier_settings settings;
    flashstore *store; /* NULL if the secret is random, and ends with the handle */
    flashstore_storage storage;

    /* These have locks of their own. */
    kv_events own_events;   /* unused if the tier reports to a cache's events */
    kv_in_flight in_flight; /* the requests that were made through kv_parts.h */
    event maintenance_wakeup;
    transfer_queue maintenance_transfers; /* the maintenance thread's writes and deletes */

    /* The lock guards everything below. */
    pthread_mutex_t lock;
    pack_inventory inventory;
    flashstore_kv_stats counts;
    kept_error flush_error; /* the next flush reports it */

    /* Each of these is private to the file of the same name. */
    struct tier_secret *secret;
    struct tier_rounds *rounds;
    struct tier_space *space;
    kv_index removed; /* see removed.h; only the names and flags of its entries matter */
    struct tier_writer *writer;
    struct tier_reader *reader;
    struct tier_maintenance *maintenance;
};

/* Counts a failure. If `fails_flush`, the next flush fails with `status` and this thread's message.
 */
static inline void tier_note_error(kv_tier *tier, flashstore_status status, bool fails_flush)
{
    tier->counts.tier_errors++;
    if (fails_flush)
        error_keep(&tier->flush_error, status);
}

#endif
