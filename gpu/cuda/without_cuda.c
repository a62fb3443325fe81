/* cuda_device.h for a build without CUDA. */
#include "gpu/cuda/cuda_device.h"

static flashstore_status not_built(void)
{
    return FAIL(FLASHSTORE_UNSUPPORTED,
                "this flashstore was built without CUDA: install the CUDA toolkit and build again");
}

flashstore_status cuda_locate(const void *address, uint64_t size, cuda_allocation *last, int *gpu)
{
    (void)address, (void)size, (void)last;
    *gpu = NOT_ON_A_GPU;
    return FLASHSTORE_OK;
}

bool cuda_is_pinned(uint64_t address)
{
    (void)address;
    return false;
}

flashstore_status cuda_wait_for_stream(void *stream)
{
    return stream ? not_built() : FLASHSTORE_OK;
}

flashstore_status cuda_device_open(const secret_key *id_key, int gpu, device **opened)
{
    (void)id_key, (void)gpu, (void)opened;
    return not_built();
}

uint64_t cuda_calls_of_thread(void)
{
    return 0;
}

bool cuda_link_is_encrypted(device *gpu)
{
    (void)gpu;
    return false;
}

bool cuda_built(void)
{
    return false;
}

flashstore_status cuda_count_gpus(uint32_t *count)
{
    *count = 0;
    return not_built();
}

flashstore_status cuda_describe_gpu(uint32_t gpu, flashstore_gpu_info *info)
{
    (void)gpu, (void)info;
    return not_built();
}
