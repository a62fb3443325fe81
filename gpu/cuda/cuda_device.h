/* The device for a GPU's memory. All of this also exists in a build without CUDA, and works on a
 * machine without a driver: there it finds no GPU. Thread-safe, and no call changes the calling
 * thread's current CUDA device or context. */
#ifndef GPU_CUDA_CUDA_DEVICE_H
#define GPU_CUDA_CUDA_DEVICE_H

#include <flashstore/system.h>

#include "gpu/device.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    NOT_ON_A_GPU = -1
};

/* The allocation that the last cuda_locate() found, which spares the driver a call for each of many
 * regions inside it. Zero it before a series of calls; it is stale once memory may have been freed.
 */
typedef struct cuda_allocation {
    uint64_t start;
    uint64_t end;
    int gpu;
} cuda_allocation;

/* Sets `*gpu` to the GPU whose memory (managed memory too) starts at `address`, or to NOT_ON_A_GPU
 * for anything else, pinned host memory included. FLASHSTORE_INVALID if the `size` bytes run past
 * what is allocated on that GPU. Never loads or starts the driver: a process that has not done so
 * has no GPU memory. */
MUST_CHECK flashstore_status cuda_locate(const void *address, uint64_t size, cuda_allocation *last,
                                         int *gpu);

/* Whether a GPU can copy to this host memory behind the page tables' back. */
bool cuda_is_pinned(uint64_t address);

/* Waits for a stream of the application's, or with NULL for its current context, if it has one. */
MUST_CHECK flashstore_status cuda_wait_for_stream(void *stream);

MUST_CHECK flashstore_status cuda_device_open(const secret_key *id_key, int gpu, device **opened);

/* Whether the driver encrypts what crosses the link to this GPU, which makes each call and each
 * pinned byte costly. */
bool cuda_link_is_encrypted(device *gpu);

/* How many calls this thread has made to the driver for the library. */
uint64_t cuda_calls_of_thread(void);

bool cuda_built(void);

/* Starts the driver. Fails, saying why, if there is no GPU to use. */
MUST_CHECK flashstore_status cuda_count_gpus(uint32_t *count);

/* Fills all of `info` but its struct_size. Creates no context. */
MUST_CHECK flashstore_status cuda_describe_gpu(uint32_t gpu, flashstore_gpu_info *info);

#ifdef __cplusplus
}
#endif

#endif
