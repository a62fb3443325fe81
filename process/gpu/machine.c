#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "process/gpu/internal.h"

gpu_machine machine;

static CUcontext contexts[MAX_GPUS];

flashstore_status machine_check(CUresult result, const char *action)
{
    if (result == CUDA_SUCCESS)
        return FLASHSTORE_OK;
    return FAIL(FLASHSTORE_GPU, "cannot %s: %s (CUDA error %d)", action, driver_reason(result),
                result);
}

static void read_driver_version(void)
{
    char module[32] = "";
    FILE *file = fopen("/sys/module/nvidia/version", "re");
    if (file && fscanf(file, "%31s", module) != 1)
        *module = '\0';
    if (file)
        fclose(file);
    int cuda = 0;
    driver.cuDriverGetVersion(&cuda);
    snprintf(machine.driver_version, sizeof machine.driver_version, "%s%sfor CUDA %d.%d", module,
             *module ? " " : "", cuda / 1000, cuda % 1000 / 10);
}

flashstore_status machine_start(void)
{
    if (machine.gpu_count > 0)
        return FLASHSTORE_OK;
    void *library = dlopen(DRIVER_LIBRARY, RTLD_NOW);
    if (!library)
        return FAIL(FLASHSTORE_GPU, "there is no NVIDIA driver");
    machine.lock = dlsym(library, "cuCheckpointProcessLock");
    machine.checkpoint = dlsym(library, "cuCheckpointProcessCheckpoint");
    machine.restore = dlsym(library, "cuCheckpointProcessRestore");
    machine.unlock = dlsym(library, "cuCheckpointProcessUnlock");
    if (!driver_load(library, dlsym) || !machine.lock || !machine.checkpoint || !machine.restore ||
        !machine.unlock)
        return FAIL(FLASHSTORE_GPU, "the NVIDIA driver has no checkpoints: install 570 or later");
    TRY(machine_check(driver.cuInit(0), "start the NVIDIA driver"));
    int count;
    TRY(machine_check(driver.cuDeviceGetCount(&count), "count the GPUs"));
    count = count < MAX_GPUS ? count : MAX_GPUS;
    for (CUdevice gpu = 0; gpu < count; gpu++) {
        CUuuid uuid;
        TRY(machine_check(driver.cuDeviceGetUuid(&uuid, gpu), "identify a GPU"));
        memcpy(machine.gpus[gpu], uuid.bytes, UUID_BYTES);
        TRY(machine_check(driver.cuDeviceGetName(machine.names[gpu], sizeof *machine.names, gpu),
                          "identify a GPU"));
    }
    read_driver_version();
    machine.gpu_count = count;
    return FLASHSTORE_OK;
}

flashstore_status gpu_examine(void)
{
    return machine_start();
}

flashstore_status machine_enter(CUdevice gpu)
{
    if (!contexts[gpu])
        TRY(machine_check(driver.cuDevicePrimaryCtxRetain(&contexts[gpu], gpu),
                          "make a context of flashstore's own beside the program's"));
    return machine_check(driver.cuCtxSetCurrent(contexts[gpu]), "use a GPU");
}

uint64_t machine_free_bytes(CUdevice gpu)
{
    size_t free_bytes = 0, total_bytes;
    if (contexts[gpu] && driver.cuCtxSetCurrent(contexts[gpu]) == CUDA_SUCCESS)
        driver.cuMemGetInfo(&free_bytes, &total_bytes);
    return free_bytes;
}
