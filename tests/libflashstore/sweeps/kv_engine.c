#include "tests/libflashstore/sweeps/kv_engine.h"

#include "support/error.h"

enum {
    ALL_BYTES = KV_PAGES * KV_PAGE_BYTES,
    NEVER_MS = 3600 * 1000
};

flashstore_status kv_engine_open(kv_engine *self, flashstore *store)
{
    uint8_t *base = (uint8_t *)(uintptr_t)self->blocks;
    const uint32_t half = KV_PAGE_BYTES / 2;
    const flashstore_kv_fragment fragments[] = {{base, KV_PAGE_BYTES, half, 0},
                                                {base + half, KV_PAGE_BYTES, half, 1}};
    return flashstore_kv_open(
        &(flashstore_kv_options){.groups = &(flashstore_kv_group){fragments, 2, KV_PAGES, 1},
                                 .group_count = 1,
                                 .pool_bytes = 2 * (uint64_t)ALL_BYTES,
                                 .gpu_buffer_bytes = 32 << 20,
                                 .threads = 1,
                                 .event_capacity = KV_PAGES,
                                 .store = store,
                                 .tier_bytes = 1 << 20,
                                 .tier_delay_ms = NEVER_MS,
                                 .tier_refresh_ms = NEVER_MS},
        &self->cache);
}

flashstore_kv_batch kv_engine_batch(kv_engine *self, unsigned pages)
{
    static const flashstore_kv_namespace space = {.model = "sweeps"};
    size_t count = 0;
    for (unsigned page = 0; page < KV_PAGES; page++)
        if (pages >> page & 1)
            self->pages[count++] = (flashstore_kv_page){.hash = {1, (uint8_t)page}, .block = page};
    return (flashstore_kv_batch){.space = &space, .pages = self->pages, .page_count = count};
}

flashstore_status kv_engine_put(kv_engine *self, unsigned pages)
{
    uint8_t contents[ALL_BYTES];
    seeded_fill(contents, sizeof contents, 1);
    memory_write(self->memory, self->blocks, contents, sizeof contents);
    flashstore_kv_batch batch = kv_engine_batch(self, pages);
    flashstore_kv_request *request;
    TRY(flashstore_kv_put(self->cache, &batch, &request));
    flashstore_status status = flashstore_kv_request_wait(request, -1);
    flashstore_kv_request_close(request);
    return status;
}

flashstore_status kv_engine_get(kv_engine *self, unsigned pages, uint8_t *done)
{
    *done = 0;
    memory_guard(self->memory, self->blocks, ALL_BYTES);
    flashstore_kv_batch batch = kv_engine_batch(self, pages);
    flashstore_kv_request *request;
    TRY(flashstore_kv_get(self->cache, &batch, &request));
    flashstore_status status = flashstore_kv_request_wait(request, -1);
    flashstore_kv_outcome outcomes[KV_PAGES];
    require(flashstore_kv_request_poll(request, outcomes) == 0);
    flashstore_kv_request_close(request);

    for (size_t i = 0; i < batch.page_count; i++)
        *done |= (uint8_t)((outcomes[i] == FLASHSTORE_KV_DONE) << self->pages[i].block);
    require((status == FLASHSTORE_OK) == (*done == pages));
    uint8_t contents[ALL_BYTES];
    seeded_fill(contents, sizeof contents, 1);
    for (size_t page = 0, start = 0; page < KV_PAGES; page++, start += KV_PAGE_BYTES)
        memory_check(self->memory, self->blocks + start, contents + start, KV_PAGE_BYTES,
                     *done >> page & 1);
    return status;
}
