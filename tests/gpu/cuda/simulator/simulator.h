/* A stand-in for libcuda.so.1 that runs the library's kernels on the processor, so that the whole
 * CUDA device is tested where there is no GPU. Every call is done when it returns, and calls take
 * turns.
 *
 * It exports this as `simulator_state`. */
#ifndef TESTS_GPU_CUDA_SIMULATOR_SIMULATOR_H
#define TESTS_GPU_CUDA_SIMULATOR_SIMULATOR_H

#include <stdbool.h>
#include <stddef.h>

enum {
    SIMULATOR_GPUS = 65,
    SIMULATOR_ALLOCATIONS = 2048
};

typedef struct simulated_allocation {
    void *memory; /* NULL where the entry is free */
    size_t size;
    enum {
        ON_GPU,
        PINNED,
        REGISTERED
    } kind;
    int gpu;
    bool is_shared; /* it passes for host memory, since megabytes take the kernels seconds */
} simulated_allocation;

typedef struct simulator {
    /* A test may set these. */
    int calls_until_failure;  /* the call that counts it down to 0 fails; freeing never does */
    bool (*call_fails)(void); /* or this says which do */
    bool refuses_registering;
    int batch_refusal;         /* what cuMemcpyBatchAsync() answers at once, unless it is 0 */
    bool spares_large_buffers; /* it poisons only their starts, and clears them lazily */
    size_t refused_bytes;      /* there is no room for an allocation of exactly this size */
    /* Unless it is NULL, a GPU's allocations lie end to end in it, as a real driver's may. */
    char *arena;
    size_t arena_used_bytes;
    int compute_major;
    int gpu_count; /* none reaches another's memory, streams or kernels */
    /* A test may read these. */
    int calls;         /* of those that can fail */
    int handles;       /* contexts, modules, streams and events */
    int context_depth; /* of the main thread */
    simulated_allocation allocations[SIMULATOR_ALLOCATIONS];
} simulator;

#endif
