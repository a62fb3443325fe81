#include "gpu/host/codec.h"

static inline uint32_t split_as(float_shape shape, const uint8_t *page, uint32_t length,
                                uint32_t window, uint8_t *coded)
{
    const float_layout layout = float_layout_of(shape, length);
    uint32_t coded_bytes = layout.escapes;
    for (size_t i = 0; i < layout.groups; i++, page += float_group_bytes(shape)) {
        uint8_t *planes = coded + layout.planes + i * float_plane_bytes(shape);
        floats_split_group(shape, page, window, coded + i * float_row_bytes(shape), planes);
        uint32_t escapes = floats_escapes_in(planes), first = coded_bytes;
        coded_bytes += count_bits(escapes);
        if (!floats_are_smaller(coded_bytes, length))
            return 0;
        floats_list_escapes(shape, page, escapes, coded + first);
    }
    return coded_bytes;
}

static inline bool join_as(float_shape shape, const uint8_t *coded, uint32_t coded_bytes,
                           uint32_t window, uint8_t *page, uint32_t length)
{
    const float_layout layout = float_layout_of(shape, length);
    uint32_t listed = layout.escapes;
    for (size_t i = 0; i < layout.groups; i++, page += float_group_bytes(shape)) {
        const uint8_t *planes = coded + layout.planes + i * float_plane_bytes(shape);
        floats_join_group(shape, coded + i * float_row_bytes(shape), planes, window, page);
        uint32_t escapes = floats_escapes_in(planes), first = listed;
        listed += count_bits(escapes);
        if (listed > coded_bytes)
            return false;
        floats_fill_escapes(shape, coded + first, escapes, page);
    }
    return listed == coded_bytes;
}

FLATTENED static uint32_t split(uint32_t encoding, const uint8_t *page, uint32_t length,
                                uint32_t window, uint8_t *coded)
{
    return WITH_CONSTANT_SHAPE(split_as, encoding, page, length, window, coded);
}

FLATTENED static bool join(uint32_t encoding, const uint8_t *coded, uint32_t coded_bytes,
                           uint32_t window, uint8_t *page, uint32_t length)
{
    return WITH_CONSTANT_SHAPE(join_as, encoding, coded, coded_bytes, window, page, length);
}

static uint32_t compare(uint32_t element_bytes, const uint8_t *page, const uint8_t *base,
                        uint32_t groups, uint32_t *changes)
{
    const size_t group_bytes = (size_t)GROUP_ELEMENTS * element_bytes;
    const delta_layout layout = delta_layout_of(element_bytes, groups * (uint32_t)group_bytes, 0);
    uint32_t count = 0;
    for (uint32_t i = 0; i < groups; i++) {
        bool differs = memcmp(page + i * group_bytes, base + i * group_bytes, group_bytes) != 0;
        changes[i] = differs ? delta_find_changes(layout, page, base, i) : 0;
        count += count_bits(changes[i]);
    }
    return count;
}

const group_codec codec_portable = {split, join, compare};

const group_codec *codec_best(void)
{
    return codec_avx2() ? codec_avx2() : &codec_portable;
}

static uint32_t choose_window(float_shape shape, const uint8_t *page, uint32_t groups)
{
    uint32_t histogram[EXPONENTS] = {0}, best = 0;
    for (uint32_t i = 0; i < EXPONENT_SAMPLES; i++)
        histogram[float_sample(shape, page, groups, i)]++;
    for (uint32_t i = 0; i <= float_last_window(shape); i++) {
        uint32_t score = float_window_score(histogram, i);
        best = score > best ? score : best;
    }
    return float_window_of(best);
}

uint32_t codec_encode_floats(const group_codec *codec, uint32_t encoding, const uint8_t *page,
                             uint32_t length, uint8_t *coded)
{
    const float_shape shape = float_shape_of(encoding);
    const float_layout layout = float_layout_of(shape, length);
    if (!floats_are_smaller(layout.escapes, length))
        return 0;
    const uint32_t window = choose_window(shape, page, layout.groups);
    const uint32_t rest_bytes = layout.window - layout.rest;
    memcpy(coded + layout.rest, page + length - rest_bytes, rest_bytes);
    coded[layout.window] = (uint8_t)window;
    return codec->split(encoding, page, length, window, coded);
}

static bool decode_floats(const group_codec *codec, uint32_t encoding, const uint8_t *coded,
                          uint32_t coded_bytes, uint8_t *page, uint32_t length)
{
    const float_shape shape = float_shape_of(encoding);
    const float_layout layout = float_layout_of(shape, length);
    if (coded_bytes < layout.escapes || coded[layout.window] > float_last_window(shape))
        return false;
    const uint32_t rest_bytes = layout.window - layout.rest;
    memcpy(page + length - rest_bytes, coded + layout.rest, rest_bytes);
    return codec->join(encoding, coded, coded_bytes, coded[layout.window], page, length);
}

delta_layout codec_compare(const group_codec *codec, uint32_t encoding, const uint8_t *page,
                           const uint8_t *base, uint32_t length, uint32_t *changes)
{
    const delta_layout layout = delta_layout_of(delta_element_bytes(encoding), length, 0);
    const uint32_t whole = layout.elements / GROUP_ELEMENTS;
    uint32_t count = codec->compare(layout.element_bytes, page, base, whole, changes);
    if (whole < delta_groups(layout)) {
        changes[whole] = delta_find_changes(layout, page, base, whole);
        count += count_bits(changes[whole]);
    }
    return delta_layout_of(layout.element_bytes, length, count);
}

void codec_write_delta(delta_layout layout, const uint8_t *page, const uint32_t *changes,
                       uint8_t *delta)
{
    for (uint32_t group = 0, listed = 0; group < delta_groups(layout); group++) {
        delta_list_changes(layout, page, group, changes[group], listed, delta);
        listed += changes[group] ? count_bits(changes[group]) : 0;
    }
}

bool codec_decode(const group_codec *codec, uint32_t encoding, const uint8_t *coded,
                  uint32_t coded_bytes, uint8_t *page, uint32_t length)
{
    switch (encoding) {
    case ENCODING_PLAIN:
        if (coded_bytes == length)
            memcpy(page, coded, length);
        return coded_bytes == length;
    case ENCODING_DELTA8:
        return delta_apply(1, coded, coded_bytes, page, length, 0, 1);
    case ENCODING_DELTA16:
        return delta_apply(2, coded, coded_bytes, page, length, 0, 1);
    case ENCODING_DELTA32:
        return delta_apply(4, coded, coded_bytes, page, length, 0, 1);
    default:
        return decode_floats(codec, encoding, coded, coded_bytes, page, length);
    }
}
