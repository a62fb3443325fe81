/* Enough of CUDA's threads for the kernels to compile as C. Each thread is a coroutine, and those
 * of a warp run in turn from one barrier to the next. This finds wrong logic, but never a race. */
#ifndef TESTS_GPU_CUDA_SIMULATOR_THREADS_H
#define TESTS_GPU_CUDA_SIMULATOR_THREADS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct dimension {
    uint32_t x;
} dimension;

extern dimension threadIdx, blockIdx, blockDim, gridDim;

#define KERNEL(threads, blocks) static void
#define __shared__
#define __ldcg(address) (*(address))
#define __threadfence()
/* A warp runs alone until its block's next barrier, so it would wait here for ever. */
#define __nanosleep(nanoseconds) __builtin_trap()
#define __syncwarp() ((void)warp_barrier(0))

/* Runs `kernel` in every thread of a grid. One grid at a time. */
void run_grid(void (*kernel)(const void *), const void *arguments, uint32_t blocks,
              uint32_t threads);

void __syncthreads(void);

/* Waits for the rest of the warp, and returns the value that each of its threads passed. */
const uint64_t *warp_barrier(uint64_t value);

/* The value that thread number `from` of the warp passed, or past the warp's end this thread's. */
static inline uint64_t shuffle(uint64_t value, uint32_t from)
{
    const uint64_t *values = warp_barrier(value);
    return from < 32 ? values[from] : value;
}

#define __shfl_sync(mask, value, from) ((__typeof__(value))shuffle(value, (uint32_t)(from)))
#define __shfl_down_sync(mask, value, distance)                                                    \
    __shfl_sync(mask, value, threadIdx.x % 32 + (distance))

static inline uint64_t __shfl_xor_sync(uint32_t mask, uint64_t value, int distance)
{
    (void)mask;
    const uint64_t *values = warp_barrier(value);
    return values[threadIdx.x % 32 ^ (uint32_t)distance];
}

static inline uint32_t __reduce_xor_sync(uint32_t mask, uint32_t value)
{
    (void)mask;
    const uint64_t *values = warp_barrier(value);
    uint64_t sum = 0;
    for (int i = 0; i < 32; i++)
        sum ^= values[i];
    return (uint32_t)sum;
}

static inline uint32_t __reduce_add_sync(uint32_t mask, uint32_t value)
{
    (void)mask;
    const uint64_t *values = warp_barrier(value);
    uint64_t sum = 0;
    for (int i = 0; i < 32; i++)
        sum += values[i];
    return (uint32_t)sum;
}

static inline uint32_t __reduce_max_sync(uint32_t mask, uint32_t value)
{
    (void)mask;
    const uint64_t *values = warp_barrier(value);
    uint64_t most = 0;
    for (int i = 0; i < 32; i++)
        most = values[i] > most ? values[i] : most;
    return (uint32_t)most;
}

static inline bool __any_sync(uint32_t mask, bool value)
{
    (void)mask;
    const uint64_t *values = warp_barrier(value);
    uint64_t any = 0;
    for (int i = 0; i < 32; i++)
        any |= values[i];
    return any;
}

#define atomicAdd(address, value) __atomic_fetch_add(address, value, __ATOMIC_RELAXED)
#define atomicXor(address, value) __atomic_fetch_xor(address, value, __ATOMIC_RELAXED)

#endif
