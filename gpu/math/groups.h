/* Elements of 1, 2 or 4 bytes, and groups of them with a bit for each, as both encodings of a page
 * use them. */
#ifndef GPU_MATH_GROUPS_H
#define GPU_MATH_GROUPS_H

#include <stddef.h>

#include "gpu/math/portable.h"

enum {
    GROUP_ELEMENTS = 32
};

typedef uint16_t __attribute__((may_alias)) aliased_u16;
typedef uint32_t __attribute__((may_alias)) aliased_u32;

/* For these two, `elements` is aligned to an element's `bytes`. */
MATH_FUNCTION uint32_t element_at(const uint8_t *elements, uint32_t number, uint32_t bytes)
{
    if (bytes == 4)
        return ((const aliased_u32 *)elements)[number];
    return bytes == 2 ? ((const aliased_u16 *)elements)[number] : elements[number];
}

MATH_FUNCTION void element_set(uint8_t *elements, uint32_t number, uint32_t bytes, uint32_t value)
{
    if (bytes == 4)
        ((aliased_u32 *)elements)[number] = value;
    else if (bytes == 2)
        ((aliased_u16 *)elements)[number] = (uint16_t)value;
    else
        elements[number] = (uint8_t)value;
}

/* The same for quads in registers. */
MATH_FUNCTION uint32_t quad_element(const quad *quads, uint32_t number, uint32_t bytes)
{
    uint32_t byte = number * bytes;
    return quads[byte / QUAD_BYTES].words[byte / 4 % 4] >> byte % 4 * 8 &
           (uint32_t)((1ULL << 8 * bytes) - 1);
}

MATH_FUNCTION uint32_t count_bits(uint32_t word)
{
#ifdef __CUDACC__
    return (uint32_t)__popc(word);
#else
    return (uint32_t)__builtin_popcount(word);
#endif
}

/* `word` is not 0. */
MATH_FUNCTION uint32_t lowest_bit(uint32_t word)
{
#ifdef __CUDACC__
    return (uint32_t)__ffs((int)word) - 1;
#else
    return (uint32_t)__builtin_ctz(word);
#endif
}

#endif
