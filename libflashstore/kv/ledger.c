#include "libflashstore/kv/ledger.h"

enum {
    FIRST_BUCKET_NS = 16 * 1000
};

void kv_ledger_init(kv_ledger *ledger)
{
    memset(ledger, 0, sizeof *ledger);
    pthread_mutex_init(&ledger->lock, NULL);
    pthread_cond_init(&ledger->line_closed, NULL);
    ledger->lines = (kv_line){&ledger->lines, &ledger->lines, .number = UINT64_MAX};
}

void kv_ledger_free(kv_ledger *ledger, device *gpu)
{
    while (ledger->spare_count > 0)
        gpu->functions->mark_free(gpu, ledger->spare_marks[--ledger->spare_count]);
    pthread_cond_destroy(&ledger->line_closed);
    pthread_mutex_destroy(&ledger->lock);
}

bool kv_ledger_open_line(kv_ledger *ledger, kv_line *line)
{
    pthread_mutex_lock(&ledger->lock);
    bool has_room = ledger->counts[line->direction] < FLASHSTORE_KV_MAX_REQUESTS;
    if (has_room) {
        ledger->counts[line->direction]++;
        line->number = ++ledger->last_number;
        line->start_ns = clock_now_ns();
        line->mark = ledger->spare_count ? ledger->spare_marks[--ledger->spare_count] : NULL;
        line->newer = &ledger->lines;
        line->older = ledger->lines.older;
        line->older->newer = line->newer->older = line;
    }
    pthread_mutex_unlock(&ledger->lock);
    return has_room;
}

static void count_latency(flashstore_kv_latency *latency, uint64_t elapsed_ns)
{
    int bucket = 0;
    while (bucket < FLASHSTORE_KV_LATENCY_BUCKETS - 1 && elapsed_ns > (uint64_t)FIRST_BUCKET_NS
                                                                          << bucket)
        bucket++;
    latency->buckets[bucket]++;
    latency->total_ns += elapsed_ns;
}

void kv_ledger_close_line(kv_ledger *ledger, kv_line *line)
{
    pthread_mutex_lock(&ledger->lock);
    line->older->newer = line->newer;
    line->newer->older = line->older;
    ledger->counts[line->direction]--;
    if (line->mark)
        ledger->spare_marks[ledger->spare_count++] = line->mark;
    if (line->is_timed)
        count_latency(&ledger->latencies[line->direction], clock_now_ns() - line->start_ns);
    pthread_cond_broadcast(&ledger->line_closed);
    pthread_mutex_unlock(&ledger->lock);
}

flashstore_status kv_ledger_wait(kv_ledger *ledger, uint64_t deadline_ns)
{
    pthread_mutex_lock(&ledger->lock);
    uint64_t last = ledger->last_number;
    while (ledger->lines.newer->number <= last &&
           condition_wait_until(&ledger->line_closed, &ledger->lock, deadline_ns))
        continue;
    bool all_closed = ledger->lines.newer->number > last;
    pthread_mutex_unlock(&ledger->lock);
    return all_closed ? FLASHSTORE_OK
                      : FAIL(FLASHSTORE_TIMED_OUT, "KV requests are still under way");
}

void kv_ledger_stat(kv_ledger *ledger, flashstore_kv_stats *stats)
{
    pthread_mutex_lock(&ledger->lock);
    stats->put_latency = ledger->latencies[KV_PUT];
    stats->get_latency = ledger->latencies[KV_GET];
    stats->pushed_back = ledger->pushed_back;
    pthread_mutex_unlock(&ledger->lock);
}
