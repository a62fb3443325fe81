#include "libflashstore/checkpoint/encoding_memory.h"

#include <stdlib.h>

#include "support/array.h"

enum {
    CACHE_CHUNK_BYTES = 32 << 20 /* with its spare page, so that it is whole huge pages */
};

flashstore_status encoding_memory_cache(encoding_memory *self, workspace *space, uint64_t pages,
                                        uint32_t page_bytes, base_cache **cache)
{
    for (*cache = self->caches; *cache; *cache = (*cache)->next)
        if ((*cache)->space == space)
            return FLASHSTORE_OK;
    if (!(*cache = malloc(sizeof **cache)))
        return FAIL_NO_MEMORY();
    **cache =
        (base_cache){.next = self->caches,
                     .space = space,
                     .page_bytes = page_bytes,
                     .chunk_pages = (uint32_t)min_u64(pages, CACHE_CHUNK_BYTES / page_bytes - 1),
                     .grows_on_gpu = self->options.bases_on_gpu && space->gpu != NOT_ON_A_GPU};
    self->caches = *cache;
    return FLASHSTORE_OK;
}

void encoding_memory_free(encoding_memory *self)
{
    while (self->caches) {
        base_cache *cache = self->caches;
        self->caches = cache->next;
        base_cache_free(cache);
        free(cache);
    }
}
