/* The driver's memory. A transfer must lie within memory of the right kind. */
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/cuda/simulator/driver.h"

static simulated_allocation *find(const void *start, size_t size)
{
    for (int i = 0; i < SIMULATOR_ALLOCATIONS; i++) {
        simulated_allocation *entry = &simulator_state.allocations[i];
        size_t offset = (uintptr_t)start - (uintptr_t)entry->memory;
        if (entry->memory && offset < entry->size && size <= entry->size - offset)
            return entry;
    }
    return NULL;
}

static bool on_gpu(CUdeviceptr start, size_t size)
{
    const simulated_allocation *entry = find((void *)start, size);
    return entry && entry->kind == ON_GPU;
}

static bool pinned(const void *start, size_t size)
{
    const simulated_allocation *entry = find(start, size);
    return entry && entry->kind != ON_GPU;
}

static CUresult record(simulated_allocation allocation)
{
    for (int i = 0; i < SIMULATOR_ALLOCATIONS; i++) {
        if (!simulator_state.allocations[i].memory) {
            simulator_state.allocations[i] = allocation;
            return CUDA_SUCCESS;
        }
    }
    abort();
}

static CUresult allocate(void **memory, size_t size, unsigned kind)
{
    MAY_FAIL();
    if (posix_memalign(memory, 4096, size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return record((simulated_allocation){memset(*memory, 0xdb, size), size, kind});
}

static CUresult release(void *memory, unsigned kind)
{
    simulated_allocation *entry = find(memory, 0);
    if (!entry || entry->memory != memory || entry->kind != kind)
        return CUDA_ERROR_INVALID_VALUE;
    if (kind != REGISTERED)
        free(memory);
    entry->memory = NULL;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    return allocate((void **)dptr, bytesize, ON_GPU);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    return release((void *)dptr, ON_GPU);
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
    return Flags == CU_MEMHOSTALLOC_PORTABLE ? allocate(pp, bytesize, PINNED)
                                             : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFreeHost(void *p)
{
    return release(p, PINNED);
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags)
{
    if (simulator_state.refuses_registering || Flags != CU_MEMHOSTREGISTER_PORTABLE)
        return CUDA_ERROR_NOT_SUPPORTED;
    return record((simulated_allocation){p, bytesize, REGISTERED});
}

CUresult cuMemHostUnregister(void *p)
{
    return release(p, REGISTERED);
}

static CUresult copy(void *to, const void *from, size_t size, bool allowed)
{
    MAY_FAIL();
    if (!allowed)
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(to, from, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
    return copy((void *)dstDevice, srcHost, ByteCount, on_gpu(dstDevice, ByteCount));
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
    return copy(dstHost, (void *)srcDevice, ByteCount, on_gpu(srcDevice, ByteCount));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream)
{
    return copy((void *)dstDevice, srcHost, ByteCount,
                hStream && on_gpu(dstDevice, ByteCount) && pinned(srcHost, ByteCount));
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    return copy(dstHost, (void *)srcDevice, ByteCount,
                hStream && on_gpu(srcDevice, ByteCount) && pinned(dstHost, ByteCount));
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
    MAY_FAIL();
    if (!hStream || !on_gpu(dstDevice, N))
        return CUDA_ERROR_INVALID_VALUE;
    memset((void *)dstDevice, uc, N);
    return CUDA_SUCCESS;
}
