/* cuMemAlloc(), which cudaMalloc() calls, and its relatives. A large allocation becomes a block
 * with one mapping. The rest stays with the driver, which also saves it. */
#include <stdio.h>

#include "process/preload/blocks.h"
#include "process/preload/call.h"
#include "process/preload/contexts.h"
#include "process/preload/gate.h"
#include "process/preload/loans.h"
#include "process/preload/obstacles.h"

#define GRANULE_BYTES ((size_t)2 << 20)

/* For each GPU, the others that may reach its allocations. The blocks' lock guards it. */
static uint64_t peers[MAX_GPUS];

static gpu_access access_to(CUdevice gpu)
{
    uint64_t gpus = peers[gpu] | UINT64_C(1) << gpu;
    return (gpu_access){gpus, gpus};
}

static void destroy(mapping *plain)
{
    driver.cuMemUnmap(plain->address, plain->size);
    driver.cuMemAddressFree(plain->address, plain->size);
    mapping_forget(plain);
}

static mapping *first_retired(void)
{
    mapping *each = mappings;
    while (each && !each->is_retired)
        each = each->next;
    return each;
}

/* A free waits for the GPU, which would spoil a stream capture. So it is put off during one. */
static CUresult free_retired(void)
{
    CUresult result = CUDA_SUCCESS;
    blocks_lock();
    for (mapping *next; !gate_has_captures() && (next = first_retired());) {
        next->is_retired = false;
        blocks_unlock();
        result = contexts_wait_for_gpu(next->block->gpu);
        blocks_lock();
        destroy(next);
    }
    blocks_unlock();
    return result;
}

static CUresult allocate_block(CUdevice gpu, size_t size, CUdeviceptr *address)
{
    int is_for_rdma = 0;
    driver.cuDeviceGetAttribute(&is_for_rdma,
                                CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, gpu);
    mapping wanted = {.size = size, .access = access_to(gpu), .is_plain = true};
    CUresult result = block_create(gpu, size, is_for_rdma, &wanted.block);
    if (result != CUDA_SUCCESS)
        return result;
    result = driver.cuMemAddressReserve(&wanted.address, size, 0, 0, 0);
    if (result == CUDA_SUCCESS && (result = mapping_create(&wanted)) != CUDA_SUCCESS)
        driver.cuMemAddressFree(wanted.address, size);
    block_release(wanted.block);
    if (result == CUDA_SUCCESS)
        *address = wanted.address;
    return result;
}

static CUresult allocate(call *self)
{
    CUdeviceptr *address = (CUdeviceptr *)self->words[0];
    size_t size = (self->words[1] + GRANULE_BYTES - 1) / GRANULE_BYTES * GRANULE_BYTES;
    CUdevice gpu;
    if (!address || self->words[1] < GRANULE_BYTES || !size || !contexts_current_is_primary(&gpu))
        return call_driver(self);
    free_retired();
    blocks_lock();
    CUresult result = allocate_block(gpu, size, address);
    blocks_unlock();
    return result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY ? result
                                                                        : call_driver(self);
}

/* cuMemFreeAsync() too may be given what cuMemAlloc() made. */
static CUresult release(call *self)
{
    blocks_lock();
    obstacles_remove(self->words[0]);
    mapping *found = mapping_at(self->words[0]);
    bool is_ours = found && found->is_plain && found->address == self->words[0];
    if (is_ours)
        found->is_retired = true;
    blocks_unlock();
    return is_ours ? free_retired() : call_driver(self);
}

static CUresult count_free_bytes(call *self)
{
    CUresult result = call_driver(self);
    size_t *free_bytes = (size_t *)self->words[0], *total_bytes = (size_t *)self->words[1];
    uint64_t returned = loans_returned_bytes(), owed = loans_recalled_bytes() - returned;
    if (result == CUDA_SUCCESS && free_bytes && total_bytes && *free_bytes + owed <= *total_bytes)
        *free_bytes += owed;
    return result;
}

