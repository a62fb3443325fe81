#include "process/preload/blocks.h"

#include <pthread.h>
#include <stdlib.h>

#include "process/preload/loans.h"

block *blocks;
mapping *mappings;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t last_id;

void blocks_lock(void)
{
    pthread_mutex_lock(&lock);
}

void blocks_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static block **link_to(const block *wanted)
{
    block **link = &blocks;
    while (*link != wanted)
        link = &(*link)->next;
    return link;
}

CUresult block_create(CUdevice gpu, size_t size, bool is_for_rdma, block **created)
{
    block *self = malloc(sizeof *self);
    if (!self)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *self = (block){.id = ++last_id,
                    .size = size,
                    .gpu = gpu,
                    .is_for_rdma = is_for_rdma,
                    .is_attached = true,
                    .references = 1};
    CUresult result = driver_create_shareable(gpu, size, is_for_rdma, &self->memory);
    if (result == CUDA_SUCCESS)
        *created = *link_to(NULL) = self;
    else
        free(self);
    return result;
}

void block_release(block *released)
{
    if (--released->references > 0)
        return;
    driver.cuMemRelease(released->memory);
    if (released->is_lent)
        loans_recall(released->size);
    *link_to(released) = released->next;
    free(released);
}

block *block_of_handle(CUmemGenericAllocationHandle handle)
{
    block *each = blocks;
    while (each && (uintptr_t)each != handle)
        each = each->next;
    return each;
}

CUresult mapping_grant_access(const mapping *granted)
{
    CUmemAccessDesc grants[MAX_GPUS];
    size_t count = 0;
    for (int gpu = 0; gpu < MAX_GPUS; gpu++)
        if (granted->access.readers >> gpu & 1)
            grants[count++] = (CUmemAccessDesc){{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu},
                                                granted->access.writers >> gpu & 1
                                                    ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                                    : CU_MEM_ACCESS_FLAGS_PROT_READ};
    return count ? driver.cuMemSetAccess(granted->address, granted->size, grants, count)
                 : CUDA_SUCCESS;
}

static CUresult map(mapping *self)
{
    CUresult result =
        driver.cuMemMap(self->address, self->size, self->offset, self->block->memory, 0);
    if (result == CUDA_SUCCESS && (result = mapping_grant_access(self)) != CUDA_SUCCESS)
        driver.cuMemUnmap(self->address, self->size);
    self->is_mapped = result == CUDA_SUCCESS;
    return result;
}

CUresult mapping_create(const mapping *wanted)
{
    mapping *self = malloc(sizeof *self);
    if (!self)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *self = *wanted;
    CUresult result = map(self);
    if (result != CUDA_SUCCESS) {
        free(self);
        return result;
    }
    self->block->references++;
    self->next = mappings;
    mappings = self;
    return CUDA_SUCCESS;
}

mapping *mapping_at(CUdeviceptr address)
{
    mapping *each = mappings;
    while (each && address - each->address >= each->size)
        each = each->next;
    return each;
}

void mapping_forget(mapping *forgotten)
{
    mapping **link = &mappings;
    while (*link != forgotten)
        link = &(*link)->next;
    *link = forgotten->next;
    block_release(forgotten->block);
    free(forgotten);
}

CUresult blocks_detach(void)
{
    CUresult result = CUDA_SUCCESS;
    for (mapping *each = mappings; each && result == CUDA_SUCCESS; each = each->next)
        if (each->is_mapped && each->block->is_lent)
            each->is_mapped =
                (result = driver.cuMemUnmap(each->address, each->size)) != CUDA_SUCCESS;
    for (block *each = blocks; each && result == CUDA_SUCCESS; each = each->next)
        if (each->is_attached && each->is_lent)
            each->is_attached = (result = driver.cuMemRelease(each->memory)) != CUDA_SUCCESS;
    return result;
}

CUresult block_attach(block *attached, int descriptor)
{
    CUresult result =
        attached->is_attached ? CUDA_SUCCESS : driver_import(descriptor, &attached->memory);
    attached->is_attached = result == CUDA_SUCCESS;
    for (mapping *each = mappings; each && result == CUDA_SUCCESS; each = each->next)
        if (each->block == attached && !each->is_mapped)
            result = map(each);
    return result;
}
