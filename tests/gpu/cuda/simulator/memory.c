/* The driver's memory. A transfer must lie within memory of the right kind. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/gpu/cuda/simulator/driver.h"

/* How much of a buffer is written. */
static size_t touched_bytes(const void *start, size_t size)
{
    const size_t few = 32 << 10, page = 4096;
    return simulator_state.spares_large_buffers && size > few && (uintptr_t)start % page == 0
               ? few
               : size;
}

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
    return entry && entry->kind == ON_GPU && entry->gpu == current_gpu();
}

void hide_other_gpus(bool hidden)
{
    for (int i = 0; simulator_state.gpu_count > 1 && i < SIMULATOR_ALLOCATIONS; i++) {
        const simulated_allocation *entry = &simulator_state.allocations[i];
        if (entry->memory && entry->kind == ON_GPU && entry->gpu != current_gpu() &&
            mprotect(entry->memory, entry->size / 4096 * 4096,
                     hidden ? PROT_NONE : PROT_READ | PROT_WRITE) != 0)
            abort();
    }
}

static bool pinned(const void *start, size_t size)
{
    const simulated_allocation *entry = find(start, size);
    return entry && entry->kind != ON_GPU;
}

CUresult record_allocation(simulated_allocation allocation)
{
    for (int i = 0; i < SIMULATOR_ALLOCATIONS; i++) {
        if (!simulator_state.allocations[i].memory) {
            simulator_state.allocations[i] = allocation;
            return CUDA_SUCCESS;
        }
    }
    abort();
}

static bool take_memory(void **memory, size_t size, unsigned kind)
{
    if (!simulator_state.arena || kind != ON_GPU)
        return posix_memalign(memory, 4096, size) == 0;
    *memory = simulator_state.arena + simulator_state.arena_used_bytes;
    simulator_state.arena_used_bytes += (size + 4095) / 4096 * 4096;
    return true;
}

static bool is_in_arena(const void *memory)
{
    return (uintptr_t)memory - (uintptr_t)simulator_state.arena < simulator_state.arena_used_bytes;
}

static CUresult allocate(void **memory, size_t size, unsigned kind)
{
    ONE_AT_A_TIME();
    MAY_FAIL();
    if (size == simulator_state.refused_bytes || !take_memory(memory, size, kind))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return record_allocation((simulated_allocation){
        memset(*memory, 0xdb, touched_bytes(*memory, size)), size, kind, current_gpu(), false});
}

static CUresult release(void *memory, unsigned kind)
{
    ONE_AT_A_TIME();
    simulated_allocation *entry = find(memory, 0);
    if (!entry || entry->memory != memory || entry->kind != kind)
        return CUDA_ERROR_INVALID_VALUE;
    if (kind != REGISTERED && !is_in_arena(memory))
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
    ONE_AT_A_TIME();
    if (simulator_state.refuses_registering || Flags != CU_MEMHOSTREGISTER_PORTABLE)
        return CUDA_ERROR_NOT_SUPPORTED;
    return record_allocation((simulated_allocation){p, bytesize, REGISTERED, current_gpu(), false});
}

CUresult cuMemHostUnregister(void *p)
{
    return release(p, REGISTERED);
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr)
{
    ONE_AT_A_TIME();
    const simulated_allocation *entry = find((void *)ptr, 1);
    for (unsigned i = 0; entry && !entry->is_shared && i < numAttributes; i++) {
        if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)data[i] =
                entry->kind == ON_GPU ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_MAPPED)
            *(unsigned *)data[i] = 1;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
            *(int *)data[i] = entry->gpu;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
            *(CUdeviceptr *)data[i] = ptr;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
            *(void **)data[i] = entry->memory;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
            *(size_t *)data[i] = entry->size;
    }
    return CUDA_SUCCESS;
}

/* One end is on the GPU. On a stream, the other has to be pinned or there too. */
static bool copy(CUdeviceptr to, CUdeviceptr from, size_t size, bool is_queued)
{
    const bool to_gpu = on_gpu(to, size), from_gpu = on_gpu(from, size);
    const bool is_allowed = to_gpu == from_gpu
                                ? to_gpu && is_queued
                                : !is_queued || pinned((void *)(to_gpu ? from : to), size);
    if (!is_allowed)
        return false;
    memcpy((void *)to, (void *)from, size);
    return true;
}

static CUresult copy_all(const CUdeviceptr *to, const CUdeviceptr *from, const size_t *sizes,
                         size_t count, bool is_queued)
{
    ONE_AT_A_TIME();
    MAY_FAIL();
    for (size_t i = 0; i < count; i++)
        if (!copy(to[i], from[i], sizes[i], is_queued))
            return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
    return copy_all(&dstDevice, &(CUdeviceptr){(uintptr_t)srcHost}, &ByteCount, 1, false);
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
    return copy_all(&(CUdeviceptr){(uintptr_t)dstHost}, &srcDevice, &ByteCount, 1, false);
}

static bool is_pinned(const void *start, size_t size)
{
    ONE_AT_A_TIME();
    return pinned(start, size);
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
    return hStream ? copy_all(&dst, &src, &ByteCount, 1, true) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream)
{
    return is_pinned(srcHost, ByteCount)
               ? cuMemcpyAsync(dstDevice, (uintptr_t)srcHost, ByteCount, hStream)
               : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    return is_pinned(dstHost, ByteCount)
               ? cuMemcpyAsync((uintptr_t)dstHost, srcDevice, ByteCount, hStream)
               : CUDA_ERROR_INVALID_VALUE;
}

/* Under its symbol in CUDA 12.8, which later headers give to another signature. */
__attribute__((visibility("default"))) CUresult
copy_batch(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count, void *attributes,
           const size_t *firsts, size_t attribute_count, size_t *failed,
           CUstream stream) __asm__("cuMemcpyBatchAsync");

CUresult copy_batch(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
                    void *attributes, const size_t *firsts, size_t attribute_count, size_t *failed,
                    CUstream stream)
{
    if (simulator_state.batch_refusal)
        return (CUresult)simulator_state.batch_refusal;
    return attributes && attribute_count == 1 && *firsts == 0 && failed && stream
               ? copy_all(to, from, sizes, count, true)
               : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
    ONE_AT_A_TIME();
    MAY_FAIL();
    if (!hStream || !on_gpu(dstDevice, N))
        return CUDA_ERROR_INVALID_VALUE;
    uint8_t *start = (uint8_t *)dstDevice;
    size_t head = uc ? N : touched_bytes(start, N), tail = (N - head) % 4096;
    memset(start, uc, head);
    memset(start + N - tail, uc, tail);
    if (N - tail > head && madvise(start + head, N - tail - head, MADV_DONTNEED) != 0)
        abort();
    return CUDA_SUCCESS;
}
