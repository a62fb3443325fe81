/* What lets the arithmetic in this folder compile both as C and as CUDA, so that tests on a CPU run
 * the code that a GPU runs. Words are little-endian, as both machines are. */
#ifndef GPU_MATH_PORTABLE_H
#define GPU_MATH_PORTABLE_H

#include <stdbool.h>
#include <stdint.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "flashstore needs a little-endian machine"
#endif

#ifdef __CUDACC__
#define MATH_FUNCTION static __device__ __forceinline__
#define MATH_TABLE static __device__ const
#else
#define MATH_FUNCTION static inline
#define MATH_TABLE static const
#endif

/* An array stays in a GPU's registers only while every index into it is a constant. */
#if defined(__CUDA_ARCH__)
#define UNROLLED _Pragma("unroll")
#define NOT_UNROLLED _Pragma("unroll 1")
#elif defined(__CUDACC__)
#define UNROLLED
#define NOT_UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 16")
#define NOT_UNROLLED
#endif

/* `bits` is from 1 to 31. */
MATH_FUNCTION uint32_t rotate_right(uint32_t word, uint32_t bits)
{
    return word >> bits | word << (32 - bits);
}

MATH_FUNCTION uint32_t swap_bytes(uint32_t word)
{
#ifdef __CUDACC__
    return __byte_perm(word, 0, 0x0123);
#else
    return __builtin_bswap32(word);
#endif
}

#endif
