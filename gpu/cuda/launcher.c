#include "gpu/cuda/launcher.h"

#include "gpu/cuda/kernel_images.h"
#include "gpu/cuda/kernels/arguments.h"
#include "support/array.h"

typedef struct kernel_traits {
    const uint8_t *image;
    const char *name;
    uint32_t threads;
    uint32_t table_bytes; /* of shared memory, which each block fills first */
} kernel_traits;

static const kernel_traits kernels[KERNEL_COUNT] = {
    [KERNEL_HASH] = {hash_image, "hash_pages", HASH_THREADS, 0},
    [KERNEL_PREPARE] = {cipher_image, "prepare_keys", CIPHER_THREADS, sizeof(aes_tables)},
    [KERNEL_CIPHER] = {cipher_image, "cipher_pages", CIPHER_THREADS, sizeof(aes_tables)},
    [KERNEL_GATHER] = {move_image, "gather_fragments", MOVE_THREADS, 0},
    [KERNEL_SCATTER] = {move_image, "scatter_fragments", MOVE_THREADS, 0},
    [KERNEL_COPY] = {move_image, "copy_control", MOVE_THREADS, 0},
    [KERNEL_CHECKSUM] = {checksum_image, "sum_blocks", CHECKSUM_THREADS, 0},
    [KERNEL_SEAL_BLOCKS] = {blocks_image, "seal_blocks", CIPHER_THREADS, sizeof(aes_tables)},
    [KERNEL_OPEN_BLOCKS] = {blocks_image, "open_blocks", CIPHER_THREADS, sizeof(aes_tables)},
    [KERNEL_ENCODE] = {coding_image, "encode_pages", CODING_THREADS, 0},
    [KERNEL_DECODE] = {coding_image, "decode_pages", CODING_THREADS, 0},
};

static flashstore_status load_module(const uint8_t *image, CUmodule *module)
{
    CUmodule loaded;
    flashstore_status status =
        driver_check(cuda_driver.cuModuleLoadData(&loaded, image), "load the GPU's kernels");
    if (status == FLASHSTORE_GPU)
        return FAIL(FLASHSTORE_GPU,
                    "%s; they need a driver for CUDA %d.%d, and a build with this GPU in "
                    "CMAKE_CUDA_ARCHITECTURES",
                    flashstore_error_message(), CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
    *module = status == FLASHSTORE_OK ? loaded : NULL;
    return status;
}

flashstore_status launcher_load(launcher *self, uint32_t multiprocessors)
{
    self->multiprocessors = multiprocessors;
    CUmodule module = NULL;
    for (int i = 0; i < KERNEL_COUNT; i++) {
        if (i == 0 || kernels[i].image != kernels[i - 1].image) {
            TRY(load_module(kernels[i].image, &self->modules[i]));
            module = self->modules[i];
        }
        TRY(driver_check(
            cuda_driver.cuModuleGetFunction(&self->functions[i], module, kernels[i].name),
            "find a kernel"));
        if (kernels[i].table_bytes)
            TRY(driver_check(
                cuda_driver.cuFuncSetAttribute(self->functions[i],
                                               CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                               (int)kernels[i].table_bytes),
                "reserve shared memory for the cipher"));
    }
    return FLASHSTORE_OK;
}

void launcher_release(launcher *self)
{
    for (int i = 0; i < KERNEL_COUNT; i++)
        if (self->modules[i])
            cuda_driver.cuModuleUnload(self->modules[i]);
}

/* A small launch is spread thinly over the SMs. A large one gets many short blocks, so that other
 * launches can run in between. Kernels whose blocks must each fill tables get at most one block for
 * each SM. */
static uint32_t grid_size(const launcher *self, const kernel_traits *traits, uint32_t warps)
{
    uint64_t spread = min_u64(warps, self->multiprocessors);
    uint64_t full = divide_up(warps, traits->threads / WARP_THREADS);
    return (uint32_t)(traits->table_bytes ? spread : max_u64(spread, full));
}

flashstore_status launch(const launcher *self, CUstream stream, kernel which, uint32_t warps,
                         uint32_t max_blocks, void *arguments)
{
    if (warps == 0)
        return FLASHSTORE_OK;
    const kernel_traits *traits = &kernels[which];
    uint32_t blocks =
        (uint32_t)min_u64(grid_size(self, traits, warps), max_blocks ? max_blocks : UINT32_MAX);
    return driver_check(cuda_driver.cuLaunchKernel(self->functions[which], blocks, 1, 1,
                                                   traits->threads, 1, 1, traits->table_bytes,
                                                   stream, &arguments, NULL),
                        "launch a kernel");
}
