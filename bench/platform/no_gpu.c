/* Takes the place of gpu.cu in a build without CUDA. */
#include "platform/platform.h"

const platform *platform_gpu(void)
{
    return NULL;
}
