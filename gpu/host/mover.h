/* Moves bytes between fragments and a buffer. Neighbours in a stream go in one call. */
#ifndef GPU_HOST_MOVER_H
#define GPU_HOST_MOVER_H

#include "gpu/batch.h"
#include "support/error.h"

/* Set the first two, and leave the rest zero. */
typedef struct mover {
    const stream_access *streams;
    bool to_fragments;
    uint32_t stream; /* with the rest, the call that is put off in case it can grow */
    uint64_t offset;
    uint8_t *buffer;
    size_t size;
} mover;

/* Where a fragment that is in no stream lies. */
static inline uint8_t *fragment_memory(const fragment *piece)
{
    return (uint8_t *)(uintptr_t)piece->address;
}

/* The bytes have moved only once mover_finish() has succeeded. */
MUST_CHECK flashstore_status mover_add(mover *self, const fragment *piece, uint8_t *buffer);

MUST_CHECK flashstore_status mover_finish(mover *self);

#endif
