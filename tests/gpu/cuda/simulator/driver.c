/* The driver's devices, contexts and handles. */
#include "tests/gpu/cuda/simulator/driver.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Most arguments make no difference where nothing is ever pending. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

simulator simulator_state = {.compute_major = 9, .gpu_count = 1};
_Thread_local int context_depth;
static _Thread_local int context_stack[16]; /* from 1 */
static char gpus[SIMULATOR_GPUS];           /* a handle is the address of its GPU */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

int lock_simulator(void)
{
    return pthread_mutex_lock(&lock);
}

void unlock_simulator(const int *unused)
{
    if (gettid() == getpid())
        simulator_state.context_depth = context_depth;
    pthread_mutex_unlock(&lock);
}

/* Defines a function of the driver that always succeeds. */
#define CERTAIN(name, parameters, effect)                                                          \
    CUresult name parameters                                                                       \
    {                                                                                              \
        ONE_AT_A_TIME();                                                                           \
        effect;                                                                                    \
        return CUDA_SUCCESS;                                                                       \
    }

#define FALLIBLE(name, parameters, effect) CERTAIN(name, parameters, MAY_FAIL(); effect)

int current_gpu(void)
{
    return context_stack[context_depth];
}

int gpu_of(const void *handle)
{
    uintptr_t gpu = (uintptr_t)handle - (uintptr_t)gpus;
    return gpu < SIMULATOR_GPUS ? (int)gpu : current_gpu();
}

static void *new_handle(int gpu)
{
    simulator_state.handles++;
    return &gpus[gpu];
}

static void push_context(CUcontext context)
{
    if (context)
        context_stack[++context_depth] = gpu_of(context);
}

static int attribute(CUdevice_attribute which)
{
    if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        return simulator_state.compute_major;
    return which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 2 : 0;
}

/* A test that runs the driver in other processes can make it seem another. */
static const char *setting(const char *variable, const char *usual)
{
    const char *value = getenv(variable);
    return value ? value : usual;
}

CERTAIN(cuInit, (unsigned Flags), )
CERTAIN(cuDriverGetVersion, (int *driverVersion),
        *driverVersion = CUDA_VERSION + atoi(setting("SIMULATOR_NEWER_BY", "0")))
CERTAIN(cuGetErrorString, (CUresult error, const char **pStr), *pStr = "simulated failure")
CERTAIN(cuDeviceGetCount, (int *count), *count = simulator_state.gpu_count)
CERTAIN(cuDeviceGet, (CUdevice * device, int ordinal), *device = ordinal)
CERTAIN(cuDeviceGetName, (char *name, int len, CUdevice dev),
        snprintf(name, (size_t)len, "%s", setting("SIMULATOR_NAME", "Simulator")))
CERTAIN(cuDeviceTotalMem, (size_t * bytes, CUdevice dev), *bytes = 1 << 30)
CERTAIN(cuDeviceGetAttribute, (int *pi, CUdevice_attribute attrib, CUdevice dev),
        *pi = attribute(attrib))

CERTAIN(cuDevicePrimaryCtxRetain, (CUcontext * pctx, CUdevice dev), *pctx = new_handle(dev))
CERTAIN(cuDevicePrimaryCtxRelease, (CUdevice dev), simulator_state.handles--)
CERTAIN(cuCtxSetCurrent, (CUcontext ctx), context_depth = 0; push_context(ctx))
CERTAIN(cuCtxPushCurrent, (CUcontext ctx), push_context(ctx))
CERTAIN(cuCtxPopCurrent, (CUcontext * pctx), context_depth--)
CERTAIN(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode * mode), )
FALLIBLE(cuCtxSynchronize, (void), )

FALLIBLE(cuModuleLoadData, (CUmodule * module, const void *image),
         *module = new_handle(current_gpu()))
CERTAIN(cuModuleUnload, (CUmodule hmod), simulator_state.handles--)
FALLIBLE(cuFuncSetAttribute, (CUfunction hfunc, CUfunction_attribute attrib, int value), )

FALLIBLE(cuStreamCreate, (CUstream * phStream, unsigned Flags),
         *phStream = new_handle(current_gpu()))
CERTAIN(cuStreamDestroy, (CUstream hStream), simulator_state.handles--)
CERTAIN(cuStreamSynchronize, (CUstream hStream), )

CERTAIN(cuStreamQuery, (CUstream hStream), )
FALLIBLE(cuStreamWaitEvent, (CUstream hStream, CUevent hEvent, unsigned Flags), )
CERTAIN(cuStreamGetCtx, (CUstream hStream, CUcontext *pctx), *pctx = (void *)&gpus[gpu_of(hStream)])
CERTAIN(cuStreamIsCapturing, (CUstream hStream, CUstreamCaptureStatus *captureStatus),
        *captureStatus = CU_STREAM_CAPTURE_STATUS_NONE)
CERTAIN(cuCtxGetCurrent, (CUcontext * pctx),
        *pctx = context_depth ? (void *)&gpus[current_gpu()] : NULL)

FALLIBLE(cuEventCreate, (CUevent * phEvent, unsigned Flags), *phEvent = new_handle(current_gpu()))
CERTAIN(cuEventDestroy, (CUevent hEvent), simulator_state.handles--)
FALLIBLE(cuEventRecord, (CUevent hEvent, CUstream hStream),
         if (gpu_of(hEvent) != gpu_of(hStream)) return CUDA_ERROR_INVALID_HANDLE)
FALLIBLE(cuEventQuery, (CUevent hEvent), )
FALLIBLE(cuEventSynchronize, (CUevent hEvent), )

/* NOLINTEND(misc-unused-parameters) */
