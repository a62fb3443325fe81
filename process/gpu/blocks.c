/* The supervisor's mappings of the blocks, and their regions. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "process/gpu/internal.h"

#define FOR_EACH_BLOCK(each, state)                                                                \
    for (const client *owner = (state)->clients; owner; owner = owner->next)                       \
        for (block * (each) = owner->blocks; each; (each) = (each)->next)

static flashstore_status add_region(flashstore_lineage *lineage, const block *self)
{
    return flashstore_region_add(lineage, &(flashstore_region){.name = self->name,
                                                               .base = (void *)self->address,
                                                               .size = self->size});
}

/* A region that a checkpoint is reading must not lose its memory, so a refusal is fatal. */
static void remove_region(flashstore_lineage *lineage, const block *self)
{
    if (flashstore_lineage_region_stats(lineage, self->name) &&
        flashstore_region_remove(lineage, self->name) != FLASHSTORE_OK)
        abort();
}

flashstore_status block_add(gpu_state *state, const client *owner, const block *wanted, block **end)
{
    TRY(machine_enter(wanted->gpu));
    block *self = malloc(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    *self = *wanted;
    self->descriptor = -1;
    snprintf(self->name, sizeof self->name, "gpu/%d/%08" PRIu64, owner->process.inner_pid,
             self->id);
    *end = self;
    flashstore_status status = machine_check(
        driver.cuMemAddressReserve(&self->address, self->size, 0, 0, 0), "reserve GPU addresses");
    if (status == FLASHSTORE_OK)
        status = add_region(state->lineage, self);
    if (status != FLASHSTORE_OK)
        block_remove(NULL, end);
    return status;
}

/* The mapping and the descriptor each keep the memory, so the handle can go. */
static flashstore_status map(block *self, CUmemGenericAllocationHandle memory, int descriptor)
{
    const CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = self->gpu},
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUresult result = driver.cuMemMap(self->address, self->size, 0, memory, 0);
    if (result == CUDA_SUCCESS &&
        (result = driver.cuMemSetAccess(self->address, self->size, &access, 1)) != CUDA_SUCCESS)
        driver.cuMemUnmap(self->address, self->size);
    driver.cuMemRelease(memory);
    if (result == CUDA_SUCCESS)
        self->descriptor = descriptor;
    else
        close(descriptor);
    return machine_check(result, "map the program's GPU memory");
}

flashstore_status block_import(block *self, int descriptor)
{
    CUmemGenericAllocationHandle memory;
    CUresult result = driver_import(descriptor, &memory);
    if (result == CUDA_SUCCESS)
        return map(self, memory, descriptor);
    close(descriptor);
    return machine_check(result, "reach the program's GPU memory");
}

static flashstore_status create_memory(block *self)
{
    TRY(machine_enter(self->gpu));
    CUmemGenericAllocationHandle memory;
    TRY(machine_check(driver_create_shareable(self->gpu, self->size, self->is_for_rdma, &memory),
                      "allocate the program's GPU memory"));
    int descriptor;
    CUresult result = driver_export(memory, &descriptor);
    if (result != CUDA_SUCCESS) {
        driver.cuMemRelease(memory);
        return machine_check(result, "share GPU memory");
    }
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    return map(self, memory, descriptor);
}

static void free_memory(block *self)
{
    if (self->descriptor < 0)
        return;
    driver.cuMemUnmap(self->address, self->size);
    close(self->descriptor);
    self->descriptor = -1;
}

void block_remove(flashstore_lineage *lineage, block **link)
{
    block *self = *link;
    *link = self->next;
    remove_region(lineage, self);
    free_memory(self);
    if (self->address)
        driver.cuMemAddressFree(self->address, self->size);
    free(self);
}

uint64_t gpu_bytes(const gpu_state *state)
{
    uint64_t bytes = 0;
    FOR_EACH_BLOCK(each, state)
    bytes += each->size;
    return bytes;
}

void gpu_free_blocks(gpu_state *state)
{
    FOR_EACH_BLOCK(each, state)
    free_memory(each);
}

/* A context that the driver fails to restore for want of memory is lost for good. */
static flashstore_status check_room_for_contexts(const gpu_state *state)
{
    for (CUdevice gpu = 0; gpu < machine.gpu_count; gpu++) {
        if (state->context_bytes[gpu] == 0)
            continue;
        TRY(machine_enter(gpu));
        uint64_t free_bytes = machine_free_bytes(gpu);
        if (free_bytes < state->context_bytes[gpu])
            return FAIL(FLASHSTORE_GPU, "GPU %d lacks %" PRIu64 " MiB for the program", gpu,
                        ((state->context_bytes[gpu] - free_bytes) >> 20) + 1);
    }
    return FLASHSTORE_OK;
}

flashstore_status gpu_create_blocks(gpu_state *state)
{
    FOR_EACH_BLOCK(each, state)
    TRY(create_memory(each));
    return check_room_for_contexts(state);
}

static flashstore_status add_regions(const gpu_state *state, flashstore_lineage *other)
{
    FOR_EACH_BLOCK(each, state)
    TRY(add_region(other, each));
    return FLASHSTORE_OK;
}

static void remove_regions(const gpu_state *state, flashstore_lineage *other)
{
    FOR_EACH_BLOCK(each, state)
    remove_region(other, each);
}

flashstore_status gpu_save_blocks(gpu_state *state, flashstore_lineage *other)
{
    flashstore_status status = add_regions(state, other);
    if (status == FLASHSTORE_OK)
        status = flashstore_save(other, NULL, NULL);
    remove_regions(state, other);
    return status;
}

flashstore_status gpu_fill_blocks(gpu_state *state, flashstore_lineage *other, uint64_t generation,
                                  const flashstore_restore_options *options)
{
    size_t count = 0;
    FOR_EACH_BLOCK(each, state)
    count++;
    const char **names = calloc(count + 1, sizeof *names);
    if (!names)
        return FAIL_NO_MEMORY();
    flashstore_restore_options chosen = *options;
    chosen.names = names;
    chosen.overwrite = true;
    FOR_EACH_BLOCK(each, state)
    names[chosen.name_count++] = each->name;
    flashstore_status status = other ? add_regions(state, other) : FLASHSTORE_OK;
    if (status == FLASHSTORE_OK && count > 0)
        status = flashstore_restore(other ? other : state->lineage, generation, &chosen);
    remove_regions(state, other);
    free(names);
    return status;
}
