/* What the files that define the simulated driver's functions share. */
#ifndef TESTS_GPU_CUDA_SIMULATOR_DRIVER_H
#define TESTS_GPU_CUDA_SIMULATOR_DRIVER_H

#pragma GCC visibility push(default)
#include <cuda.h>

#include "tests/gpu/cuda/simulator/simulator.h"

extern simulator simulator_state;
#pragma GCC visibility pop

extern _Thread_local int context_depth;

int current_gpu(void);

/* Of a context, module, stream or event. A default stream is the current GPU's. */
int gpu_of(const void *handle);

/* While it is hidden, touching the memory of the GPUs that are not current is a fault. */
void hide_other_gpus(bool hidden);

CUresult record_allocation(simulated_allocation allocation);

int lock_simulator(void);
void unlock_simulator(const int *unused);

/* Begins every call: keeps other threads out until the end of the block. */
#define ONE_AT_A_TIME()                                                                            \
    __attribute__((cleanup(unlock_simulator))) const int locked = lock_simulator()

/* Marks a call that needs a context, and that a test can make fail. */
#define MAY_FAIL()                                                                                 \
    do {                                                                                           \
        if (context_depth == 0)                                                                    \
            return CUDA_ERROR_INVALID_CONTEXT;                                                     \
        simulator_state.calls++;                                                                   \
        if (simulator_state.calls_until_failure && --simulator_state.calls_until_failure == 0)     \
            return CUDA_ERROR_UNKNOWN;                                                             \
        if (simulator_state.call_fails && simulator_state.call_fails())                            \
            return CUDA_ERROR_UNKNOWN;                                                             \
    } while (0)

#endif
