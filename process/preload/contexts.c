#include "process/preload/contexts.h"

#include <stdatomic.h>

enum {
    MAX_CONTEXTS = 256
};

static _Atomic CUcontext created[MAX_CONTEXTS];

static bool replace(CUcontext old, CUcontext new)
{
    for (int i = 0; i < MAX_CONTEXTS; i++) {
        CUcontext expected = old;
        if (created[i] == old && atomic_compare_exchange_strong(&created[i], &expected, new))
            return true;
    }
    return false;
}

bool contexts_add(CUcontext context)
{
    return replace(NULL, context);
}

void contexts_remove(CUcontext context)
{
    replace(context, NULL);
}

static CUcontext primary_of(CUdevice gpu)
{
    CUcontext context = NULL;
    if (contexts_primary_is_active(gpu) &&
        driver.cuDevicePrimaryCtxRetain(&context, gpu) == CUDA_SUCCESS)
        driver.cuDevicePrimaryCtxRelease(gpu);
    return context;
}

bool contexts_current_is_primary(CUdevice *gpu)
{
    CUcontext current = NULL;
    return driver.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current &&
           driver.cuCtxGetDevice(gpu) == CUDA_SUCCESS && *gpu < MAX_GPUS &&
           current == primary_of(*gpu);
}

bool contexts_primary_is_active(CUdevice gpu)
{
    unsigned flags;
    int is_active = 0;
    return driver.cuDevicePrimaryCtxGetState(gpu, &flags, &is_active) == CUDA_SUCCESS && is_active;
}

static CUresult wait_for(CUcontext context)
{
    if (!context)
        return CUDA_SUCCESS;
    CUresult result = driver.cuCtxPushCurrent(context);
    if (result == CUDA_SUCCESS) {
        result = driver.cuCtxSynchronize();
        driver.cuCtxPopCurrent(&context);
    }
    return result;
}

CUresult contexts_wait_for_gpu(CUdevice gpu)
{
    return wait_for(primary_of(gpu));
}

CUresult contexts_wait_for_all(void)
{
    int count = 0;
    CUresult result = driver.cuDeviceGetCount(&count);
    for (CUdevice gpu = 0; result == CUDA_SUCCESS && gpu < count; gpu++)
        result = contexts_wait_for_gpu(gpu);
    for (int i = 0; result == CUDA_SUCCESS && i < MAX_CONTEXTS; i++)
        result = wait_for(created[i]);
    return result;
}
