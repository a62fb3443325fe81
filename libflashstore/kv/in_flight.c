#include "libflashstore/kv/in_flight.h"

void kv_in_flight_init(kv_in_flight *in_flight)
{
    memset(in_flight, 0, sizeof *in_flight);
    pthread_mutex_init(&in_flight->lock, NULL);
    pthread_cond_init(&in_flight->entry_removed, NULL);
    in_flight->entries =
        (kv_in_flight_entry){&in_flight->entries, &in_flight->entries, .number = UINT64_MAX};
}

void kv_in_flight_free(kv_in_flight *in_flight, device *gpu)
{
    while (in_flight->spare_count > 0)
        gpu->functions->event_free(gpu, in_flight->spare_events[--in_flight->spare_count]);
    pthread_cond_destroy(&in_flight->entry_removed);
    pthread_mutex_destroy(&in_flight->lock);
}

bool kv_in_flight_add(kv_in_flight *in_flight, kv_in_flight_entry *entry)
{
    pthread_mutex_lock(&in_flight->lock);
    bool has_room = in_flight->counts[entry->direction] < FLASHSTORE_KV_MAX_REQUESTS;
    if (has_room) {
        in_flight->counts[entry->direction]++;
        entry->number = ++in_flight->last_number;
        entry->start_ns = clock_now_ns();
        entry->event =
            in_flight->spare_count ? in_flight->spare_events[--in_flight->spare_count] : NULL;
        entry->newer = &in_flight->entries;
        entry->older = in_flight->entries.older;
        entry->older->newer = entry->newer->older = entry;
    }
    pthread_mutex_unlock(&in_flight->lock);
    return has_room;
}

static void count_latency(flashstore_kv_latency *latency, uint64_t elapsed_ns)
{
    const uint64_t first_ns = FIRST_BUCKET_MICROSECONDS * UINT64_C(1000);
    int bucket = 0;
    while (bucket < FLASHSTORE_KV_LATENCY_BUCKETS - 1 && elapsed_ns > first_ns << bucket)
        bucket++;
    latency->buckets[bucket]++;
    latency->total_ns += elapsed_ns;
}

void kv_in_flight_remove(kv_in_flight *in_flight, kv_in_flight_entry *entry)
{
    pthread_mutex_lock(&in_flight->lock);
    entry->older->newer = entry->newer;
    entry->newer->older = entry->older;
    in_flight->counts[entry->direction]--;
    if (entry->event)
        in_flight->spare_events[in_flight->spare_count++] = entry->event;
    if (entry->is_timed)
        count_latency(&in_flight->latencies[entry->direction], clock_now_ns() - entry->start_ns);
    pthread_cond_broadcast(&in_flight->entry_removed);
    pthread_mutex_unlock(&in_flight->lock);
}

flashstore_status kv_in_flight_wait(kv_in_flight *in_flight, uint64_t deadline_ns)
{
    pthread_mutex_lock(&in_flight->lock);
    uint64_t last = in_flight->last_number;
    while (in_flight->entries.newer->number <= last &&
           condition_wait_until(&in_flight->entry_removed, &in_flight->lock, deadline_ns))
        continue;
    bool all_ended = in_flight->entries.newer->number > last;
    pthread_mutex_unlock(&in_flight->lock);
    return all_ended ? FLASHSTORE_OK
                     : FAIL(FLASHSTORE_TIMED_OUT, "KV requests are still under way");
}

void kv_in_flight_stat(kv_in_flight *in_flight, flashstore_kv_stats *stats)
{
    pthread_mutex_lock(&in_flight->lock);
    stats->put_latency = in_flight->latencies[KV_PUT];
    stats->get_latency = in_flight->latencies[KV_GET];
    stats->pushed_back = in_flight->pushed_back;
    pthread_mutex_unlock(&in_flight->lock);
}
