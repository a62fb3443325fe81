/* What nvcc made of each file in kernels/, for every architecture of the build. */
#ifndef GPU_CUDA_KERNEL_IMAGES_H
#define GPU_CUDA_KERNEL_IMAGES_H

#include <stdint.h>

extern const uint8_t blocks_image[];
extern const uint8_t checksum_image[];
extern const uint8_t cipher_image[];
extern const uint8_t coding_image[];
extern const uint8_t hash_image[];
extern const uint8_t move_image[];

#endif
