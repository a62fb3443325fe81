#include "gpu/cuda/copies.h"

#include <stdlib.h>

flashstore_status copy_list_allocate(copy_list *list, size_t capacity)
{
    list->host = calloc(capacity, sizeof *list->host);
    list->gpu = calloc(capacity, sizeof *list->gpu);
    list->sizes = calloc(capacity, sizeof *list->sizes);
    return list->host && list->gpu && list->sizes ? FLASHSTORE_OK : FAIL_NO_MEMORY();
}

void copy_list_free(copy_list *list)
{
    free(list->host);
    free(list->gpu);
    free(list->sizes);
}

void copy_list_add(copy_list *list, const void *host, const void *gpu, size_t size)
{
    size_t last = list->count - 1;
    if (list->count > 0 && list->host[last] + list->sizes[last] == (CUdeviceptr)host &&
        list->gpu[last] + list->sizes[last] == (CUdeviceptr)gpu) {
        list->sizes[last] += size;
    } else if (size > 0) {
        list->host[list->count] = (CUdeviceptr)host;
        list->gpu[list->count] = (CUdeviceptr)gpu;
        list->sizes[list->count++] = size;
    }
}

static CUresult queue_each(const copy_list *list, bool to_gpu, CUstream stream)
{
    const CUdeviceptr *to = to_gpu ? list->gpu : list->host,
                      *from = to_gpu ? list->host : list->gpu;
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; i < list->count && result == CUDA_SUCCESS; i++)
        result = cuda_driver.cuMemcpyAsync(to[i], from[i], list->sizes[i], stream);
    return result;
}

static CUresult queue_together(const copy_list *list, bool to_gpu, CUstream stream)
{
#if CUDA_VERSION >= 12080
    typedef CUresult copy_batch_fn(CUdeviceptr *, CUdeviceptr *, size_t *, size_t,
                                   CUmemcpyAttributes *, size_t *, size_t, size_t *, CUstream);
    /* The flag keeps small copies off the SMs. */
    CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
                                     .flags = CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE};
    size_t first = 0, failed;
    CUresult result = ((copy_batch_fn *)cuda_driver.copy_batch)(
        to_gpu ? list->gpu : list->host, to_gpu ? list->host : list->gpu, list->sizes, list->count,
        &attributes, &first, 1, &failed, stream);
    /* A container's libcuda can be newer than the kernel's driver, and then has the call but cannot
     * run it. */
    if (result != CUDA_ERROR_NOT_SUPPORTED && result != CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER)
        return result;
#endif
    return queue_each(list, to_gpu, stream);
}

flashstore_status copy_list_queue(copy_list *list, bool to_gpu, CUstream stream)
{
    CUresult result = list->count > 1 && driver_table.copy_batch
                          ? queue_together(list, to_gpu, stream)
                          : queue_each(list, to_gpu, stream);
    list->count = 0;
    return driver_check(result, to_gpu ? "copy to the GPU" : "copy from the GPU");
}
