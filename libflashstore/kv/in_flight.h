/* The list of requests that a pool or a tier has in flight. It limits their number, records their
 * latencies, and lets a flush wait for them. Thread-safe. */
#ifndef LIBFLASHSTORE_KV_IN_FLIGHT_H
#define LIBFLASHSTORE_KV_IN_FLIGHT_H

#include <flashstore/kv_stats.h>

#include "gpu/device.h"
#include "support/clock.h"

enum {
    FIRST_BUCKET_MICROSECONDS = 16 /* of a flashstore_kv_latency */
};

typedef enum kv_direction {
    KV_PUT, /* from the blocks to the pool, or from the pool to the tier */
    KV_GET,
    KV_DIRECTIONS
} kv_direction;

/* One request's entry in the list. */
typedef struct kv_in_flight_entry {
    struct kv_in_flight_entry *older;
    struct kv_in_flight_entry *newer;
    kv_direction direction;
    bool is_timed;
    uint64_t number;
    uint64_t start_ns;
    /* NULL, or an event that an earlier entry left. The request records or creates it, and the list
     * keeps it for reuse. */
    stream_event *event;
} kv_in_flight_entry;

typedef struct kv_in_flight {
    pthread_mutex_t lock;
    pthread_cond_t entry_removed;
    kv_in_flight_entry entries; /* the head of a circular list: its `newer` is the oldest entry */
    uint64_t last_number;
    uint32_t counts[KV_DIRECTIONS];
    flashstore_kv_latency latencies[KV_DIRECTIONS];
    stream_event *spare_events[KV_DIRECTIONS * FLASHSTORE_KV_MAX_REQUESTS];
    size_t spare_count;
    _Atomic uint64_t pushed_back;
} kv_in_flight;

void kv_in_flight_init(kv_in_flight *in_flight);

/* The list must be empty. `gpu` is the device that made the entries' events, if there are any. */
void kv_in_flight_free(kv_in_flight *in_flight, device *gpu);

/* Adds an entry whose `direction` and `is_timed` are set. Returns false if that direction already
 * has FLASHSTORE_KV_MAX_REQUESTS. */
bool kv_in_flight_add(kv_in_flight *in_flight, kv_in_flight_entry *entry);

void kv_in_flight_remove(kv_in_flight *in_flight, kv_in_flight_entry *entry);

/* Waits until the entries that are in the list at the time of the call have been removed. */
MUST_CHECK flashstore_status kv_in_flight_wait(kv_in_flight *in_flight, uint64_t deadline_ns);

void kv_in_flight_stat(kv_in_flight *in_flight, flashstore_kv_stats *stats);

#endif
