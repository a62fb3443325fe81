/* Lossless coding of floats. Most exponents in a page of weights lie in a window of seven, and take
 * a code of three bits. The others are escapes, which are listed at the end. A page is coded in
 * groups of 32 elements: one for a GPU's thread, or for one step of a processor's vectors. */
#ifndef GPU_MATH_FLOATS_H
#define GPU_MATH_FLOATS_H

#include "format/encoding.h"
#include "gpu/math/groups.h"

enum {
    CODE_BITS = 3,
    ESCAPE_CODE = 7, /* also the width of the window */
    MAX_PLANES = 6,
    EXPONENTS = 256,
    EXPONENT_SAMPLES = 512
};

/* With its sign rotated to the lowest bit, an element's top byte is its exponent and then
 * `spare_bits` of its mantissa. */
typedef struct float_shape {
    uint32_t bytes;
    uint32_t spare_bits;
} float_shape;

MATH_FUNCTION float_shape float_shape_of(uint32_t encoding)
{
    float_shape shape = {encoding == ENCODING_FLOAT32 ? 4U : 2U,
                         encoding == ENCODING_FLOAT16 ? 3U : 0U};
    return shape;
}

/* Where the parts of a coded page start. The rows start at 0. */
typedef struct float_layout {
    uint32_t groups;
    uint32_t planes;
    uint32_t rest; /* the page's bytes after its last whole group */
    uint32_t window;
    uint32_t escapes;
} float_layout;

MATH_FUNCTION uint32_t float_group_bytes(float_shape shape)
{
    return GROUP_ELEMENTS * shape.bytes;
}

MATH_FUNCTION uint32_t float_row_bytes(float_shape shape)
{
    return GROUP_ELEMENTS * (shape.bytes - 1);
}

MATH_FUNCTION uint32_t float_plane_bytes(float_shape shape)
{
    return 4 * (CODE_BITS + shape.spare_bits);
}

MATH_FUNCTION float_layout float_layout_of(float_shape shape, uint32_t page_bytes)
{
    float_layout layout;
    layout.groups = page_bytes / float_group_bytes(shape);
    layout.planes = layout.groups * float_row_bytes(shape);
    layout.rest = layout.planes + layout.groups * float_plane_bytes(shape);
    layout.window = layout.rest + page_bytes % float_group_bytes(shape);
    layout.escapes = layout.window + 1;
    return layout;
}

/* A coded page must save more than its table's entry grows by. */
MATH_FUNCTION bool floats_are_smaller(uint32_t coded_bytes, uint32_t page_bytes)
{
    return coded_bytes + PAGE_ALIGNMENT <= page_bytes;
}

/* The highest exponent at which a window may start. */
MATH_FUNCTION uint32_t float_last_window(float_shape shape)
{
    return (uint32_t)(EXPONENTS >> shape.spare_bits) - ESCAPE_CODE;
}

MATH_FUNCTION uint32_t float_exponent_shift(float_shape shape)
{
    return 8 * shape.bytes - 9 + shape.spare_bits;
}

MATH_FUNCTION uint32_t float_exponent(float_shape shape, uint32_t element)
{
    return element >> float_exponent_shift(shape) & 255U >> shape.spare_bits;
}

/* The samples move through the groups and through the places in a group, so that they do not keep
 * to a few columns of a matrix. */
MATH_FUNCTION uint32_t float_sample(float_shape shape, const uint8_t *page, uint32_t groups,
                                    uint32_t sample)
{
    uint32_t element =
        sample * groups / EXPONENT_SAMPLES * GROUP_ELEMENTS + sample % GROUP_ELEMENTS;
    return float_exponent(shape, element_at(page, element, shape.bytes));
}

/* The best window has the highest score: it holds the most samples and, of equals, is the lowest.
 */
MATH_FUNCTION uint32_t float_window_score(const uint32_t *histogram, uint32_t window)
{
    uint32_t samples = 0;
    UNROLLED_BY(16)
    for (uint32_t i = 0; i < ESCAPE_CODE; i++)
        samples += histogram[window + i];
    return samples << 8 | (255 - window);
}

MATH_FUNCTION uint32_t float_window_of(uint32_t score)
{
    return 255 - (score & 255);
}

/* Here and below, a bit of the result stands for each escape of a group. */
MATH_FUNCTION uint32_t floats_find_escapes(float_shape shape, const uint8_t *group, uint32_t window)
{
    uint32_t escapes = 0;
    UNROLLED_BY(16)
    for (uint32_t number = 0; number < 2 * shape.bytes; number++) {
        const quad loaded = ((const quad *)group)[number];
        UNROLLED_BY(16)
        for (uint32_t i = 0; i < QUAD_BYTES / shape.bytes; i++) {
            uint32_t exponent = float_exponent(shape, quad_element(&loaded, i, shape.bytes));
            escapes |= (uint32_t)(exponent - window >= ESCAPE_CODE)
                       << (number * QUAD_BYTES / shape.bytes + i);
        }
    }
    return escapes;
}

