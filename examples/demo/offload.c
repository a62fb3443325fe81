/* The demo's KV steps. The stand-in cache is taken as 16 layers of 64 blocks. */
#include <stdio.h>

#include <flashstore/flashstore.h>

#include "demo.h"
#include "memory.h"
#include "mischief.h"

enum {
    FRAGMENTS = 32,
    BLOCKS = 64
};

static const flashstore_kv_namespace space = {.model = "demo"};

static flashstore_kv *open_cache(const tensor *blocks)
{
    flashstore_kv_fragment fragments[FRAGMENTS];
    for (size_t i = 0; i < FRAGMENTS; i++)
        fragments[i] =
            (flashstore_kv_fragment){.base = blocks->loaded + i * (blocks->size / FRAGMENTS),
                                     .bytes = (uint32_t)(blocks->size / FRAGMENTS / BLOCKS)};
    flashstore_kv_options options = {.groups =
                                         &(flashstore_kv_group){fragments, FRAGMENTS, BLOCKS, 1},
                                     .group_count = 1,
                                     .pool_bytes = 2 * blocks->size,
                                     .tier_bytes = 16 * blocks->size};
    flashstore_kv *cache;
    check(flashstore_open(KV_STORE_FOLDER, &(flashstore_options){.authority = "authority"},
                          &options.store));
    check(flashstore_kv_open(&options, &cache));
    flashstore_close(options.store);
    return cache;
}

static flashstore_kv_batch conversation(void)
{
    static flashstore_kv_page pages[BLOCKS];
    for (uint32_t i = 0; i < BLOCKS; i++)
        pages[i] =
            (flashstore_kv_page){.hash = {(uint8_t)(i + 1)}, .parent = {(uint8_t)i}, .block = i};
    return (flashstore_kv_batch){.space = &space, .pages = pages, .page_count = BLOCKS};
}

void offload_kv(model *weights)
{
    (void)weights;
    printf("9. Offload %d KV blocks, encrypted, to host memory and through to storage.\n", BLOCKS);
    model blocks = model_generate_cache();
    model_load(&blocks);
    flashstore_kv *cache = open_cache(blocks.tensors);
    flashstore_kv_batch all = conversation();
    flashstore_kv_stats stats = {0};
    check(flashstore_kv_put(cache, &all, NULL));
    check(flashstore_kv_flush(cache, -1));
    check(flashstore_kv_stat(cache, &stats));
    printf("   %.2f MB were sealed in %.1f ms.\n", (double)stats.put_bytes / 1e6,
           (double)stats.put_latency.total_ns / 1e6);
    flashstore_kv_close(cache);
    model_close(&blocks);
}

/* Stands in for the engine, which computes a block again. */
static void recompute(const tensor *blocks, size_t block)
{
    size_t bytes = blocks->size / FRAGMENTS / BLOCKS;
    for (size_t offset = block * bytes; offset < blocks->size; offset += BLOCKS * bytes)
        memory_copy(blocks->loaded + offset, blocks->expected + offset, bytes);
}

void reload_kv(model *weights)
{
    (void)weights;
    printf("10. Flip one bit in that storage, and load the blocks in a new process.\n");
    mischief_flip_kv_bit();
    model blocks = model_generate_cache();
    flashstore_kv *cache = open_cache(blocks.tensors);
    flashstore_kv_batch all = conversation();
    flashstore_kv_request *request;
    check(flashstore_kv_get(cache, &all, &request));
    if (flashstore_kv_request_wait(request, -1) != FLASHSTORE_DAMAGED)
        stop("the tampered block was not refused as damaged");
    printf("   Refused: %s\n", flashstore_error_message());

    flashstore_kv_outcome outcomes[BLOCKS];
    flashstore_kv_request_poll(request, outcomes);
    unsigned failed = 0;
    for (size_t block = 0; block < BLOCKS; block++) {
        if (outcomes[block] != FLASHSTORE_KV_DONE) {
            recompute(blocks.tensors, block);
            failed++;
        }
    }
    if (failed != 1)
        stop("%u blocks failed, and not one", failed);
    model_compare(&blocks);
    printf("   The other %u came back, and every byte is the same.\n", BLOCKS - failed);
    flashstore_kv_request_close(request);
    flashstore_kv_close(cache);
    model_close(&blocks);
}
