/* The benchmarks' data, as C and as CUDA. */
#ifndef BENCH_PLATFORM_PATTERN_H
#define BENCH_PLATFORM_PATTERN_H

#include <stdint.h>

#ifdef __CUDACC__
#define PATTERN_FUNCTION static inline __host__ __device__
#else
#define PATTERN_FUNCTION static inline
#endif

#define POISON_BYTE 0xa5

/* Each step is a bijection that keeps zero in place. So no word is zero, and none repeats for seeds
 * below 2^20 and indexes below 2^43. */
PATTERN_FUNCTION uint64_t pattern_word(uint64_t seed, uint64_t index)
{
    uint64_t word = ((seed << 44) + index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    word = (word ^ (word >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return word ^ (word >> 32);
}

#endif
