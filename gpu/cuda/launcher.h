/* The kernels, which the library carries in its own image, and their launches. Every call needs the
 * GPU's context to be current. */
#ifndef GPU_CUDA_LAUNCHER_H
#define GPU_CUDA_LAUNCHER_H

#include "gpu/cuda/driver.h"

typedef enum kernel {
    KERNEL_HASH,
    KERNEL_PREPARE,
    KERNEL_CIPHER,
    KERNEL_GATHER,
    KERNEL_SCATTER,
    KERNEL_COPY,
    KERNEL_CHECKSUM,
    KERNEL_SEAL_BLOCKS,
    KERNEL_OPEN_BLOCKS,
    KERNEL_ENCODE,
    KERNEL_DECODE,
    KERNEL_COUNT
} kernel;

typedef struct launcher {
    CUmodule modules[KERNEL_COUNT]; /* each module is stored once, at its first kernel's index */
    CUfunction functions[KERNEL_COUNT];
    uint32_t multiprocessors;
} launcher;

/* `self` starts as zeros. Release it after a failure too. */
MUST_CHECK flashstore_status launcher_load(launcher *self, uint32_t multiprocessors);

void launcher_release(launcher *self);

/* Queues a kernel that has work for `warps` warps, or with 0 does nothing. `arguments` is its
 * struct from kernels/arguments.h. A block runs on one SM; `max_blocks` is 0 for no limit.
 * Thread-safe. */
MUST_CHECK flashstore_status launch(const launcher *self, CUstream stream, kernel which,
                                    uint32_t warps, uint32_t max_blocks, void *arguments);

#endif
