/* What `flashstore run` needs of the driver: memory that processes share, and checkpoints.
 *
 * Each physical allocation is a file in $SIMULATOR_FOLDER, which counts as used while anyone has it
 * open or mapped. A file there with the name of a checkpoint function, or "Import", makes that
 * function fail. With "hold" before the name, a checkpoint function waits until the file has gone.
 */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/gpu/cuda/simulator/driver.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

#define MEMORY_PREFIX "memory-"
#define EXPORTED __attribute__((visibility("default")))

enum {
    TOTAL_BYTES = 128 << 20,
    IMPORTED = 1 << 30 /* in a handle, which is otherwise a descriptor */
};

static int descriptor_of(CUmemGenericAllocationHandle handle)
{
    return (int)handle & ~IMPORTED;
}

static const char *folder(void)
{
    const char *named = getenv("SIMULATOR_FOLDER");
    return named ? named : "";
}

static CUresult outcome_of(const char *function)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder(), function);
    return access(path, F_OK) == 0 ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

static size_t free_bytes(void)
{
    size_t used = 0;
    DIR *files = opendir(folder());
    if (!files)
        return 0;
    for (const struct dirent *entry; (entry = readdir(files));) {
        struct stat status;
        int file = openat(dirfd(files), entry->d_name, O_RDONLY | O_CLOEXEC);
        if (strstr(entry->d_name, MEMORY_PREFIX) && flock(file, LOCK_EX | LOCK_NB) == 0)
            unlinkat(dirfd(files), entry->d_name, 0);
        else if (fstat(file, &status) == 0 && S_ISREG(status.st_mode))
            used += (size_t)status.st_size;
        close(file);
    }
    closedir(files);
    return used < TOTAL_BYTES ? TOTAL_BYTES - used : 0;
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    *free = free_bytes();
    *total = TOTAL_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags)
{
    char path[PATH_MAX], name[PATH_MAX];
    snprintf(path, sizeof path, "%s/XXXXXX", folder());
    int file = size <= free_bytes() ? mkostemp(path, O_CLOEXEC) : -1;
    if (file < 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    snprintf(name, sizeof name, "%s/" MEMORY_PREFIX "%s", folder(), strrchr(path, '/') + 1);
    if (flock(file, LOCK_SH) != 0 || ftruncate(file, (off_t)size) != 0 || rename(path, name) != 0)
        abort();
    *handle = (unsigned)file;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    return close(descriptor_of(handle)) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemExportToShareableHandle(void *shareableHandle, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType handleType,
                                      unsigned long long flags)
{
    if (handle & IMPORTED)
        return CUDA_ERROR_INVALID_VALUE;
    *(int *)shareableHandle = fcntl(descriptor_of(handle), F_DUPFD_CLOEXEC, 0);
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *osHandle,
                                        CUmemAllocationHandleType shHandleType)
{
    if (outcome_of("Import") != CUDA_SUCCESS)
        return CUDA_ERROR_UNKNOWN;
    int file = fcntl((int)(intptr_t)osHandle, F_DUPFD_CLOEXEC, 0);
    *handle = (unsigned)file | IMPORTED;
    return file < 0 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

static void *reserve(CUdeviceptr address, size_t size)
{
    return mmap((void *)address, size, PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0), -1, 0);
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags)
{
    *ptr = (uintptr_t)reserve(0, size);
    return (void *)*ptr == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size)
{
    return munmap((void *)ptr, size) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    ONE_AT_A_TIME();
    if (mmap((void *)ptr, size, PROT_NONE, MAP_SHARED | MAP_FIXED, descriptor_of(handle),
             (off_t)offset) == MAP_FAILED)
        return CUDA_ERROR_INVALID_VALUE;
    return record_allocation(
        (simulated_allocation){(void *)ptr, size, ON_GPU, current_gpu(), true});
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
    int rights =
        desc->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? PROT_READ | PROT_WRITE : PROT_READ;
    return mprotect((void *)ptr, size, rights) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size)
{
    ONE_AT_A_TIME();
    for (int i = 0; i < SIMULATOR_ALLOCATIONS; i++)
        if ((uintptr_t)simulator_state.allocations[i].memory - ptr < size)
            simulator_state.allocations[i].memory = NULL;
    reserve(ptr, size);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags)
{
    return cuMemAlloc(dptr, bytesize);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr)
{
    memcpy(pHandle, &dptr, sizeof dptr);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    *device = current_gpu();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev)
{
    memset(uuid, dev + 1, sizeof *uuid);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned *flags, int *active)
{
    *active = 1;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    *phGraph = NULL;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *symbolStatus)
{
    *pfn = strcmp(symbol, "cuMemAlloc") == 0 ? (void *)cuMemAlloc : NULL;
    return *pfn ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

/* All other memory is the process's own already. The names are set apart from the header's, since
 * older ones lack them. */
#define CHECKPOINT_STEP(step)                                                                      \
    EXPORTED CUresult simulate##step(int pid, void *options) __asm__("cuCheckpointProcess" #step); \
    CUresult simulate##step(int pid, void *options)                                                \
    {                                                                                              \
        while (outcome_of("hold" #step) != CUDA_SUCCESS)                                           \
            usleep(1000);                                                                          \
        return outcome_of(#step);                                                                  \
    }

CHECKPOINT_STEP(Lock)
CHECKPOINT_STEP(Checkpoint)
CHECKPOINT_STEP(Restore)
CHECKPOINT_STEP(Unlock)

/* NOLINTEND(misc-unused-parameters) */
