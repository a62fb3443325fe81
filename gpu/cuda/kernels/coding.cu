/* Encodes and decodes pages, a warp each. A batch of a thousand pages so has a few warps on every
 * SM, and nothing passes between warps. In each round a thread takes one group of elements. */
#include "gpu/cuda/kernels/warps.h"
#include "gpu/math/deltas.h"
#include "gpu/math/floats.h"

__shared__ uint32_t histograms[CODING_THREADS / WARP_THREADS][EXPONENTS];

/* Every thread makes every round, so `group` may be past the last. */
#define FOR_EACH_ROUND(group, count)                                                               \
    for (uint32_t group = thread_in_warp(); (group) < (count) + thread_in_warp();                  \
         (group) += WARP_THREADS)

/* Returns `*total` plus the counts of the threads before this one, and adds all to `*total`. */
MATH_FUNCTION uint32_t number_items(uint32_t count, uint32_t *total)
{
    uint32_t sum = count;
    UNROLLED
    for (uint32_t distance = 1; distance < WARP_THREADS; distance *= 2) {
        uint32_t before =
            __shfl_sync(WHOLE_WARP, sum, (int)((thread_in_warp() - distance) % WARP_THREADS));
        sum += thread_in_warp() >= distance ? before : 0;
    }
    uint32_t first = *total + sum - count;
    *total += __shfl_sync(WHOLE_WARP, sum, WARP_THREADS - 1);
    return first;
}

/* Gives the result its encoding, and a place in the output. */
MATH_FUNCTION uint8_t *take_output(const coding_arguments *arguments, uint32_t encoding,
                                   uint32_t length, encoded_page *result)
{
    uint32_t padded = (length + PAGE_ALIGNMENT - 1) / PAGE_ALIGNMENT * PAGE_ALIGNMENT;
    uint32_t offset = thread_in_warp() == 0 ? atomicAdd(arguments->output_bytes, padded) : 0;
    result->encoding = encoding;
    result->length = length;
    result->offset = __shfl_sync(WHOLE_WARP, offset, 0);
    return arguments->output + result->offset;
}

MATH_FUNCTION void encode_delta(const coding_arguments *arguments, uint32_t encoding,
                                const page_coding *coding, const uint8_t *page, uint32_t length,
                                encoded_page *result)
{
    const uint8_t *base = (const uint8_t *)coding->base;
    delta_layout layout = delta_layout_of(delta_element_bytes(encoding), length, 0);
    const uint32_t groups = delta_groups(layout);
    uint32_t count = 0;
    for (uint32_t group = thread_in_warp(); group < groups; group += WARP_THREADS)
        count += count_bits(delta_find_changes(layout, page, base, group));
    layout = delta_layout_of(layout.element_bytes, length, __reduce_add_sync(WHOLE_WARP, count));
    result->delta_bytes = layout.bytes;
    if (layout.bytes > coding->most_delta_bytes)
        return;

    uint8_t *delta = take_output(arguments, encoding, layout.bytes, result);
    uint32_t listed = 0;
    FOR_EACH_ROUND(group, groups)
    {
        uint32_t changes = group < groups ? delta_find_changes(layout, page, base, group) : 0;
        uint32_t first = number_items(count_bits(changes), &listed);
        if (group < groups)
            delta_list_changes(layout, page, group, changes, first, delta);
    }
}

MATH_FUNCTION uint32_t choose_window(float_shape shape, const uint8_t *page, uint32_t groups)
{
    uint32_t *histogram = histograms[threadIdx.x / WARP_THREADS];
    for (uint32_t i = thread_in_warp(); i < EXPONENTS; i += WARP_THREADS)
        histogram[i] = 0;
    __syncwarp();
    for (uint32_t i = thread_in_warp(); i < EXPONENT_SAMPLES; i += WARP_THREADS)
        atomicAdd(&histogram[float_sample(shape, page, groups, i)], 1);
    __syncwarp();
    uint32_t best = 0;
    for (uint32_t i = thread_in_warp(); i <= float_last_window(shape); i += WARP_THREADS) {
        uint32_t score = float_window_score(histogram, i);
        best = score > best ? score : best;
    }
    best = __reduce_max_sync(WHOLE_WARP, best);
    __syncwarp(); /* the next page clears the histogram */
    return float_window_of(best);
}

