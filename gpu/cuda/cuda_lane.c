#include "gpu/cuda/cuda_lane.h"

#include <stdlib.h>

#include "gpu/batch_arrays.h"
#include "gpu/batch_check.h"
#include "gpu/cuda/cuda_device.h"
#include "gpu/cuda/pinned_memory.h"
#include "gpu/cuda/sequence.h"
#include "gpu/cuda/streams.h"
#include "support/array.h"
#include "support/clock.h"
#include "support/secret.h"

enum {
    GPU_ALIGNMENT = 512,
    ALLOCATION_GRANULE = 2 << 20,
    SHORT_BATCH_BYTES = 8 << 20,
    SHORT_BLOCKS_BYTES = MAX_BATCH_PARTS * CHECKSUM_BLOCK_BYTES,
    SPIN_NANOSECONDS = 3 * 1000 * 1000
};

typedef struct cuda_lane {
    lane base;
    struct cuda_lane *leader; /* maybe itself; it owns the stream and the GPU's memory */
    CUstream stream;
    CUdeviceptr memory; /* the buffer, the control memory and the warps' results */
    CUevent blocking_event;
    CUevent spinning_event;
    CUevent done; /* one of those two */
    control packed;
    /* Only a leader uses the next four, for batches of blocks. */
    copy_list copies;
    secret_key *prepared_keys;
    uint32_t prepared_key_count;
    size_t kept_key_bytes; /* at the start of the control memory, where blocks have left keys */
    lane_task task;
    bool running;
    uint32_t sealed_bytes; /* of the buffer, if the last batch was a seal that succeeded */
    uint64_t spin_until_ns;
} cuda_lane;

static const cuda_device *device_of(const cuda_lane *self)
{
    return (const cuda_device *)self->base.device;
}

static flashstore_status enter(const cuda_lane *self, driver_scope *scope)
{
    return cuda_device_enter(device_of(self), scope);
}

