/* What the driver says about a GPU, without a context. */
#ifndef GPU_CUDA_DESCRIBE_H
#define GPU_CUDA_DESCRIBE_H

#include <flashstore/system.h>

#include "gpu/cuda/driver.h"

/* cuda_describe_gpu() without the confidential mode, which is slow to ask for. Starts the driver.
 */
MUST_CHECK flashstore_status describe_hardware(uint32_t gpu, CUdevice *handle,
                                               flashstore_gpu_info *info);

/* The NUMA node that is nearest to it, or ANY_NUMA_NODE. */
int describe_numa_node(CUdevice gpu);

#endif