MATH_FUNCTION void encode_floats(const coding_arguments *arguments, uint32_t encoding,
                                 const uint8_t *page, uint32_t length, encoded_page *result)
{
    const float_shape shape = float_shape_of(encoding);
    const float_layout layout = float_layout_of(shape, length);
    if (layout.groups == 0)
        return;
    const uint32_t window = choose_window(shape, page, layout.groups);
    uint32_t count = 0;
    for (size_t group = thread_in_warp(); group < layout.groups; group += WARP_THREADS)
        count +=
            count_bits(floats_find_escapes(shape, page + group * float_group_bytes(shape), window));
    const uint32_t coded_bytes = layout.escapes + __reduce_add_sync(WHOLE_WARP, count);
    if (!floats_are_smaller(coded_bytes, length))
        return;

    uint8_t *coded = take_output(arguments, encoding, coded_bytes, result);
    uint32_t listed = layout.escapes;
    FOR_EACH_ROUND(group, layout.groups)
    {
        const uint8_t *elements = page + (size_t)group * float_group_bytes(shape);
        uint8_t *planes = coded + layout.planes + (size_t)group * float_plane_bytes(shape);
        uint32_t escapes = 0;
        if (group < layout.groups) {
            floats_split_group(shape, elements, window,
                               coded + (size_t)group * float_row_bytes(shape), planes);
            escapes = floats_escapes_in(planes);
        }
        floats_list_escapes(shape, elements, escapes,
                            coded + number_items(count_bits(escapes), &listed));
    }
    const uint32_t rest_bytes = layout.window - layout.rest;
    for (uint32_t i = thread_in_warp(); i <= rest_bytes; i += WARP_THREADS)
        coded[layout.rest + i] = i < rest_bytes ? page[length - rest_bytes + i] : (uint8_t)window;
}

/* Each encoding is a constant in a call of its own, which keeps the groups in registers. */
KERNEL(CODING_THREADS, 4) encode_pages(coding_arguments arguments)
{
    FOR_EACH_WARP(number, arguments.coded_count)
    {
        const page_coding *coding = &arguments.codings[number];
        const uint8_t *page = arguments.buffer + arguments.pages[number].offset;
        const uint32_t length = arguments.pages[number].length;
        encoded_page result = {ENCODING_PLAIN, 0, 0, 0};
        if (coding->delta_encoding == ENCODING_DELTA8)
            encode_delta(&arguments, ENCODING_DELTA8, coding, page, length, &result);
        else if (coding->delta_encoding == ENCODING_DELTA16)
            encode_delta(&arguments, ENCODING_DELTA16, coding, page, length, &result);
        else if (coding->delta_encoding == ENCODING_DELTA32)
            encode_delta(&arguments, ENCODING_DELTA32, coding, page, length, &result);

        const uint32_t floats =
            result.encoding == ENCODING_PLAIN ? coding->float_encoding : (uint32_t)ENCODING_PLAIN;
        if (floats == ENCODING_BFLOAT16)
            encode_floats(&arguments, ENCODING_BFLOAT16, page, length, &result);
        else if (floats == ENCODING_FLOAT16)
            encode_floats(&arguments, ENCODING_FLOAT16, page, length, &result);
        else if (floats == ENCODING_FLOAT32)
            encode_floats(&arguments, ENCODING_FLOAT32, page, length, &result);

        __syncwarp();
        if (coding->replaces_base)
            copy_in_warp((uint8_t *)coding->base, page, length, thread_in_warp());
        if (thread_in_warp() == 0)
            arguments.encoded[number] = result;
    }
}

