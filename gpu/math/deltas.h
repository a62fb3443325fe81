/* A delta: the places and the new values of the elements in which a page differs from its base. A
 * place has 16 bits, and counts from the start of its block. */
#ifndef GPU_MATH_DELTAS_H
#define GPU_MATH_DELTAS_H

#include "format/encoding.h"
#include "gpu/math/groups.h"

enum {
    DELTA_BLOCK_ELEMENTS = 1 << 16,
    DELTA_BLOCK_GROUPS = DELTA_BLOCK_ELEMENTS / (int)GROUP_ELEMENTS
};

/* A delta starts with a word for each block: the count of changes up to that block's end. */
typedef struct delta_layout {
    uint32_t element_bytes;
    uint32_t elements;
    uint32_t blocks;
    uint32_t changes;
    uint32_t places; /* where they start */
    uint32_t values; /* likewise */
    uint32_t bytes;
} delta_layout;

MATH_FUNCTION uint32_t delta_element_bytes(uint32_t encoding)
{
    return encoding == ENCODING_DELTA32 ? 4 : encoding == ENCODING_DELTA16 ? 2 : 1;
}

MATH_FUNCTION delta_layout delta_layout_of(uint32_t element_bytes, uint32_t page_bytes,
                                           uint32_t changes)
{
    delta_layout layout;
    layout.element_bytes = element_bytes;
    layout.elements = page_bytes / element_bytes;
    layout.blocks = (layout.elements + DELTA_BLOCK_ELEMENTS - 1) / DELTA_BLOCK_ELEMENTS;
    layout.changes = changes;
    layout.places = 4 * layout.blocks;
    layout.values = layout.places + 2 * changes;
    layout.bytes = layout.values + element_bytes * changes;
    return layout;
}

MATH_FUNCTION uint32_t delta_groups(delta_layout layout)
{
    return (layout.elements + GROUP_ELEMENTS - 1) / GROUP_ELEMENTS;
}

/* Returns a bit for each element of a group that differs. Both pages are aligned as quads, and can
 * be read to the end of their last quad. */
MATH_FUNCTION uint32_t delta_find_changes(delta_layout layout, const uint8_t *page,
                                          const uint8_t *base, uint32_t group)
{
    const uint32_t bytes = layout.element_bytes, in_quad = QUAD_BYTES / bytes;
    const uint32_t count = at_most(layout.elements - group * GROUP_ELEMENTS, GROUP_ELEMENTS);
    uint32_t changes = 0;
    UNROLLED
    for (uint32_t number = 0; number < 2 * bytes; number++) {
        if (number * in_quad >= count)
            continue;
        uint32_t at = 2 * bytes * group + number;
        const quad differing = quad_xor(((const quad *)page)[at], ((const quad *)base)[at]);
        UNROLLED
        for (uint32_t i = 0; i < in_quad; i++)
            changes |= (uint32_t)(quad_element(&differing, i, bytes) != 0)
                       << (number * in_quad + i);
    }
    return changes & (uint32_t)((1ULL << count) - 1);
}

/* Writes a group's changes, of which the first has that number. The last group of a block also
 * writes the block's count. */
MATH_FUNCTION void delta_list_changes(delta_layout layout, const uint8_t *page, uint32_t group,
                                      uint32_t changes, uint32_t number, uint8_t *delta)
{
    for (; changes; changes &= changes - 1, number++) {
        uint32_t element = group * GROUP_ELEMENTS + lowest_bit(changes);
        element_set(delta + layout.places, number, 2, element);
        for (uint32_t i = 0; i < layout.element_bytes; i++)
            delta[layout.values + number * layout.element_bytes + i] =
                page[element * layout.element_bytes + i];
    }
    if ((group + 1) % DELTA_BLOCK_GROUPS == 0 || group + 1 == delta_groups(layout))
        element_set(delta, group / DELTA_BLOCK_GROUPS, 4, number);
}

/* Applies every `stride`th change from number `first` on, of any `delta_bytes` bytes. Returns false
 * if it finds them malformed, and then may have written anything within the page. */
MATH_FUNCTION bool delta_apply(uint32_t element_bytes, const uint8_t *delta, uint32_t delta_bytes,
                               uint8_t *page, uint32_t page_bytes, uint32_t first, uint32_t stride)
{
    const uint32_t heading = delta_layout_of(element_bytes, page_bytes, 0).bytes;
    if (page_bytes % element_bytes != 0 || delta_bytes < heading)
        return false;
    const delta_layout layout =
        delta_layout_of(element_bytes, page_bytes, (delta_bytes - heading) / (2 + element_bytes));
    const uint8_t *places = delta + layout.places, *values = delta + layout.values;
    uint32_t start = 0;
    for (uint32_t block = 0; block < layout.blocks; block++) {
        const uint32_t end = element_at(delta, block, 4);
        if (end < start || end > layout.changes)
            return false;
        for (uint32_t number = start + first; number < end; number += stride) {
            uint32_t place = element_at(places, number, 2);
            uint32_t element = block * DELTA_BLOCK_ELEMENTS + place;
            if (element >= layout.elements ||
                (number > start && place <= element_at(places, number - 1, 2)))
                return false;
            for (uint32_t i = 0; i < element_bytes; i++)
                page[element * element_bytes + i] = values[number * element_bytes + i];
        }
        start = end;
    }
    return start == layout.changes && layout.bytes == delta_bytes;
}

#endif
