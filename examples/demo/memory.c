#include "memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <flashstore/system.h>

#include "stop.h"

#define JUNK_BYTE 0xa5

static const flashstore_system_info *this_system(void)
{
    static flashstore_system_info system;
    if (!system.host_hash)
        check(flashstore_describe_system(&system));
    return &system;
}

#ifdef DEMO_CUDA
#include <cuda_runtime_api.h>

static void check_cuda(cudaError_t error)
{
    if (error != cudaSuccess)
        stop("CUDA: %s", cudaGetErrorString(error));
}
#endif

const char *memory_describe(void)
{
    static char text[512];
    flashstore_gpu_info gpu = {0};
    if (this_system()->gpu_count == 0) {
        snprintf(text, sizeof text, "host memory (no GPU: %.200s)", this_system()->gpu_problem);
    } else {
        check(flashstore_describe_gpu(0, &gpu));
        snprintf(text, sizeof text, "the GPU (%s)", gpu.name);
    }
    return text;
}

uint8_t *memory_allocate(size_t size)
{
    void *memory;
#ifdef DEMO_CUDA
    if (this_system()->gpu_count > 0) {
        check_cuda(cudaMalloc(&memory, size ? size : 1));
        check_cuda(cudaMemset(memory, JUNK_BYTE, size));
        return memory;
    }
#endif
    memory = malloc(size ? size : 1);
    if (!memory)
        stop("out of memory");
    return memset(memory, JUNK_BYTE, size);
}

void memory_free(uint8_t *memory)
{
#ifdef DEMO_CUDA
    if (this_system()->gpu_count > 0) {
        check_cuda(cudaFree(memory));
        return;
    }
#endif
    free(memory);
}

void memory_copy(void *to, const void *from, size_t size)
{
#ifdef DEMO_CUDA
    if (this_system()->gpu_count > 0) {
        check_cuda(cudaMemcpy(to, from, size, cudaMemcpyDefault));
        return;
    }
#endif
    memcpy(to, from, size);
}