/* Plain allocations end with their context, and blocks would not. */
static CUresult end_primary_context(call *self)
{
    CUdevice gpu = (CUdevice)self->words[0];
    CUresult result = call_driver(self);
    if (result != CUDA_SUCCESS || gpu >= MAX_GPUS || contexts_primary_is_active(gpu))
        return result;
    blocks_lock();
    peers[gpu] = 0;
    for (mapping *each = mappings, *next; each; each = next) {
        next = each->next;
        if (each->is_plain && each->block->gpu == gpu)
            destroy(each);
    }
    blocks_unlock();
    return result;
}

/* Peer access covers plain allocations, and would not cover blocks. */
static CUresult enable_peer_access(call *self)
{
    CUresult result = call_driver(self);
    CUdevice visitor = MAX_GPUS, owner = MAX_GPUS;
    if (result != CUDA_SUCCESS || driver.cuCtxGetDevice(&visitor) != CUDA_SUCCESS ||
        driver.cuCtxPushCurrent((CUcontext)self->words[0]) != CUDA_SUCCESS)
        return result;
    driver.cuCtxGetDevice(&owner);
    driver.cuCtxPopCurrent(&(CUcontext){NULL});
    if (visitor >= MAX_GPUS || owner >= MAX_GPUS)
        return result;
    blocks_lock();
    peers[owner] |= UINT64_C(1) << visitor;
    for (mapping *each = mappings; each && result == CUDA_SUCCESS; each = each->next) {
        if (each->is_plain && each->block->gpu == owner) {
            each->access = access_to(owner);
            result = mapping_grant_access(each);
        }
    }
    blocks_unlock();
    return result;
}

static CUresult note_obstacle(CUresult result, const word *key, const char *what)
{
    if (result == CUDA_SUCCESS) {
        blocks_lock();
        obstacles_add(*key, what);
        blocks_unlock();
    }
    return result;
}

static CUresult allocate_managed(call *self)
{
    return note_obstacle(call_driver(self), (word *)self->words[0], "managed memory");
}

static CUresult open_shared(call *self)
{
    return note_obstacle(call_driver(self), (word *)self->words[0], SHARED_MEMORY);
}

static CUresult share(call *self)
{
    blocks_lock();
    const mapping *found = mapping_at(self->words[1]);
    bool is_ours = found && found->is_plain;
    blocks_unlock();
    if (!is_ours)
        return note_obstacle(call_driver(self), &self->words[1], SHARED_MEMORY);
    fputs("flashstore: cudaIpcGetMemHandle() fails because of `flashstore run`, which makes each "
          "allocation of 2 MiB or more with cuMemCreate(), and CUDA has no IPC handles for those. "
          "GPU memory that processes share cannot be saved either: keep the GPU's work in one "
          "process, or start the program without `flashstore run`.\n",
          stderr);
    return CUDA_ERROR_NOT_SUPPORTED;
}

const hook plain_memory_hooks[] = {{"cuMemAlloc", allocate, true},
                                   {"cuMemAllocPitch", NULL, true},
                                   {"cuMemAllocAsync", NULL, true},
                                   {"cuMemAllocFromPoolAsync", NULL, true},
                                   {"cuMemFree", release, false},
                                   {"cuMemFreeAsync", release, false},
                                   {"cuMemGetInfo", count_free_bytes, false},
                                   {"cuDevicePrimaryCtxReset", end_primary_context, false},
                                   {"cuDevicePrimaryCtxRelease", end_primary_context, false},
                                   {"cuCtxEnablePeerAccess", enable_peer_access, false},
                                   {"cuMemAllocManaged", allocate_managed, false},
                                   {"cuIpcGetMemHandle", share, false},
                                   {"cuIpcOpenMemHandle", open_shared, false},
                                   {"cuIpcCloseMemHandle", release, false},
                                   {"cuMemPoolImportPointer", open_shared, false},
                                   {NULL, NULL, false}};
