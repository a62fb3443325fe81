#include "gpu/cuda/cuda_device.h"

#include <stdlib.h>

#include "gpu/cuda/confidential.h"
#include "gpu/cuda/cuda_lane.h"
#include "gpu/cuda/describe.h"
#include "gpu/cuda/device_state.h"
#include "gpu/cuda/pinned_memory.h"
#include "gpu/cuda/streams.h"
#include "support/secret.h"

enum {
    OLDEST_COMPUTE_CAPABILITY = 80
};

static flashstore_status enter(const device *base, driver_visit *visit)
{
    return cuda_device_enter((const cuda_device *)base, visit);
}

static void dedicate_thread(device *base, bool dedicated)
{
    driver_reside(dedicated ? ((cuda_device *)base)->context : NULL);
}

static flashstore_status slot_allocate(device *base, size_t size, uint8_t **slot)
{
    driver_visit visit;
    TRY(enter(base, &visit));
    flashstore_status status = pinned_allocate(size, ((cuda_device *)base)->numa_node, slot);
    driver_leave(&visit);
    return status;
}

static void slot_free(device *base, uint8_t *slot, size_t size)
{
    driver_visit visit;
    if (driver_enter(((cuda_device *)base)->context, &visit) == CUDA_SUCCESS) {
        pinned_free(slot, size);
        driver_leave(&visit);
    }
}

static flashstore_status allocate(device *base, uint64_t size, uint64_t *address)
{
    driver_visit visit;
    TRY(enter(base, &visit));
    CUdeviceptr memory = 0;
    CUresult result = cuda_driver.cuMemAlloc(&memory, size);
    driver_leave(&visit);
    *address = memory;
    return driver_check(result, "allocate staging memory on the GPU");
}

static void release(device *base, uint64_t address, uint64_t size)
{
    cuda_device *self = (cuda_device *)base;
    driver_visit visit;
    if (driver_enter(self->context, &visit) == CUDA_SUCCESS) {
        cuda_driver.cuMemsetD8Async(address, 0, size, self->streams[STREAM_ERRANDS]);
        cuda_driver.cuStreamSynchronize(self->streams[STREAM_ERRANDS]);
        cuda_driver.cuMemFree(address);
        driver_leave(&visit);
    }
}

static flashstore_status drain(device *base)
{
    driver_visit visit;
    TRY(enter(base, &visit));
    CUresult result = cuda_driver.cuCtxSynchronize();
    driver_leave(&visit);
    return driver_check(result, "wait for the application's work on the GPU");
}

static void close_device(device *base)
{
    cuda_device *self = (cuda_device *)base;
    driver_visit visit;
    if (self->context) {
        if (driver_enter(self->context, &visit) == CUDA_SUCCESS) {
            launcher_release(&self->kernels);
            for (int i = 0; i < DEVICE_STREAMS && self->streams[i]; i++)
                cuda_driver.cuStreamDestroy(self->streams[i]);
            driver_leave(&visit);
        }
        cuda_driver.cuDevicePrimaryCtxRelease(self->gpu);
    }
    secret_free(self->id_key, sizeof *self->id_key);
    free(self);
}

static const device_functions cuda_functions = {
    .lane_create = cuda_lane_create,
    .lane_create_behind = cuda_lane_create_behind,
    .lane_destroy = cuda_lane_destroy,
    .lane_start = cuda_lane_start,
    .lane_finished = cuda_lane_finished,
    .lane_wait = cuda_lane_wait,
    .lane_precede = cuda_lane_precede,
    .mark_set = cuda_mark_set,
    .mark_free = cuda_mark_free,
    .dedicate_thread = dedicate_thread,
    .lane_bytes = cuda_lane_bytes,
    .slot_allocate = slot_allocate,
    .slot_free = slot_free,
    .allocate = allocate,
    .release = release,
    .fetch = cuda_fetch,
    .follow = cuda_follow,
    .catch_up = cuda_catch_up,
    .drain = drain,
    .close = close_device,
};

static flashstore_status attach(cuda_device *self, const secret_key *id_key, uint32_t gpu)
{
    flashstore_gpu_info info;
    TRY(describe_hardware(gpu, &self->gpu, &info));
    if (info.compute_capability < OLDEST_COMPUTE_CAPABILITY)
        return FAIL(FLASHSTORE_UNSUPPORTED, "GPU %u (%s) is sm_%u: flashstore needs sm_%d or later",
                    gpu, info.name, info.compute_capability, OLDEST_COMPUTE_CAPABILITY);

    self->numa_node = describe_numa_node(self->gpu);
    self->id_key = secret_allocate_keys(sizeof *self->id_key);
    if (!self->id_key)
        return FAIL_NO_MEMORY();
    *self->id_key = *id_key;

    CUcontext context;
    TRY(driver_check(cuda_driver.cuDevicePrimaryCtxRetain(&context, self->gpu), "open the GPU"));
    self->context = context;
    driver_visit visit;
    TRY(enter(&self->base, &visit));
    flashstore_status status = launcher_load(&self->kernels, info.multiprocessors);
    /* They have the default priority, which is also the lowest. */
    for (int i = 0; i < DEVICE_STREAMS && status == FLASHSTORE_OK; i++)
        status = driver_check(cuda_driver.cuStreamCreate(&self->streams[i], CU_STREAM_NON_BLOCKING),
                              "create a CUDA stream");
    driver_leave(&visit);
    return status;
}

flashstore_status cuda_device_open(const secret_key *id_key, int gpu, device **opened)
{
    cuda_device *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->base.functions = &cuda_functions;
    flashstore_status status = attach(self, id_key, (uint32_t)gpu);
    if (status == FLASHSTORE_OK)
        *opened = &self->base;
    else
        close_device(&self->base);
    return status;
}

/* Starting NVML is slow, so it is asked only of a driver that behaves as confidential mode makes
 * it. */
bool cuda_link_is_encrypted(device *gpu)
{
    uint8_t *page;
    if (slot_allocate(gpu, 1, &page) == FLASHSTORE_OK)
        slot_free(gpu, page, 1);
    return pinned_registering_is_refused() && gpu_is_confidential();
}

bool cuda_built(void)
{
    return true;
}
