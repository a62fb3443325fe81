/* Seeded floats that are spread as a model's weights are, and sparse changes to them. */
#ifndef TESTS_HARNESS_WEIGHTS_H
#define TESTS_HARNESS_WEIGHTS_H

#include "format/encoding.h"
#include "tests/harness/harness.h"

/* Each lower exponent is half as likely, and one element in 256 is any bits at all. */
static inline void weights_fill(uint8_t *bytes, size_t size, page_encoding floats, uint64_t seed)
{
    const size_t width = floats == ENCODING_FLOAT32 ? 4 : 2;
    const uint32_t shift = floats == ENCODING_FLOAT32 ? 23 : floats == ENCODING_FLOAT16 ? 10 : 7;
    const uint32_t mask = floats == ENCODING_FLOAT16 ? 31 : 255;
    for (size_t at = 0; at < size; at += width) {
        uint64_t random = seeded_next(&seed);
        uint32_t element = (uint32_t)random;
        uint32_t exponent = mask / 2 - (uint32_t)__builtin_ctzll(random >> 40 | 1 << 14);
        if (random >> 32 & 255)
            element = (element & ~(mask << shift)) | exponent << shift;
        memcpy(bytes + at, &element, size - at < width ? size - at : width);
    }
}

/* Changes the lowest byte of so many elements, or fewer if one is drawn twice. */
static inline void weights_change(uint8_t *bytes, size_t size, size_t width, size_t count,
                                  uint64_t seed)
{
    for (size_t i = 0; i < count && size >= width; i++)
        bytes[seeded_below(&seed, size / width) * width]++;
}

#endif
