/* A store on a simulated CUDA driver, which refuses to register memory, with a simulated NVML that
 * says why: confidential mode. The real kernels run, on the processor. */
#include <dlfcn.h>

#include "libflashstore/store/store.h"
#include "tests/gpu/cuda/application.h"
#include "tests/gpu/cuda/simulator/simulator.h"
#include "tests/libflashstore/copy_engine.h"

static void the_ring_is_small_and_its_transfers_are_large(void **state)
{
    flashstore *store = open_store(*state);
    workspace *space;
    assert_ok(workspaces_get(&store->spaces, 0, &space));
    assert_int_equal(space->shape.slot_bytes, 128 * MIB);
    assert_int_equal(space->ring->slots.limit, 3);
    flashstore_close(store);
}

static void the_gpu_opens_ready_ciphertext(void **state)
{
    fixture *test = *state;
    test->options.gpu_buffer_bytes = test->options.pinned_buffer_bytes = 64 * MIB;
    check_ciphertext_on(test, &gpu_memory, 3 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_ring_is_small_and_its_transfers_are_large),
        FIXTURE_TEST(the_gpu_opens_ready_ciphertext),
    };
    setenv("SIMULATED_NVML", "0 0 0 2 1 0 0", 1);
    require(dlopen(SIMULATOR_PATH, RTLD_NOW) && dlopen(NVML_PATH, RTLD_NOW));
    ((simulator *)driver_symbol("simulator_state"))->refuses_registering = true;
    use_gpu();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