static size_t memory_bytes(const lane_shape *shape)
{
    return round_up(shape->slot_bytes, GPU_ALIGNMENT) + control_largest_layout(shape).end +
           control_warp_capacity(shape) * sizeof(warp_result);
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

static size_t key_bytes(const lane_shape *shape)
{
    return (shape->keys + 1) * sizeof(secret_key);
}

static flashstore_status create_shared_resources(cuda_lane *self)
{
    const lane_shape *shape = &self->base.shape;
    TRY(copy_list_allocate(&self->copies, shape->pages + 1));
    if (!(self->prepared_keys = secret_allocate(key_bytes(shape))))
        return FAIL_NO_MEMORY();
    TRY(driver_check(cuda_driver.cuStreamCreate(&self->stream, CU_STREAM_NON_BLOCKING),
                     "create a CUDA stream"));
    TRY(driver_check(cuda_driver.cuMemAlloc(&self->memory, memory_bytes(shape)),
                     "allocate a buffer on the GPU"));
    /* Transfers include the padding between arrays, which must not hold an earlier owner's data. */
    TRY(driver_check(clear_memory(self), "clear a buffer on the GPU"));
    /* A background batch runs on another stream, and would not wait for the clearing. */
    return driver_check(cuda_driver.cuStreamSynchronize(self->stream), "clear a buffer on the GPU");
}

static flashstore_status create_event(CUevent *event, unsigned flags)
{
    return driver_check(cuda_driver.cuEventCreate(event, flags | CU_EVENT_DISABLE_TIMING),
                        "create a CUDA event");
}

static flashstore_status create_resources(cuda_lane *self)
{
    const lane_shape *shape = &self->base.shape;
    if (self->leader == self)
        TRY(create_shared_resources(self));
    self->base.stream = self->stream = self->leader->stream;
    self->memory = self->leader->memory;
    TRY(create_event(&self->blocking_event, CU_EVENT_BLOCKING_SYNC));
    TRY(create_event(&self->spinning_event, 0));
    control *packed = &self->packed;
    packed->buffer = (uint8_t *)(uintptr_t)self->memory;
    packed->gpu = packed->buffer + round_up(shape->slot_bytes, GPU_ALIGNMENT);
    packed->warp_results = (warp_result *)(packed->gpu + control_largest_layout(shape).end);
    packed->warp_capacity = control_warp_capacity(shape);
    packed->print_key = device_of(self)->print_key;
    TRY(pinned_allocate(pinned_bytes(shape), device_of(self)->numa_node, &packed->host));
    packed->host_mapped = pinned_address_on_gpu(packed->host);
    return FLASHSTORE_OK;
}

static flashstore_status create(device *owner, const lane_shape *shape, cuda_lane *leader,
                                lane **created)
{
    cuda_lane *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->base = (lane){.device = owner, .shape = *shape};
    self->leader = leader ? leader : self;

    driver_scope scope;
    flashstore_status status = batch_arrays_allocate(&self->base);
    if (status == FLASHSTORE_OK)
        status = enter(self, &scope);
    if (status == FLASHSTORE_OK) {
        status = create_resources(self);
        driver_leave(&scope);
    }
    if (status == FLASHSTORE_OK)
        *created = &self->base;
    else
        cuda_lane_destroy(&self->base);
    return status;
}

flashstore_status cuda_lane_create(device *owner, const lane_shape *shape, lane **created)
{
    TRY(lane_shape_check(shape));
    return create(owner, shape, NULL, created);
}

flashstore_status cuda_lane_create_sharing(lane *leader, lane **created)
{
    return create(leader->device, &leader->shape, (cuda_lane *)leader, created);
}

/* Waits for the queued work, and then wipes keys and plaintext. Errors are ignored, since the GPU
 * may have failed. */
static void stop_and_wipe(cuda_lane *self)
{
    self->leader->prepared_key_count = 0;
    if (self->memory) {
        cuda_driver.cuStreamSynchronize(device_of(self)->streams[STREAM_BACKGROUND]);
        clear_memory(self);
        cuda_driver.cuStreamSynchronize(self->stream);
    }
}

static void release(cuda_lane *self)
{
    bool is_leader = self->leader == self;
    if (is_leader || self->running)
        stop_and_wipe(self);
    if (self->running)
        control_wipe_keys(&self->packed);
    pinned_free(self->packed.host, pinned_bytes(&self->base.shape));
    pinned_free(self->packed.short_blocks, SHORT_BLOCKS_BYTES);
    if (self->blocking_event)
        cuda_driver.cuEventDestroy(self->blocking_event);
    if (self->spinning_event)
        cuda_driver.cuEventDestroy(self->spinning_event);
    if (is_leader && self->memory)
        cuda_driver.cuMemFree(self->memory);
    if (is_leader && self->stream)
        cuda_driver.cuStreamDestroy(self->stream);
}

void cuda_lane_destroy(lane *base)
{
    cuda_lane *self = (cuda_lane *)base;
    driver_scope scope;
    if (driver_enter(device_of(self)->context, &scope) == CUDA_SUCCESS) {
        release(self);
        driver_leave(&scope);
    }
    copy_list_free(&self->copies);
    secret_free(self->prepared_keys, key_bytes(&base->shape));
    batch_arrays_free(base);
    free(self);
}

/* Waking a thread takes a large part of a short batch's time, and a pause consists of scans and
 * stages. So lane_wait() first spins for those, and only then sleeps. */
static bool is_worth_spinning(const lane_batch *work, lane_task task)
{
    return work->background_multiprocessors == 0 && !task_is_for_blocks(task) &&
           (!task_has_pages(task) || task == LANE_ENCODE || work->slot_bytes <= SHORT_BATCH_BYTES);
}

static sequence sequence_on(cuda_lane *self, CUstream stream)
{
    return (sequence){.kernels = &device_of(self)->kernels,
                      .stream = stream,
                      .own_stream = self->stream,
                      .done = self->done,
                      .packed = &self->packed,
                      .work = &self->base.batch};
}

static flashstore_status queue_pages(cuda_lane *self, lane_task task)
{
    const lane_batch *work = &self->base.batch;
    self->leader->prepared_key_count = 0;
    self->done = self->blocking_event;
    if (task == LANE_SEAL && work->uses_windows && !self->packed.short_blocks)
        TRY(pinned_allocate(SHORT_BLOCKS_BYTES, device_of(self)->numa_node,
                            &self->packed.short_blocks));
    control_pack(&self->packed, work, task, device_of(self)->id_key);
    bool in_background = work->background_multiprocessors > 0 && !task_opens_slot(task);
    sequence steps = sequence_on(self, in_background ? device_of(self)->streams[STREAM_BACKGROUND]
                                                     : self->stream);
    /* This batch's results may lie there, and the gaps between them come to the host too. */
    if (self->leader->kept_key_bytes > 0)
        TRY(driver_check(cuda_driver.cuMemsetD8Async((CUdeviceptr)self->packed.gpu, 0,
                                                     self->leader->kept_key_bytes, steps.stream),
                         "wipe keys on the GPU"));
    self->leader->kept_key_bytes = 0;
    return sequence_queue(&steps, task);
}

static flashstore_status queue_blocks(cuda_lane *self, lane_task task)
{
    const lane_batch *work = &self->base.batch;
    cuda_lane *leader = self->leader;
    size_t bytes = work->key_count * sizeof(secret_key);
    bool new_keys = work->key_count != leader->prepared_key_count ||
                    !secret_equal(work->keys, leader->prepared_keys, bytes);
    memcpy(leader->prepared_keys, work->keys, bytes);
    leader->prepared_key_count = work->key_count;
    self->done = work->spin_to_wait ? self->spinning_event : self->blocking_event;
    control_pack_blocks(&self->packed, work, task == LANE_SEAL_BLOCKS, new_keys);
    leader->kept_key_bytes = max_u64(leader->kept_key_bytes, self->packed.layout.inputs);
    sequence steps = sequence_on(self, self->stream);
    CUevent after =
        work->after_lane ? ((const cuda_lane *)work->after_lane)->done : (CUevent)work->after_event;
    return sequence_queue_blocks(&steps, &leader->copies, new_keys, after);
}

flashstore_status cuda_lane_start(lane *base, lane_task task)
{
    cuda_lane *self = (cuda_lane *)base;
    self->sealed_bytes = 0;
    TRY(batch_check(base, task, false));
    driver_scope scope;
    TRY(enter(self, &scope));
    flashstore_status status =
        task_is_for_blocks(task) ? queue_blocks(self, task) : queue_pages(self, task);
    if (status != FLASHSTORE_OK) {
        stop_and_wipe(self);
        control_wipe_keys(&self->packed);
    }
    driver_leave(&scope);

    self->task = task;
    self->running = status == FLASHSTORE_OK;
    self->spin_until_ns =
        is_worth_spinning(&base->batch, task) ? clock_now_ns() + SPIN_NANOSECONDS : 0;
    return status;
}

bool cuda_lane_finished(lane *base)
{
    cuda_lane *self = (cuda_lane *)base;
    driver_scope scope;
    if (!self->running || driver_enter(device_of(self)->context, &scope) != CUDA_SUCCESS)
        return true;
    bool finished = cuda_driver.cuEventQuery(self->done) != CUDA_ERROR_NOT_READY;
    driver_leave(&scope);
    return finished;
}

static CUresult await_batch(const cuda_lane *self)
{
    while (clock_now_ns() < self->spin_until_ns) {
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

    driver_scope scope;
    flashstore_status status = enter(self, &scope);
    if (status == FLASHSTORE_OK) {
        status = driver_check(await_batch(self), "finish a batch on the GPU");
        driver_leave(&scope);
    }
    control_wipe_keys(&self->packed);
    TRY(status);
    control_unpack(&self->packed, &base->batch, self->task);
    if (self->task == LANE_SEAL)
        self->sealed_bytes = base->batch.slot_bytes;
    return FLASHSTORE_OK;
}

flashstore_status cuda_lane_expose(const lane *base, lane_task task, uint32_t offset, uint32_t size,
                                   uint64_t *address)
{
    const cuda_lane *self = (const cuda_lane *)base;
    if (self->running ||
        (uint64_t)offset + size > (task == LANE_OPEN ? base->shape.slot_bytes : self->sealed_bytes))
        return FAIL(FLASHSTORE_INVALID, "the lane has no ciphertext at offset %u", offset);
    *address = self->memory + offset;
    return FLASHSTORE_OK;
}

flashstore_status cuda_make_stream_wait(const lane *base, void *stream)
{
    const cuda_lane *self = (const cuda_lane *)base;
    return cuda_stream_wait_event(device_of(self), stream, self->done);
}
