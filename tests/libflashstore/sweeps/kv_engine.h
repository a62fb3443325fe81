/* A KV cache of a few pages, used without allocating, and with no assertion that a call succeeds.
 */
#ifndef TESTS_LIBFLASHSTORE_SWEEPS_KV_ENGINE_H
#define TESTS_LIBFLASHSTORE_SWEEPS_KV_ENGINE_H

#include "tests/libflashstore/sweeps/contents.h"

enum {
    KV_PAGES = 8,
    KV_PAGE_BYTES = 256,
    ALL_KV_PAGES = 0xff /* sets of pages have a bit for each */
};

/* Page p has block p. */
typedef struct kv_engine {
    const subject *memory;
    uint64_t blocks;
    flashstore_kv *cache;
    flashstore_kv_page pages[KV_PAGES];
} kv_engine;

/* With its tier in `store`. The caller sets the first two fields, and closes the cache. */
flashstore_status kv_engine_open(kv_engine *self, flashstore *store);

/* It lasts until the next. */
flashstore_kv_batch kv_engine_batch(kv_engine *self, unsigned pages);

flashstore_status kv_engine_put(kv_engine *self, unsigned pages);

/* Requires each block to have its page or, if that is not among those `done`, nothing foreign. */
flashstore_status kv_engine_get(kv_engine *self, unsigned pages, uint8_t *done);

#endif
