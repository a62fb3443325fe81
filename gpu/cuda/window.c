/* The range is cut into pieces, which take turns in the two halves of the window. At most one copy
 * is in flight, so waiting for the stream is waiting for that copy. A piece so costs two calls,
 * which matters because all threads' calls share the driver's lock.
 *
 * Small pieces stay in the processor's cache, but each copy leaves the link idle for about 8
 * microseconds. Which of the two costs more depends on the host and the storage. So a window
 * enlarges its pieces while it waits for the link, and shrinks them while it does not. */
#include "gpu/cuda/window.h"

#include <stdlib.h>

#include "gpu/cuda/cuda_device.h"
#include "gpu/cuda/cuda_lane.h"
#include "gpu/cuda/pinned_memory.h"
#include "support/array.h"
#include "support/clock.h"

enum {
    MIN_PIECE_BYTES = 1 << 20,
    MAX_PIECE_BYTES = 4 << 20,
    WINDOW_BYTES = 2 * MAX_PIECE_BYTES,
    /* Of a range's time, spent in waiting for copies. */
    GROWING_PERCENT = 12,
    SHRINKING_PERCENT = 4
};

#define NO_PIECE UINT32_MAX

struct window {
    const cuda_device *device;
    CUstream stream;
    uint8_t *memory;
    uint32_t piece_bytes;
    /* The rest is valid from cuda_window_begin() to cuda_window_end(). */
    driver_scope scope;
    bool uploads;
    CUdeviceptr start;
    uint32_t size;
    uint32_t current; /* the piece that the caller has */
    uint32_t queued;  /* the piece that was last copied */
    uint64_t begun_ns;
    uint64_t waited_ns; /* for copies that ran beside the caller's work */
};

flashstore_status cuda_window_create(device *owner, window **created)
{
    window *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->device = (const cuda_device *)owner;
    self->piece_bytes = MAX_PIECE_BYTES / 2;
    driver_scope scope;
    flashstore_status status = cuda_device_enter(self->device, &scope);
    if (status == FLASHSTORE_OK) {
        status = driver_check(cuda_driver.cuStreamCreate(&self->stream, CU_STREAM_NON_BLOCKING),
                              "create a CUDA stream");
        if (status == FLASHSTORE_OK)
            status = pinned_allocate(WINDOW_BYTES, self->device->numa_node, &self->memory);
        driver_leave(&scope);
    }
    if (status == FLASHSTORE_OK)
        *created = self;
    else
        cuda_window_destroy(self);
    return status;
}

void cuda_window_destroy(window *self)
{
    driver_scope scope;
    if (driver_enter(self->device->context, &scope) == CUDA_SUCCESS) {
        pinned_free(self->memory, WINDOW_BYTES);
        if (self->stream)
            cuda_driver.cuStreamDestroy(self->stream);
        driver_leave(&scope);
    }
    free(self);
}

flashstore_status cuda_window_begin(window *self, lane *owner, lane_task task, uint32_t offset,
                                    uint32_t size)
{
    uint64_t start;
    TRY(cuda_lane_expose(owner, task, offset, size, &start));
    self->uploads = task == LANE_OPEN;
    self->start = start;
    self->size = size;
    self->current = self->queued = NO_PIECE;
    self->begun_ns = clock_now_ns();
    self->waited_ns = 0;
    return cuda_device_enter(self->device, &self->scope);
}

static uint8_t *half_of(const window *self, uint32_t piece)
{
    return self->memory + (size_t)(piece % 2) * self->piece_bytes;
}

static flashstore_status wait_for_copy(const window *self)
{
    if (self->queued == NO_PIECE)
        return FLASHSTORE_OK;
    return driver_check(cuda_driver.cuStreamSynchronize(self->stream), "finish a copy");
}

/* Waits for the last copy, and starts that of this piece, if the range has it. */
static flashstore_status copy_next(window *self, uint32_t piece)
{
    uint64_t start_ns = clock_now_ns();
    TRY(wait_for_copy(self));
    if (self->current != NO_PIECE)
        self->waited_ns += clock_now_ns() - start_ns;
    uint64_t offset = (uint64_t)piece * self->piece_bytes;
    self->queued = offset < self->size ? piece : NO_PIECE;
    if (self->queued == NO_PIECE)
        return FLASHSTORE_OK;
    size_t size = min_u64(self->piece_bytes, self->size - offset);
    uint8_t *half = half_of(self, piece);
    return self->uploads ? driver_check(cuda_driver.cuMemcpyHtoDAsync(self->start + offset, half,
                                                                      size, self->stream),
                                        "copy to the GPU")
                         : driver_check(cuda_driver.cuMemcpyDtoHAsync(half, self->start + offset,
                                                                      size, self->stream),
                                        "copy from the GPU");
}

static flashstore_status turn_to(window *self, uint32_t piece)
{
    if (self->uploads)
        return copy_next(self, self->current);
    if (self->queued != piece)
        TRY(copy_next(self, piece));
    return copy_next(self, piece + 1);
}

flashstore_status cuda_window_move(window *self, uint32_t position, uint32_t *size, uint8_t **bytes)
{
    uint32_t piece = position / self->piece_bytes;
    if ((uint64_t)position + *size > self->size)
        return FAIL(FLASHSTORE_INVALID, "the window does not reach byte %u", position);
    if (piece != self->current)
        TRY(turn_to(self, piece));
    self->current = piece;
    *size = (uint32_t)min_u64(*size, self->piece_bytes - position % self->piece_bytes);
    *bytes = half_of(self, piece) + position % self->piece_bytes;
    return FLASHSTORE_OK;
}

static void choose_piece_size(window *self)
{
    uint64_t percent = 100 * self->waited_ns / (clock_now_ns() - self->begun_ns + 1);
    if (self->size < 2 * self->piece_bytes)
        return;
    if (percent >= GROWING_PERCENT && self->piece_bytes < MAX_PIECE_BYTES)
        self->piece_bytes *= 2;
    else if (percent < SHRINKING_PERCENT && self->piece_bytes > MIN_PIECE_BYTES)
        self->piece_bytes /= 2;
}

/* It waits after a failure too: a copy that ran on could overwrite the lane's next batch, or bring
 * its plaintext to the host. */
flashstore_status cuda_window_end(window *self)
{
    kept_error failure = {0};
    if (self->uploads)
        error_keep(&failure, copy_next(self, self->current));
    error_keep(&failure, wait_for_copy(self));
    driver_leave(&self->scope);
    choose_piece_size(self);
    return error_raise(&failure);
}
