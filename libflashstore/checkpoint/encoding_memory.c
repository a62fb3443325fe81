#include "libflashstore/checkpoint/encoding_memory.h"

#include <stdlib.h>

#include "support/array.h"

enum {
    HOST_BATCH_BYTES = 16 << 20,
    GPU_BATCH_BYTES = 32 << 20,
    CACHE_CHUNK_BYTES = 32 << 20
};

static void release(encoding_area *area)
{
    device *holder = area->space->device;
    if (area->size > 0)
        holder->functions->release(holder, area->address, area->size);
    area->size = area->batch_bytes = 0;
}

/* A device that is nearly full gets smaller batches. */
static flashstore_status allocate(encoding_area *area, uint32_t batch_bytes, uint32_t page_bytes,
                                  bool has_bases)
{
    device *holder = area->space->device;
    for (;; batch_bytes = (uint32_t)round_up(batch_bytes / 2, page_bytes)) {
        uint64_t size = (uint64_t)batch_bytes * (has_bases ? 5 : 4);
        flashstore_status status = holder->functions->allocate(holder, size, &area->address);
        if (status == FLASHSTORE_OK) {
            area->size = size;
            area->batch_bytes = batch_bytes;
        }
        if (status != FLASHSTORE_NO_MEMORY || batch_bytes == page_bytes)
            return status;
    }
}

flashstore_status encoding_memory_area(encoding_memory *self, workspace *space, uint64_t pages,
                                       uint32_t page_bytes, encoding_area **found)
{
    encoding_area *area = self->areas;
    while (area && area->space != space)
        area = area->next;
    if (!area) {
        if (!(area = malloc(sizeof *area)))
            return FAIL_NO_MEMORY();
        uint32_t chunk_pages = (uint32_t)min_u64(pages, CACHE_CHUNK_BYTES / page_bytes);
        *area = (encoding_area){
            .next = self->areas,
            .space = space,
            .bases = {.space = space, .page_bytes = page_bytes, .chunk_pages = chunk_pages}};
        self->areas = area;
    }
    *found = area;
    uint64_t most_bytes = min_u64(space->gpu == NOT_ON_A_GPU ? HOST_BATCH_BYTES : GPU_BATCH_BYTES,
                                  space->shape.slot_bytes / 2);
    uint32_t batch_bytes = (uint32_t)min_u64(pages, most_bytes / page_bytes) * page_bytes;
    if (batch_bytes <= area->batch_bytes)
        return FLASHSTORE_OK;
    release(area);
    return allocate(area, batch_bytes, page_bytes, self->options.deltas);
}

void encoding_memory_free(encoding_memory *self)
{
    while (self->areas) {
        encoding_area *area = self->areas;
        self->areas = area->next;
        release(area);
        base_cache_free(&area->bases);
        free(area);
    }
}
