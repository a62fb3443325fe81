/* cuMemCreate() and its relatives, with which PyTorch's expandable segments and vLLM's sleep mode
 * manage memory themselves. Ordinary memory on a GPU becomes a block. */
#include "process/preload/blocks.h"
#include "process/preload/call.h"
#include "process/preload/obstacles.h"

static bool is_ordinary(const CUmemAllocationProp *asked)
{
    return asked->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
           asked->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
           (unsigned)asked->location.id < MAX_GPUS &&
           (asked->requestedHandleTypes | CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) ==
               CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
           !asked->allocFlags.compressionType && !asked->allocFlags.usage;
}

static CUresult create(call *self)
{
    CUmemGenericAllocationHandle *handle = (CUmemGenericAllocationHandle *)self->words[0];
    const CUmemAllocationProp *asked = (const CUmemAllocationProp *)self->words[2];
    if (!handle || !asked || self->words[3] || !is_ordinary(asked))
        return call_driver(self);
    block *created;
    blocks_lock();
    CUresult result = block_create(asked->location.id, self->words[1],
                                   asked->allocFlags.gpuDirectRDMACapable, &created);
    blocks_unlock();
    if (result != CUDA_SUCCESS)
        return result == CUDA_ERROR_OUT_OF_MEMORY ? result : call_driver(self);
    *handle = (uintptr_t)created;
    return CUDA_SUCCESS;
}

static CUresult release(call *self)
{
    blocks_lock();
    obstacles_remove(self->words[0]);
    block *found = block_of_handle(self->words[0]);
    if (found)
        block_release(found);
    blocks_unlock();
    return found ? CUDA_SUCCESS : call_driver(self);
}

static CUresult map(call *self)
{
    blocks_lock();
    mapping wanted = {.address = self->words[0],
                      .size = self->words[1],
                      .offset = self->words[2],
                      .block = block_of_handle(self->words[3])};
    CUresult result = wanted.block ? mapping_create(&wanted) : call_driver(self);
    blocks_unlock();
    return result;
}

/* The range of cuMemUnmap() and cuMemSetAccess() covers whole mappings. */
static bool is_covered(const mapping *each, const call *self)
{
    return each->address - self->words[0] < self->words[1];
}

static CUresult unmap(call *self)
{
    blocks_lock();
    CUresult result = call_driver(self);
    for (mapping *each = mappings, *next; each && result == CUDA_SUCCESS; each = next) {
        next = each->next;
        if (is_covered(each, self))
            mapping_forget(each);
    }
    blocks_unlock();
    return result;
}

static void note_access(gpu_access *access, const CUmemAccessDesc *grant)
{
    if (grant->location.type != CU_MEM_LOCATION_TYPE_DEVICE || grant->location.id >= MAX_GPUS)
        return;
    uint64_t bit = UINT64_C(1) << grant->location.id;
    access->readers = grant->flags ? access->readers | bit : access->readers & ~bit;
    access->writers = grant->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? access->writers | bit
                                                                         : access->writers & ~bit;
}

static CUresult set_access(call *self)
{
    const CUmemAccessDesc *grants = (const CUmemAccessDesc *)self->words[2];
    blocks_lock();
    CUresult result = call_driver(self);
    for (mapping *each = mappings; each && result == CUDA_SUCCESS; each = each->next)
        for (size_t i = 0; is_covered(each, self) && i < self->words[3]; i++)
            note_access(&each->access, &grants[i]);
    blocks_unlock();
    return result;
}

static CUresult retain(call *self)
{
    CUmemGenericAllocationHandle *handle = (CUmemGenericAllocationHandle *)self->words[0];
    blocks_lock();
    const mapping *found = handle ? mapping_at(self->words[1]) : NULL;
    if (found) {
        found->block->references++;
        *handle = (uintptr_t)found->block;
    }
    blocks_unlock();
    return found ? CUDA_SUCCESS : call_driver(self);
}

/* For a call that has a handle as that argument. With `shares`, it gives the memory to others. */
static CUresult pass_handle(call *self, int argument, bool shares)
{
    blocks_lock();
    block *found = block_of_handle(self->words[argument]);
    if (found)
        self->words[argument] = found->memory;
    CUresult result = call_driver(self);
    if (result == CUDA_SUCCESS && shares && found)
        found->is_exported = true;
    else if (result == CUDA_SUCCESS && shares)
        obstacles_add(self->words[argument], SHARED_MEMORY);
    blocks_unlock();
    return result;
}

static CUresult describe(call *self)
{
    return pass_handle(self, 1, false);
}

static CUresult export(call *self)
{
    return pass_handle(self, 1, true);
}

static CUresult bind_to_multicast(call *self)
{
    return pass_handle(self, 2, true);
}

static CUresult import(call *self)
{
    blocks_lock();
    CUresult result = call_driver(self);
    if (result == CUDA_SUCCESS)
        obstacles_add(*(word *)self->words[0], SHARED_MEMORY);
    blocks_unlock();
    return result;
}

const hook virtual_memory_hooks[] = {{"cuMemCreate", create, true},
                                     {"cuMemRelease", release, false},
                                     {"cuMemMap", map, false},
                                     {"cuMemUnmap", unmap, false},
                                     {"cuMemSetAccess", set_access, false},
                                     {"cuMemRetainAllocationHandle", retain, false},
                                     {"cuMemGetAllocationPropertiesFromHandle", describe, false},
                                     {"cuMemExportToShareableHandle", export, false},
                                     {"cuMulticastBindMem", bind_to_multicast, false},
                                     {"cuMemImportFromShareableHandle", import, false},
                                     {NULL, NULL, false}};
