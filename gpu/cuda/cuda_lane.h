/* A GPU's lanes, as device.h describes them. Each has a stream and memory on the GPU, of its own
 * or its leader's. */
#ifndef GPU_CUDA_CUDA_LANE_H
#define GPU_CUDA_CUDA_LANE_H

#include "gpu/cuda/launcher.h"
#include "gpu/device.h"

enum {
    STREAM_BACKGROUND, /* runs the kernels of every lane's background batches */
    STREAM_FOLLOWER,   /* only waits for the application's streams */
    STREAM_ERRANDS,
    DEVICE_STREAMS
};

typedef struct cuda_device {
    device base;
    CUdevice gpu;
    CUcontext context; /* the primary one, which the CUDA runtime uses too */
    int numa_node;     /* the nearest, or ANY_NUMA_NODE */
    launcher kernels;
    secret_key *id_key;
    CUstream streams[DEVICE_STREAMS];
} cuda_device;

static inline flashstore_status cuda_device_enter(const cuda_device *self, driver_visit *visit)
{
    return driver_check(driver_enter(self->context, visit), "use the GPU");
}

MUST_CHECK flashstore_status cuda_lane_create(device *owner, const lane_shape *shape,
                                              lane **created);
MUST_CHECK flashstore_status cuda_lane_create_behind(lane *leader, lane **created);
void cuda_lane_destroy(lane *base);
MUST_CHECK flashstore_status cuda_lane_start(lane *base, lane_task task);
bool cuda_lane_finished(lane *base);
MUST_CHECK flashstore_status cuda_lane_wait(lane *base);
MUST_CHECK flashstore_status cuda_lane_precede(const lane *base, void *stream);
uint64_t cuda_lane_bytes(const device *owner, const lane_shape *shape);

#endif
