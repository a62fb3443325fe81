/* Reads and copies bytes at any alignment with a GPU's wide, aligned accesses, yet touches nothing
 * outside them: their neighbours may be unmapped, or another thread's. */
#ifndef GPU_MATH_UNALIGNED_H
#define GPU_MATH_UNALIGNED_H

#include <stddef.h>

#include "gpu/math/portable.h"

enum {
    MAX_LOAD_WORDS = 16,
    COPIES_IN_FLIGHT = 4
};

/* A thread that hashes goes on to the following bytes, so have memory send those too. Older GPUs
 * may have too small a cache to keep so much for every thread. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define LOAD_QUAD "ld.global.L2::256B.v4.u32"
#else
#define LOAD_QUAD "ld.global.v4.u32"
#endif

MATH_FUNCTION void load_aligned(const uint8_t *source, uint32_t *words, uint32_t count)
{
    UNROLLED
    for (size_t i = 0; i < count; i += 4) {
#ifdef __CUDACC__
        asm volatile(LOAD_QUAD " {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[i]), "=r"(words[i + 1]), "=r"(words[i + 2]), "=r"(words[i + 3])
                     : "l"(source + 4 * i));
#else
        quad loaded = *(const quad *)(source + 4 * i);
        __builtin_memcpy(&words[i], &loaded, sizeof loaded);
#endif
    }
}

/* Loads one quad more than it returns, and drops the first `skew` bytes. */
MATH_FUNCTION void load_skewed(const uint8_t *aligned, uint32_t skew, uint32_t *words,
                               uint32_t count)
{
    uint32_t wide[MAX_LOAD_WORDS + 4];
    load_aligned(aligned, wide, count + 4);
    UNROLLED
    for (uint32_t i = 0; i < count + 2; i++)
        wide[i] = skew & 8 ? wide[i + 2] : wide[i];
    UNROLLED
    for (uint32_t i = 0; i < count + 1; i++)
        wide[i] = skew & 4 ? wide[i + 1] : wide[i];
    UNROLLED
    for (uint32_t i = 0; i < count; i++)
        words[i] = shift_pair(wide[i], wide[i + 1], skew % 4 * 8);
}

MATH_FUNCTION void load_bytewise(const uint8_t *source, uint32_t available, uint32_t *words,
                                 uint32_t count)
{
    UNROLLED
    for (uint32_t i = 0; i < count; i++) {
        words[i] = 0;
        UNROLLED
        for (uint32_t byte = 0; byte < 4; byte++)
            if (4 * i + byte < available)
                words[i] |= (uint32_t)source[4 * i + byte] << 8 * byte;
    }
}

/* Reads `count` words from `offset` of `length` bytes, with zeros for what lies past their end.
 * `count` is a constant multiple of 4, up to MAX_LOAD_WORDS. */
MATH_FUNCTION void load_words(const uint8_t *bytes, uint32_t length, uint32_t offset,
                              uint32_t *words, uint32_t count)
{
    const uint8_t *source = bytes + offset;
    uint32_t skew = (uint32_t)((uintptr_t)source % QUAD_BYTES);
    uint32_t end = offset + 4 * count;
    if (skew == 0 && end <= length)
        load_aligned(source, words, count);
    else if (skew <= offset && end + QUAD_BYTES - skew <= length)
        load_skewed(source - skew, skew, words, count);
    else
        load_bytewise(source, length - offset, words, count);
}

/* One thread's part of a warp's copy. A NULL `source` stands for zeros. */
MATH_FUNCTION void copy_in_warp(uint8_t *destination, const uint8_t *source, uint32_t length,
                                uint32_t thread)
{
    uint32_t head = at_most((uint32_t)(-(uintptr_t)destination % QUAD_BYTES), length);
    uint32_t tail = length - (length - head) % QUAD_BYTES;
    uint32_t edge = thread < head ? thread : tail + thread - head;
    if (edge < length)
        destination[edge] = source ? source[edge] : 0;

    const uint32_t row = WARP_THREADS * QUAD_BYTES;
    for (uint32_t offset = head + thread * QUAD_BYTES; offset < tail;
         offset += COPIES_IN_FLIGHT * row) {
        quad held[COPIES_IN_FLIGHT] = {{{0}}};
        UNROLLED
        for (uint32_t i = 0, at = offset; i < COPIES_IN_FLIGHT; i++, at += row)
            if (source && at < tail)
                load_words(source, length, at, held[i].words, 4);
        UNROLLED
        for (uint32_t i = 0, at = offset; i < COPIES_IN_FLIGHT; i++, at += row)
            if (at < tail)
                *(quad *)(destination + at) = held[i];
    }
}

#endif
