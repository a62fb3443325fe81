/* What a KV cache tells monitoring and routers. */
#ifndef FLASHSTORE_KV_STATS_H
#define FLASHSTORE_KV_STATS_H

#include <flashstore/kv_request.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FLASHSTORE_KV_LATENCY_BUCKETS 24

typedef struct flashstore_kv_latency {
    uint64_t total_ns;
    /* Bucket i counts those of up to 16 << i microseconds that are in no earlier one. The last
     * counts all the rest. */
    uint64_t buckets[FLASHSTORE_KV_LATENCY_BUCKETS];
} flashstore_kv_latency;

/* Counts are of pages, and since opening, unless they say otherwise. */
typedef struct flashstore_kv_stats {
    size_t struct_size;
    /* Of lookups. */
    uint64_t pool_hits;
    uint64_t tier_hits;
    uint64_t misses;
    uint64_t pool_evictions;
    uint64_t tier_evictions;
    uint64_t pushed_back;
    uint64_t failed_tags;
    uint64_t tier_errors; /* calls to the storage or the authority that failed */
    uint64_t put_bytes;   /* sealed into the pool */
    uint64_t get_bytes;   /* opened from it */
    uint64_t tier_written_bytes;
    uint64_t tier_read_bytes;
    uint64_t key_rotations;
    uint64_t cuda_calls; /* to the driver, of every kind, for puts, gets and their ordering */
    uint64_t lost_events;
    /* As they are now. */
    uint64_t pool_slots;
    uint64_t pool_ready_slots; /* those whose memory is allocated */
    uint64_t pool_pages;
    uint64_t tier_pages;
    uint64_t tier_bytes; /* of all its packs, other keys' too */
    uint64_t tier_packs;
    uint64_t tier_unwritten_pages;
    /* Of requests, from the call until the last page has ended. */
    flashstore_kv_latency put_latency;
    flashstore_kv_latency get_latency;
} flashstore_kv_stats;

typedef struct flashstore_kv_label {
    const char *name;
    const char *value; /* any UTF-8 */
} flashstore_kv_label;

/* Writes the stats in Prometheus's text format, with these labels on each sample. Like snprintf(),
 * it writes at most `size` bytes with the terminator, and sets `*length` to that of the whole. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_stats_text(const flashstore_kv_stats *stats,
                                                              const flashstore_kv_label *labels,
                                                              size_t label_count, char *text,
                                                              size_t size, size_t *length);

typedef enum flashstore_kv_event_kind {
    FLASHSTORE_KV_STORED = 1,
    FLASHSTORE_KV_EVICTED = 2, /* for any reason: also removed, damaged or deleted by another */
    FLASHSTORE_KV_CLEARED = 3, /* forget every page of this place; the other fields are zeros */
    /* Events did not fit and were dropped, so forget every page of every place. */
    FLASHSTORE_KV_EVENTS_LOST = 4
} flashstore_kv_event_kind;

/* Pass over one whose kind or place is unknown. */
typedef struct flashstore_kv_event {
    uint8_t hash[FLASHSTORE_KV_HASH_BYTES];
    uint8_t parent[FLASHSTORE_KV_HASH_BYTES];
    uint64_t namespace_id;
    uint32_t group;
    uint16_t kind;  /* a flashstore_kv_event_kind */
    uint16_t place; /* a flashstore_kv_place */
} flashstore_kv_event;

/* What the events of a namespace's pages carry. It is the same in every process. */
FLASHSTORE_CHECKED flashstore_status
flashstore_kv_namespace_id(const flashstore_kv_namespace *space, uint64_t *id);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP(flashstore_kv_stats_text,
    (const flashstore_kv_stats *stats, const flashstore_kv_label *labels, size_t label_count,
     char *text, size_t size, size_t *length),
    (stats, labels, label_count, text, size, length), FLASHSTORE_INPUT(flashstore_kv_stats, stats))
#define flashstore_kv_stats_text flashstore_kv_stats_text_sized
FLASHSTORE_WRAP(flashstore_kv_namespace_id, (const flashstore_kv_namespace *space, uint64_t *id),
    (space, id), FLASHSTORE_INPUT(flashstore_kv_namespace, space))
#define flashstore_kv_namespace_id flashstore_kv_namespace_id_sized
/* clang-format on */
#endif

#endif
