#include "gpu/batch_arrays.h"

#include <stdlib.h>

#include "support/array.h"
#include "support/secret.h"

/* Each array has a spare item, because calloc() may return NULL for an empty one. */
static size_t key_bytes(const lane_shape *shape)
{
    return (shape->keys + 1) * sizeof(secret_key);
}

flashstore_status batch_arrays_allocate(lane *self)
{
    const lane_shape *shape = &self->shape;
    lane_batch *work = &self->batch;
    work->fragments = calloc(shape->fragments + 1, sizeof(fragment));
    work->repeats = calloc(shape->fragments + 1, sizeof(uint32_t));
    work->pages = calloc(shape->pages + 1, sizeof(batch_page));
    work->keys = secret_allocate(key_bytes(shape));
    work->ids = calloc(shape->fragments + 1, sizeof(page_id));
    work->checksums =
        calloc(shape->slot_bytes / CHECKSUM_BLOCK_BYTES + MAX_BATCH_PARTS, sizeof(checksum));
    work->places = calloc(shape->pages + 1, sizeof(block_place));
    work->codings = calloc(lane_coded_pages(shape) + 1, sizeof(page_coding));
    work->encoded = calloc(lane_coded_pages(shape) + 1, sizeof(encoded_page));
    work->links = calloc(shape->pages + 1, sizeof(uint32_t));
    if (!work->fragments || !work->repeats || !work->pages || !work->keys || !work->ids ||
        !work->checksums || !work->places || !work->codings || !work->encoded || !work->links)
        return FAIL_NO_MEMORY();
    return FLASHSTORE_OK;
}

void batch_arrays_free(lane *self)
{
    free(self->batch.fragments);
    free(self->batch.repeats);
    free(self->batch.pages);
    secret_free(self->batch.keys, key_bytes(&self->shape));
    free(self->batch.ids);
    free(self->batch.checksums);
    free(self->batch.places);
    free(self->batch.codings);
    free(self->batch.encoded);
    free(self->batch.links);
}

uint64_t batch_arrays_bytes(const lane_shape *shape)
{
    return shape->fragments * (sizeof(fragment) + sizeof(uint32_t) + sizeof(page_id)) +
           shape->pages * (sizeof(batch_page) + sizeof(block_place) + sizeof(uint32_t)) +
           lane_coded_pages(shape) * (sizeof(page_coding) + sizeof(encoded_page)) +
           key_bytes(shape) + divide_up(shape->slot_bytes, CHECKSUM_BLOCK_BYTES) * sizeof(checksum);
}
