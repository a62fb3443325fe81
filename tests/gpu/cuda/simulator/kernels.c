/* The driver's modules and launches, on the kernels' own source. */
#include "tests/gpu/cuda/simulator/driver.h"
#include "tests/gpu/cuda/simulator/threads.h"

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "gpu/cuda/kernels/blocks.cu"
#include "gpu/cuda/kernels/checksum.cu"
#include "gpu/cuda/kernels/cipher.cu"
#include "gpu/cuda/kernels/coding.cu"
#include "gpu/cuda/kernels/hash.cu"
#include "gpu/cuda/kernels/move.cu"
/* NOLINTEND(bugprone-suspicious-include) */
#include "support/array.h"

enum {
    /* Fewer than a launch asks for, so that every loop over the grid goes round again. */
    MAX_BLOCKS = 3
};

aes_tables shared_tables[1];

struct CUfunc_st {
    const char *name;
    void (*run)(const void *arguments);
    int gpu;
};

#define KERNELS(X)                                                                                 \
    X(hash_pages, hash_arguments)                                                                  \
    X(prepare_keys, prepare_arguments)                                                             \
    X(cipher_pages, cipher_arguments)                                                              \
    X(gather_fragments, move_arguments)                                                            \
    X(scatter_fragments, move_arguments)                                                           \
    X(copy_control, copy_arguments)                                                                \
    X(seal_blocks, block_arguments)                                                                \
    X(open_blocks, block_arguments)                                                                \
    X(encode_pages, coding_arguments)                                                              \
    X(decode_pages, coding_arguments)                                                              \
    X(sum_blocks, checksum_arguments)

#define DEFINE_RUN(name, type)                                                                     \
    static void run_##name(const void *arguments)                                                  \
    {                                                                                              \
        name(*(const type *)arguments);                                                            \
    }
KERNELS(DEFINE_RUN)

#define LIST(name, type) {#name, run_##name, 0},
static const struct CUfunc_st functions[] = {KERNELS(LIST)};
static struct CUfunc_st loaded[SIMULATOR_GPUS][COUNT_OF(functions)];

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    ONE_AT_A_TIME();
    MAY_FAIL();
    for (size_t i = 0; hmod && i < COUNT_OF(functions); i++) {
        if (strcmp(functions[i].name, name) == 0) {
            *hfunc = &loaded[gpu_of(hmod)][i];
            **hfunc = (struct CUfunc_st){functions[i].name, functions[i].run, gpu_of(hmod)};
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    ONE_AT_A_TIME();
    MAY_FAIL();
    if (!gridDimX || gridDimY * gridDimZ * blockDimY * blockDimZ != 1 || !hStream || extra ||
        sharedMemBytes > sizeof shared_tables)
        return CUDA_ERROR_INVALID_VALUE;
    if (f->gpu != current_gpu() || gpu_of(hStream) != current_gpu())
        return CUDA_ERROR_INVALID_HANDLE;
    hide_other_gpus(true);
    memset(shared_tables, 0, sizeof shared_tables);
    run_grid(f->run, kernelParams[0], at_most(gridDimX, MAX_BLOCKS), blockDimX);
    hide_other_gpus(false);
    return CUDA_SUCCESS;
}
