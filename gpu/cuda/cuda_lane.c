#include "gpu/cuda/cuda_lane.h"

#include <stdlib.h>
#include <time.h>

#include "gpu/batch_arrays.h"
#include "gpu/batch_check.h"
#include "gpu/cuda/pinned_memory.h"
#include "gpu/cuda/sequence.h"
#include "support/array.h"

enum {
    GPU_ALIGNMENT = 512,
    ALLOCATION_GRANULE = 2 << 20,
    SHORT_BATCH_BYTES = 8 << 20,
    WATCH_NANOSECONDS = 3 * 1000 * 1000
};

typedef struct cuda_lane {
    lane base;
    CUstream stream;
    CUevent done;
    CUdeviceptr memory; /* the buffer, the control memory and the subtrees */
    control packed;
    lane_task task;
    bool running;
    uint64_t watch_until;
} cuda_lane;

static const cuda_device *device_of(const cuda_lane *self)
{
    return (const cuda_device *)self->base.device;
}

static flashstore_status enter(const cuda_lane *self, driver_visit *visit)
{
    return cuda_device_enter(device_of(self), visit);
}

static size_t memory_bytes(const lane_shape *shape)
{
    return round_up(shape->slot_bytes, GPU_ALIGNMENT) + control_largest_layout(shape).end +
           control_subtree_room(shape) * sizeof(blake3_subtree);
}

static size_t pinned_bytes(const lane_shape *shape)
{
    control_layout layout = control_largest_layout(shape);
    return layout.end - layout.id_key;
}

uint64_t cuda_lane_bytes(const device *owner, const lane_shape *shape)
{
    (void)owner;
    return round_up(memory_bytes(shape), ALLOCATION_GRANULE);
}

static CUresult clear_memory(const cuda_lane *self)
{
    return cuda_driver.cuMemsetD8Async(self->memory, 0, memory_bytes(&self->base.shape),
                                       self->stream);
}

static flashstore_status acquire(cuda_lane *self)
{
    const lane_shape *shape = &self->base.shape;
    TRY(driver_check(cuda_driver.cuStreamCreate(&self->stream, CU_STREAM_NON_BLOCKING),
                     "create a CUDA stream"));
    TRY(driver_check(
        cuda_driver.cuEventCreate(&self->done, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING),
        "create a CUDA event"));
    TRY(driver_check(cuda_driver.cuMemAlloc(&self->memory, memory_bytes(shape)),
                     "allocate a buffer on the GPU"));
    control *packed = &self->packed;
    packed->buffer = (uint8_t *)(uintptr_t)self->memory;
    packed->gpu = packed->buffer + round_up(shape->slot_bytes, GPU_ALIGNMENT);
    packed->subtrees = (blake3_subtree *)(packed->gpu + control_largest_layout(shape).end);
    packed->subtree_room = control_subtree_room(shape);
    TRY(pinned_allocate(pinned_bytes(shape), &packed->host));
    /* Transfers take in the padding between arrays, which must not be an earlier owner's data. */
    TRY(driver_check(clear_memory(self), "clear a buffer on the GPU"));
    /* A background batch would not wait for it. */
    return driver_check(cuda_driver.cuStreamSynchronize(self->stream), "clear a buffer on the GPU");
}

flashstore_status cuda_lane_create(device *owner, const lane_shape *shape, lane **created)
{
    TRY(lane_shape_check(shape));
    cuda_lane *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->base = (lane){.device = owner, .shape = *shape};

    driver_visit visit;
    flashstore_status status = batch_arrays_allocate(&self->base);
    if (status == FLASHSTORE_OK)
        status = enter(self, &visit);
    if (status == FLASHSTORE_OK) {
        status = acquire(self);
        driver_leave(&visit);
    }
    if (status == FLASHSTORE_OK)
        *created = &self->base;
    else
        cuda_lane_destroy(&self->base);
    return status;
}

