/* A process that does not use CUDA, whether or not the machine or the build has it. */
#include <dlfcn.h>

#include "gpu/cuda/cuda_device.h"
#include "tests/harness/harness.h"

static void expect_host_memory(const void *address)
{
    int gpu = 0;
    assert_ok(cuda_locate(address, 8, &(cuda_allocation){0}, &gpu));
    assert_int_equal(gpu, NOT_ON_A_GPU);
}

static void locating_does_not_load_the_driver(void **state)
{
    expect_host_memory(state);
    expect_host_memory(state);
    assert_null(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
}

static void locating_does_not_start_a_loaded_driver(void **state)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        skip();
    expect_host_memory(state);
    int (*count_devices)(int *) = (int (*)(int *))dlsym(library, "cuDeviceGetCount");
    int count;
    assert_int_not_equal(count_devices(&count), 0);
}

static void without_a_gpu_every_call_says_why(void **state)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    flashstore_status status = cuda_built() ? FLASHSTORE_GPU : FLASHSTORE_UNSUPPORTED;
    const char *words = cuda_built() ? "NVIDIA driver" : "CUDA toolkit";
    uint32_t count = 1;
    device *opened;
    assert_fails(cuda_count_gpus(&count), status, words);
    assert_int_equal(count, 0);
    assert_fails(cuda_describe_gpu(0, &(flashstore_gpu_info){0}), status, words);
    assert_fails(cuda_device_open(&(secret_key){{0}}, 0, &opened), status, words);
    expect_host_memory(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(locating_does_not_load_the_driver),
        cmocka_unit_test(locating_does_not_start_a_loaded_driver),
        cmocka_unit_test(without_a_gpu_every_call_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
