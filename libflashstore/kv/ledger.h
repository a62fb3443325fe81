/* The requests that a pool or a tier has under way: it bounds them, times them, and lets a flush
 * wait for them. Thread-safe. */
#ifndef LIBFLASHSTORE_KV_LEDGER_H
#define LIBFLASHSTORE_KV_LEDGER_H

#include <flashstore/kv_stats.h>

#include "gpu/device.h"
#include "support/clock.h"

typedef enum kv_direction {
    KV_PUT, /* away from the engine */
    KV_GET,
    KV_DIRECTIONS
} kv_direction;

/* A request's line in the ledger. */
typedef struct kv_line {
    struct kv_line *older;
    struct kv_line *newer;
    kv_direction direction;
    bool is_timed;
    uint64_t number;
    uint64_t start_ns;
    stream_mark
        *mark; /* or NULL; its owner may make or set it, and the ledger keeps it for reuse */
} kv_line;

typedef struct kv_ledger {
    pthread_mutex_t lock;
    pthread_cond_t line_closed;
    kv_line lines; /* the head of a ring: its `newer` is the oldest */
    uint64_t last_number;
    uint32_t counts[KV_DIRECTIONS];
    flashstore_kv_latency latencies[KV_DIRECTIONS];
    stream_mark *spare_marks[KV_DIRECTIONS * FLASHSTORE_KV_MAX_REQUESTS];
    size_t spare_count;
    _Atomic uint64_t pushed_back;
} kv_ledger;

void kv_ledger_init(kv_ledger *ledger);

/* Every line must be closed. `gpu` is the device that made the marks, if any did. */
void kv_ledger_free(kv_ledger *ledger, device *gpu);

/* The caller has set `direction` and `is_timed`. False if there are too many that way already. */
bool kv_ledger_open_line(kv_ledger *ledger, kv_line *line);

void kv_ledger_close_line(kv_ledger *ledger, kv_line *line);

/* Waits for the lines that are open now. */
MUST_CHECK flashstore_status kv_ledger_wait(kv_ledger *ledger, uint64_t deadline_ns);

void kv_ledger_stat(kv_ledger *ledger, flashstore_kv_stats *stats);

#endif
