/* Many copies one way between the host and the GPU, queued in one call where the driver can. The
 * host's end of a copy may lie on that GPU too. */
#ifndef GPU_CUDA_COPIES_H
#define GPU_CUDA_COPIES_H

#include "gpu/cuda/driver.h"

/* A zeroed list has no capacity. */
typedef struct copy_list {
    CUdeviceptr *host;
    CUdeviceptr *gpu;
    size_t *sizes;
    size_t count;
} copy_list;

/* Free it after a failure too. */
MUST_CHECK flashstore_status copy_list_allocate(copy_list *list, size_t capacity);

void copy_list_free(copy_list *list);

/* Extends the last copy if this one continues it, both on the host and on the GPU. */
void copy_list_add(copy_list *list, const void *host, const void *gpu, size_t size);

/* Empties the list, also on a failure. The copies run in any order among themselves. */
MUST_CHECK flashstore_status copy_list_queue(copy_list *list, bool to_gpu, CUstream stream);

#endif