/* All threads of the warp return the same. */
MATH_FUNCTION bool decode_floats(uint32_t encoding, const uint8_t *coded, uint32_t coded_bytes,
                                 uint8_t *page, uint32_t length)
{
    const float_shape shape = float_shape_of(encoding);
    const float_layout layout = float_layout_of(shape, length);
    if (coded_bytes < layout.escapes || coded[layout.window] > float_last_window(shape))
        return false;
    const uint32_t window = coded[layout.window];
    uint32_t listed = layout.escapes;
    FOR_EACH_ROUND(group, layout.groups)
    {
        const uint8_t *planes = coded + layout.planes + (size_t)group * float_plane_bytes(shape);
        uint8_t *elements = page + (size_t)group * float_group_bytes(shape);
        uint32_t escapes = 0;
        if (group < layout.groups) {
            floats_join_group(shape, coded + (size_t)group * float_row_bytes(shape), planes, window,
                              elements);
            escapes = floats_escapes_in(planes);
        }
        uint32_t first = number_items(count_bits(escapes), &listed);
        if (listed > coded_bytes)
            return false;
        floats_fill_escapes(shape, coded + first, escapes, elements);
    }
    const uint32_t rest_bytes = layout.window - layout.rest;
    for (uint32_t i = thread_in_warp(); i < rest_bytes; i += WARP_THREADS)
        page[length - rest_bytes + i] = coded[layout.rest + i];
    return listed == coded_bytes;
}

/* The same. */
MATH_FUNCTION bool decode_link(const coding_arguments *arguments, const batch_page *link,
                               uint8_t *page, uint32_t length)
{
    const uint8_t *coded = arguments->buffer + link->offset;
    if (link->encoding == ENCODING_BFLOAT16)
        return decode_floats(ENCODING_BFLOAT16, coded, link->length, page, length);
    if (link->encoding == ENCODING_FLOAT16)
        return decode_floats(ENCODING_FLOAT16, coded, link->length, page, length);
    if (link->encoding == ENCODING_FLOAT32)
        return decode_floats(ENCODING_FLOAT32, coded, link->length, page, length);
    if (link->encoding != ENCODING_PLAIN)
        return !__any_sync(WHOLE_WARP,
                           !delta_apply(delta_element_bytes(link->encoding), coded, link->length,
                                        page, length, thread_in_warp(), WARP_THREADS));
    if (link->length == length)
        copy_in_warp(page, coded, length, thread_in_warp());
    return link->length == length;
}

MATH_FUNCTION bool has_bad_tag(const coding_arguments *arguments, uint32_t page)
{
    return words_differ(arguments->tags[page].words, arguments->pages[page].tag, 4);
}

MATH_FUNCTION bool decode_chain(const coding_arguments *arguments, const page_coding *coding,
                                uint8_t *page, uint32_t length)
{
    const uint32_t *links = &arguments->links[coding->first_link];
    if (arguments->pages[links[0]].encoding >= ENCODING_DELTA8) {
        if (!coding->base)
            return false;
        copy_in_warp(page, (const uint8_t *)coding->base, length, thread_in_warp());
    }
    for (uint32_t i = 0; i < coding->link_count; i++) {
        __syncwarp();
        if (has_bad_tag(arguments, links[i]) ||
            !decode_link(arguments, &arguments->pages[links[i]], page, length))
            return false;
    }
    return true;
}

/* A decoded page has a tag of zeros, which this spoils if it cannot decode the page. So
 * scatter_fragments() can treat the decoded pages as it does opened ones. */
KERNEL(CODING_THREADS, 4) decode_pages(coding_arguments arguments)
{
    FOR_EACH_THREAD(page, arguments.stored_count)
    {
        arguments.statuses[page] = has_bad_tag(&arguments, page) ? PAGE_BAD_TAG : PAGE_GOOD;
    }
    FOR_EACH_WARP(number, arguments.coded_count)
    {
        const batch_page *decoded = &arguments.pages[arguments.stored_count + number];
        if (!decode_chain(&arguments, &arguments.codings[number],
                          arguments.buffer + decoded->offset, decoded->length) &&
            thread_in_warp() == 0)
            arguments.tags[arguments.stored_count + number].words[0] = 1;
    }
}
