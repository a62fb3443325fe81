/* Put, get, and both at once, beside plain copies; and what the index takes. */
#include <stdlib.h>

#include "kv/blocks.h"
#include "kv/kv.h"
#include "process.h"

enum {
    PUT,
    GET,
    BOTH,
    WAYS
};

typedef struct variant {
    uint64_t fragment_bytes;
    const char *rows[WAYS];
    const char *index_row;
    double least_ratio; /* for one way */
} variant;

static void add_rate(series *rates, const kv_blocks *blocks, double seconds)
{
    series_add(rates, gigabytes_per_second(blocks->state.size, seconds));
}

static void measure_plain(kv_blocks *blocks, span ring, series *plain)
{
    const platform *on = blocks->bench->platform;
    span first = {blocks->state.base, blocks->state.size / 2},
         second = {first.base + first.size, first.size};
    for (int way = PUT; way < WAYS; way++) {
        double start = now_seconds();
        if (way == BOTH)
            on->exchange(first, second, ring);
        else
            on->copy(blocks->state, ring, way == PUT ? TO_RING : FROM_RING);
        add_rate(&plain[way], blocks, now_seconds() - start);
    }
    /* The copies back have spoiled the blocks. */
    on->poison(blocks->state);
    blocks_prove(blocks, 0);
}

static void measure_cache(kv_blocks *blocks, series *rates)
{
    const platform *on = blocks->bench->platform;
    flashstore_kv_batch all = blocks_new_chain(blocks, 0, blocks->count);
    add_rate(&rates[PUT], blocks, blocks_move(blocks, flashstore_kv_put, &all));
    on->poison(blocks->state);
    add_rate(&rates[GET], blocks, blocks_move(blocks, flashstore_kv_get, &all));
    blocks_prove(blocks, blocks->count);

    /* Half the blocks come back while the other half go out again, as new pages. */
    flashstore_kv_batch incoming = all;
    incoming.page_count = blocks->count / 2;
    flashstore_kv_batch outgoing = blocks_new_chain(blocks, blocks->count / 2, blocks->count / 2);
    double start = now_seconds();
    flashstore_kv_request *get = blocks_start(blocks, flashstore_kv_get, &incoming);
    blocks_move(blocks, flashstore_kv_put, &outgoing);
    blocks_finish(get, &incoming);
    add_rate(&rates[BOTH], blocks, now_seconds() - start);
    blocks_prove(blocks, blocks->count);
    on->poison(blocks->state);
    blocks_move(blocks, flashstore_kv_get, &outgoing);
    blocks_prove(blocks, outgoing.page_count);
    free(outgoing.pages);
    free(all.pages);
}

static void measure(bench *self, const variant *chosen)
{
    series rates[WAYS], plain[WAYS] = {{.name = "a plain copy out", .unit = "GB/s"},
                                       {.name = "a plain copy back", .unit = "GB/s"},
                                       {.name = "plain copies both ways", .unit = "GB/s"}};
    for (int way = PUT; way < WAYS; way++)
        rates[way] = (series){.name = chosen->rows[way], .unit = "GB/s"};
    span ring = bench_allocate_ring(self);
    kv_blocks *blocks = blocks_create(self, chosen->fragment_bytes, false);
    blocks_open(blocks);
    double resident_bytes = (double)process_resident_bytes();
    blocks_churn(blocks);
    for (unsigned run = 0; run < self->options.runs; run++) {
        measure_plain(blocks, ring, plain);
        measure_cache(blocks, rates);
    }
    double grown_bytes = (double)process_resident_bytes() - resident_bytes;
    /* A GPU's pool was resident from the start, being pinned. */
    if (!self->platform->is_gpu)
        grown_bytes -= (double)blocks->options.pool_bytes;

    for (int way = PUT; way < WAYS; way++)
        bench_report(self, (row){&rates[way],
                                 &plain[way],
                                 {RATIO_AT_LEAST, way == BOTH ? 0.85 : chosen->least_ratio, ON_GPU},
                                 blocks->state.size,
                                 NULL});
    const series index = {
        chosen->index_row, "%", 1, {100 * grown_bytes / (double)blocks->options.pool_bytes}};
    bench_report(self,
                 (row){&index, NULL, {AT_MOST, 0.5, ON_GPU}, blocks->options.pool_bytes, NULL});
    blocks_destroy(blocks);
    self->platform->release_ring(ring);
}

void measure_large_blocks(bench *self)
{
    measure(self,
            &(variant){LARGE_FRAGMENT_BYTES, {"put-4m", "get-4m", "both-4m"}, "index-4m", 0.92});
}

void measure_small_blocks(bench *self)
{
    measure(self,
            &(variant){SMALL_FRAGMENT_BYTES, {"put-1m", "get-1m", "both-1m"}, "index-1m", 0.88});
}
