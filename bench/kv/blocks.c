#include "kv/blocks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "platform/pattern.h"

#define FILL_SEED 1

static const flashstore_kv_namespace qwen = {.model = "Qwen3-32B", .dtype = "bfloat16"};

static uint64_t random_below(kv_blocks *self, uint64_t bound)
{
    return pattern_word(FILL_SEED, self->seed++) % bound;
}

static void shuffle(kv_blocks *self, uint32_t *numbers, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        uint64_t other = random_below(self, i + 1);
        numbers[i] = numbers[other];
        numbers[other] = i;
    }
}

static uint32_t doubling_band(uint32_t layer)
{
    uint32_t band = 0;
    while (band + 1 < DOUBLING_BANDS && layer + 1 >= 2U << band)
        band++;
    return band;
}

kv_blocks *blocks_create(bench *self, uint64_t fragment_bytes, bool in_bands)
{
    kv_blocks *made = must_allocate(1, sizeof *made);
    made->bench = self;
    made->block_bytes = (uint64_t)KV_FRAGMENTS * fragment_bytes;
    made->count = (uint32_t)(self->options.size_bytes / 4 / made->block_bytes * 2);
    made->state = self->platform->allocate(made->count * made->block_bytes);
    self->platform->fill(made->state, FILL_SEED);
    made->order = must_allocate(made->count, sizeof *made->order);
    shuffle(made, made->order, made->count);
    for (uint32_t i = 0; i < KV_FRAGMENTS; i++)
        made->fragments[i] =
            (flashstore_kv_fragment){.base = made->state.base + i * fragment_bytes * made->count,
                                     .bytes = (uint32_t)fragment_bytes,
                                     .band = in_bands ? doubling_band(i / 2) : 0};
    made->group = (flashstore_kv_group){made->fragments, KV_FRAGMENTS, made->count, 1};
    made->options = (flashstore_kv_options){.struct_size = sizeof made->options,
                                            .groups = &made->group,
                                            .group_count = 1,
                                            .pool_bytes = 2 * made->state.size};
    return made;
}

void blocks_destroy(kv_blocks *self)
{
    flashstore_kv_close(self->cache);
    self->bench->platform->release(self->state);
    free(self->order);
    free(self);
}

flashstore_kv_stats blocks_stats(const kv_blocks *self)
{
    flashstore_kv_stats stats = {.struct_size = sizeof stats};
    MUST(flashstore_kv_stat(self->cache, &stats));
    return stats;
}

void blocks_open(kv_blocks *self)
{
    double start = now_seconds();
    MUST(flashstore_kv_open(&self->options, &self->cache));
    double opened = now_seconds();
    while (blocks_stats(self).pool_ready_slots < blocks_stats(self).pool_slots) {
        if (now_seconds() - opened > 600)
            fatal("the pool has stopped growing; try a smaller --size");
        usleep(1000);
    }
    fprintf(stderr, "  opened in %.0f ms, and grown in %.0f ms\n", (opened - start) * 1e3,
            (now_seconds() - opened) * 1e3);
}

flashstore_kv_batch blocks_new_chain(kv_blocks *self, uint32_t first, uint32_t count)
{
    flashstore_kv_page *pages = must_allocate(count, sizeof *pages);
    for (uint32_t i = 0; i < count; i++) {
        if (i > 0)
            memcpy(pages[i].parent, &self->last_hash, sizeof self->last_hash);
        self->last_hash++;
        memcpy(pages[i].hash, &self->last_hash, sizeof self->last_hash);
        pages[i].block = self->order[(first + i) % self->count];
    }
    return (flashstore_kv_batch){.struct_size = sizeof(flashstore_kv_batch),
                                 .space = &qwen,
                                 .pages = pages,
                                 .page_count = count,
                                 .stream = self->bench->platform->stream()};
}

void blocks_churn(kv_blocks *self)
{
    uint32_t slots = (uint32_t)blocks_stats(self).pool_slots;
    flashstore_kv_batch all = blocks_new_chain(self, 0, slots), one = all;
    for (uint32_t i = 0; i < slots; i++)
        memset(all.pages[i].parent, 0, sizeof all.pages[i].parent);
    blocks_move(self, flashstore_kv_put, &all);
    uint32_t *uses = must_allocate(slots, sizeof *uses);
    shuffle(self, uses, slots);
    one.page_count = 1;
    for (uint32_t i = 0; i < slots; i++) {
        one.pages = &all.pages[uses[i]];
        MUST(flashstore_kv_lookup(self->cache, &one, FLASHSTORE_KV_EACH, &(size_t){0}, NULL));
    }
    free(uses);
    free(all.pages);
}

flashstore_kv_request *blocks_start(const kv_blocks *self, kv_call *call,
                                    const flashstore_kv_batch *batch)
{
    flashstore_kv_request *request;
    MUST(call(self->cache, batch, &request));
    return request;
}

void blocks_finish(flashstore_kv_request *request, const flashstore_kv_batch *batch)
{
    MUST(flashstore_kv_request_wait(request, -1));
    flashstore_kv_outcome *outcomes = must_allocate(batch->page_count, sizeof *outcomes);
    flashstore_kv_request_poll(request, outcomes);
    for (size_t i = 0; i < batch->page_count; i++)
        if (outcomes[i] != FLASHSTORE_KV_DONE)
            fatal("page %zu of a batch was not moved", i);
    flashstore_kv_request_close(request);
    free(outcomes);
}

double blocks_move(const kv_blocks *self, kv_call *call, const flashstore_kv_batch *batch)
{
    double start = now_seconds();
    blocks_finish(blocks_start(self, call, batch), batch);
    return now_seconds() - start;
}

void blocks_prove(const kv_blocks *self, size_t right_count)
{
    const platform *on = self->bench->platform;
    uint64_t wrong = on->count_wrong(self->state, FILL_SEED);
    uint64_t expected = (self->count - right_count) * self->block_bytes / 8;
    if (wrong != expected)
        fatal("after a get %" PRIu64 " words differ, and not %" PRIu64, wrong, expected);
    if (wrong > 0)
        on->fill(self->state, FILL_SEED);
}
