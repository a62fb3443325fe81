/* The driver's functions that the supervisor and the preloaded library call themselves. */
#ifndef PROCESS_CUDA_DRIVER_H
#define PROCESS_CUDA_DRIVER_H

#include <cuda.h>
#include <stdbool.h>

#define DRIVER_LIBRARY "libcuda.so.1"

#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxSetCurrent)                                                                             \
    X(cuCtxSynchronize)                                                                            \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetUuid)                                                                             \
    X(cuDevicePrimaryCtxGetState)                                                                  \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDriverGetVersion)                                                                          \
    X(cuGetErrorString)                                                                            \
    X(cuInit)                                                                                      \
    X(cuMemAddressFree)                                                                            \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemCreate)                                                                                 \
    X(cuMemExportToShareableHandle)                                                                \
    X(cuMemGetInfo)                                                                                \
    X(cuMemImportFromShareableHandle)                                                              \
    X(cuMemMap)                                                                                    \
    X(cuMemRelease)                                                                                \
    X(cuMemSetAccess)                                                                              \
    X(cuMemUnmap)

enum {
    MAX_GPUS = 64
};

/* Complete once driver_load() has returned true. */
extern struct driver_functions {
#define DECLARE(name) __typeof__(name) *(name);
    DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
} driver;

/* `find` is dlsym(). */
bool driver_load(void *library, void *(*find)(void *, const char *));

/* Never NULL. */
const char *driver_reason(CUresult result);

/* Creates memory that another process can map. */
CUresult driver_create_shareable(CUdevice gpu, size_t size, bool is_for_rdma,
                                 CUmemGenericAllocationHandle *handle);

CUresult driver_export(CUmemGenericAllocationHandle handle, int *descriptor);

/* The descriptor stays the caller's. A handle that was imported cannot be exported again. */
CUresult driver_import(int descriptor, CUmemGenericAllocationHandle *handle);

#endif
