#include "process/cuda_driver.h"

#include <stdint.h>

struct driver_functions driver;

/* cuda.h renames functions to their current versions, so a name is expanded before it is quoted. */
#define QUOTE(name) #name
#define FIND(name) missing += !(driver.name = (__typeof__(driver.name))find(library, QUOTE(name)));

bool driver_load(void *library, void *(*find)(void *, const char *))
{
    int missing = 0;
    DRIVER_FUNCTIONS(FIND)
    return missing == 0;
}

const char *driver_reason(CUresult result)
{
    const char *reason = NULL;
    driver.cuGetErrorString(result, &reason);
    return reason ? reason : "no reason given";
}

CUresult driver_create_shareable(CUdevice gpu, size_t size, bool is_for_rdma,
                                 CUmemGenericAllocationHandle *handle)
{
    const CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu},
        .allocFlags.gpuDirectRDMACapable = is_for_rdma};
    return driver.cuMemCreate(handle, size, &properties, 0);
}

CUresult driver_export(CUmemGenericAllocationHandle handle, int *descriptor)
{
    return driver.cuMemExportToShareableHandle(descriptor, handle,
                                               CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
}

CUresult driver_import(int descriptor, CUmemGenericAllocationHandle *handle)
{
    return driver.cuMemImportFromShareableHandle(handle, (void *)(intptr_t)descriptor,
                                                 CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
}