MATH_FUNCTION uint32_t floats_escapes_in(const uint8_t *planes)
{
    return element_at(planes, 0, 4) & element_at(planes, 1, 4) & element_at(planes, 2, 4);
}

/* Writes a group's rows and planes. The group and the rows are aligned as quads, and the planes as
 * words. */
MATH_FUNCTION void floats_split_group(float_shape shape, const uint8_t *group, uint32_t window,
                                      uint8_t *rows, uint8_t *planes)
{
    const uint32_t bits = 8 * shape.bytes;
    uint32_t plane[MAX_PLANES] = {0};
    UNROLLED_BY(16)
    for (uint32_t half = 0; half < 2; half++) {
        quad loaded[4] = {{{0}}}, row[3] = {{{0}}};
        UNROLLED_BY(16)
        for (uint32_t i = 0; i < shape.bytes; i++)
            loaded[i] = ((const quad *)group)[half * shape.bytes + i];
        UNROLLED_BY(16)
        for (uint32_t i = 0; i < QUAD_BYTES; i++) {
            uint32_t element = quad_element(loaded, i, shape.bytes);
            uint32_t rotated = element << 1 | element >> (bits - 1);
            UNROLLED_BY(16)
            for (uint32_t j = 0; j < shape.bytes - 1; j++)
                row[j].words[i / 4] |= (rotated >> 8 * j & 255) << i % 4 * 8;
            uint32_t code = at_most(float_exponent(shape, element) - window, ESCAPE_CODE) |
                            rotated >> (bits - 8) << CODE_BITS;
            UNROLLED_BY(16)
            for (uint32_t j = 0; j < CODE_BITS + shape.spare_bits; j++)
                plane[j] |= (code >> j & 1) << (half * QUAD_BYTES + i);
        }
        UNROLLED_BY(16)
        for (uint32_t j = 0; j < shape.bytes - 1; j++)
            ((quad *)rows)[2 * j + half] = row[j];
    }
    UNROLLED_BY(16)
    for (uint32_t j = 0; j < CODE_BITS + shape.spare_bits; j++)
        element_set(planes, j, 4, plane[j]);
}

/* Undoes that, and leaves the escapes with an exponent of 0. */
MATH_FUNCTION void floats_join_group(float_shape shape, const uint8_t *rows, const uint8_t *planes,
                                     uint32_t window, uint8_t *group)
{
    const uint32_t bits = 8 * shape.bytes;
    uint32_t plane[MAX_PLANES] = {0};
    UNROLLED_BY(16)
    for (uint32_t j = 0; j < CODE_BITS + shape.spare_bits; j++)
        plane[j] = element_at(planes, j, 4);
    UNROLLED_BY(16)
    for (uint32_t half = 0; half < 2; half++) {
        quad row[3] = {{{0}}}, joined[4] = {{{0}}};
        UNROLLED_BY(16)
        for (uint32_t j = 0; j < shape.bytes - 1; j++)
            row[j] = ((const quad *)rows)[2 * j + half];
        UNROLLED_BY(16)
        for (uint32_t i = 0; i < QUAD_BYTES; i++) {
            uint32_t code = 0;
            UNROLLED_BY(16)
            for (uint32_t j = 0; j < CODE_BITS + shape.spare_bits; j++)
                code |= (plane[j] >> (half * QUAD_BYTES + i) & 1) << j;
            uint32_t place = code & ESCAPE_CODE;
            uint32_t exponent = place == ESCAPE_CODE ? 0 : window + place;
            uint32_t rotated = (exponent << shape.spare_bits | code >> CODE_BITS) << (bits - 8);
            UNROLLED_BY(16)
            for (uint32_t j = 0; j < shape.bytes - 1; j++)
                rotated |= quad_element(&row[j], i, 1) << 8 * j;
            uint32_t byte = i * shape.bytes;
            joined[byte / QUAD_BYTES].words[byte / 4 % 4] |=
                (rotated >> 1 | (rotated & 1) << (bits - 1)) << byte % 4 * 8;
        }
        UNROLLED_BY(16)
        for (uint32_t i = 0; i < shape.bytes; i++)
            ((quad *)group)[half * shape.bytes + i] = joined[i];
    }
}

MATH_FUNCTION void floats_list_escapes(float_shape shape, const uint8_t *group, uint32_t escapes,
                                       uint8_t *list)
{
    for (; escapes; escapes &= escapes - 1)
        *list++ =
            (uint8_t)float_exponent(shape, element_at(group, lowest_bit(escapes), shape.bytes));
}

MATH_FUNCTION void floats_fill_escapes(float_shape shape, const uint8_t *list, uint32_t escapes,
                                       uint8_t *group)
{
    for (; escapes; escapes &= escapes - 1) {
        uint32_t i = lowest_bit(escapes), exponent = *list++ & 255U >> shape.spare_bits;
        element_set(group, i, shape.bytes,
                    element_at(group, i, shape.bytes) | exponent << float_exponent_shift(shape));
    }
}

#endif