/* Lets whatever is queued end, and leaves no key or plaintext, as far as the GPU still obeys. */
static void stop_and_wipe(cuda_lane *self)
{
    if (self->memory) {
        cuda_driver.cuStreamSynchronize(device_of(self)->streams[STREAM_BACKGROUND]);
        clear_memory(self);
        cuda_driver.cuStreamSynchronize(self->stream);
    }
}

void cuda_lane_destroy(lane *base)
{
    cuda_lane *self = (cuda_lane *)base;
    driver_visit visit;
    if (driver_enter(device_of(self)->context, &visit) == CUDA_SUCCESS) {
        stop_and_wipe(self);
        if (self->running)
            control_wipe_keys(&self->packed);
        pinned_free(self->packed.host, pinned_bytes(&base->shape));
        if (self->memory)
            cuda_driver.cuMemFree(self->memory);
        if (self->done)
            cuda_driver.cuEventDestroy(self->done);
        if (self->stream)
            cuda_driver.cuStreamDestroy(self->stream);
        driver_leave(&visit);
    }
    batch_arrays_free(base);
    free(self);
}

static uint64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Waking a thread takes a good part of a short batch's time, and a pause is made of scans and
 * stages. So the end of those is first watched for. */
static bool is_urgent(const batch *work, lane_task task)
{
    return work->background_multiprocessors == 0 &&
           (!task_has_pages(task) || work->slot_bytes <= SHORT_BATCH_BYTES);
}

flashstore_status cuda_lane_start(lane *base, lane_task task)
{
    cuda_lane *self = (cuda_lane *)base;
    TRY(batch_check(base, task, false));
    driver_visit visit;
    TRY(enter(self, &visit));

    control_pack(&self->packed, &base->batch, task, device_of(self)->id_key);
    bool in_background = base->batch.background_multiprocessors > 0 && task != LANE_OPEN;
    sequence steps = {.kernels = &device_of(self)->kernels,
                      .stream = in_background ? device_of(self)->streams[STREAM_BACKGROUND]
                                              : self->stream,
                      .own_stream = self->stream,
                      .done = self->done,
                      .packed = &self->packed,
                      .work = &base->batch};
    flashstore_status status = sequence_queue(&steps, task);
    if (status != FLASHSTORE_OK) {
        stop_and_wipe(self);
        control_wipe_keys(&self->packed);
    }
    driver_leave(&visit);

    self->task = task;
    self->running = status == FLASHSTORE_OK;
    self->watch_until = is_urgent(&base->batch, task) ? nanoseconds() + WATCH_NANOSECONDS : 0;
    return status;
}

bool cuda_lane_finished(lane *base)
{
    cuda_lane *self = (cuda_lane *)base;
    driver_visit visit;
    if (!self->running || driver_enter(device_of(self)->context, &visit) != CUDA_SUCCESS)
        return true;
    bool finished = cuda_driver.cuEventQuery(self->done) != CUDA_ERROR_NOT_READY;
    driver_leave(&visit);
    return finished;
}

static CUresult await_batch(const cuda_lane *self)
{
    while (nanoseconds() < self->watch_until) {
        CUresult result = cuda_driver.cuEventQuery(self->done);
        if (result != CUDA_ERROR_NOT_READY)
            return result;
    }
    return cuda_driver.cuEventSynchronize(self->done);
}

flashstore_status cuda_lane_wait(lane *base)
{
    cuda_lane *self = (cuda_lane *)base;
    if (!self->running)
        return FLASHSTORE_OK;
    self->running = false;

    driver_visit visit;
    flashstore_status status = enter(self, &visit);
    if (status == FLASHSTORE_OK) {
        status = driver_check(await_batch(self), "finish a batch on the GPU");
        driver_leave(&visit);
    }
    control_wipe_keys(&self->packed);
    if (status == FLASHSTORE_OK)
        control_unpack(&self->packed, &base->batch, self->task);
    return status;
}
