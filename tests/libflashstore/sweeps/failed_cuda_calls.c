/* Fails every call to a simulated CUDA driver, in the operations that take GPU memory. */
#include <dlfcn.h>

#include "gpu/slot_memory.h"
#include "support/array.h"
#include "tests/gpu/cuda/application.h"
#include "tests/gpu/cuda/simulator/simulator.h"
#include "tests/libflashstore/sweeps/sweep.h"
#include "tests/libflashstore/sweeps/trials.h"

static const failure failures[] = {
    {"a CUDA call fails", CALL_CUDA, 0, FLASHSTORE_GPU, 40, false},
    {"the GPU dies", CALL_CUDA, CALL_CUDA, FLASHSTORE_GPU, 6, false},
    {"an allocation fails", CALL_ALLOCATE, 0, FLASHSTORE_NO_MEMORY, 6, false},
};

static simulator *driver;

__typeof__(slot_memory_touch) __wrap_slot_memory_touch;

/* Nothing is really pinned, so no slot need be faulted in. */
void __wrap_slot_memory_touch(uint8_t *memory, size_t size) /* NOLINT(readability-non-const-*) */
{
    (void)memory, (void)size;
}

static bool call_fails(void)
{
    return fate_of(CALL_CUDA, NULL) != CALL_GOES_WELL;
}

static long count_gpu_resources(void)
{
    long count = driver->handles + driver->context_depth;
    for (int i = 0; i < SIMULATOR_ALLOCATIONS; i++)
        count += driver->allocations[i].memory != NULL;
    return count;
}

static void any_call_may_fail(void **state)
{
    sweep_failures(*state, failures, COUNT_OF(failures), &gpu_memory, count_gpu_resources);
}

static bool uses_memory(const operation *each)
{
    return each->uses_memory;
}

int main(int count, char **arguments)
{
    (void)count;
    require(dlopen(SIMULATOR_PATH, RTLD_NOW));
    driver = driver_symbol("simulator_state");
    driver->call_fails = call_fails;
    driver->spares_large_buffers = true;
    use_gpu();
    return run_for_operations(any_call_may_fail, uses_memory, arguments);
}
