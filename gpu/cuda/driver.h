/* NVIDIA's driver, found at run time, so that the library loads where there is none. Its API keeps
 * no "last error" and no current device, which could leak into the application's. Thread-safe. */
#ifndef GPU_CUDA_DRIVER_H
#define GPU_CUDA_DRIVER_H

#include <cuda.h>

#include "support/error.h"

#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxSynchronize)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDeviceTotalMem)                                                                            \
    X(cuDriverGetVersion)                                                                          \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventQuery)                                                                                \
    X(cuEventRecord)                                                                               \
    X(cuEventSynchronize)                                                                          \
    X(cuFuncSetAttribute)                                                                          \
    X(cuGetErrorString)                                                                            \
    X(cuInit)                                                                                      \
    X(cuLaunchKernel)                                                                              \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemFreeHost)                                                                               \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemHostRegister)                                                                           \
    X(cuMemHostUnregister)                                                                         \
    X(cuMemcpyAsync)                                                                               \
    X(cuMemcpyDtoHAsync)                                                                           \
    X(cuMemcpyHtoDAsync)                                                                           \
    X(cuMemsetD8Async)                                                                             \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleUnload)                                                                              \
    X(cuPointerGetAttributes)                                                                      \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamGetCtx)                                                                              \
    X(cuStreamIsCapturing)                                                                         \
    X(cuStreamQuery)                                                                               \
    X(cuStreamWaitEvent)                                                                           \
    X(cuStreamSynchronize)                                                                         \
    X(cuThreadExchangeStreamCaptureMode)

typedef struct driver_functions {
#define DECLARE(name) __typeof__(name) *(name);
    DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
    void *copy_batch; /* cuMemcpyBatchAsync as CUDA 12.8 has it, or NULL in an older driver */
} driver_functions;

/* Complete once driver_start() has succeeded, or driver_in_process() has returned true. */
extern driver_functions driver_table;
extern _Thread_local uint64_t driver_call_count;

/* Every call goes through this, and so is counted for its thread. */
#define cuda_driver (*(driver_call_count++, &driver_table))

/* Loads and initialises the driver. */
MUST_CHECK flashstore_status driver_start(void);

/* Whether anyone has loaded the driver, which need not be initialised. Quick either way. */
bool driver_in_process(void);

/* Unless `result` is success, fails with "cannot <action>: <the driver's reason>". */
MUST_CHECK flashstore_status driver_check(CUresult result, const char *action);

/* The calling thread's state before driver_enter(), which driver_leave() restores. */
typedef struct driver_scope {
    CUstreamCaptureMode capture_mode;
    bool changed_nothing;
} driver_scope;

/* Makes `context` current until driver_leave(). The calls in between, except cuCtxSynchronize(), do
 * not invalidate a CUDA graph that the application is capturing. It sets no error message, so that
 * clean-ups can use it. */
MUST_CHECK CUresult driver_enter(CUcontext context, driver_scope *scope);

void driver_leave(driver_scope *scope);

/* Makes `context` current until the next call, so that driver_enter() costs no driver call on this
 * thread. NULL unbinds the thread. If binding fails, driver_enter() works as usual. */
void driver_bind_thread(CUcontext context);

#endif
