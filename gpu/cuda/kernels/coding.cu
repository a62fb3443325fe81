/* Encodes and decodes pages, a block of threads each. A batch has only a few hundred pages, and a
 * warp by itself would spend its time on one waiting for memory. In each round a thread takes one
 * group of elements. All threads of a block take the same branches around every barrier. */
#include "gpu/cuda/kernels/warps.h"
#include "gpu/math/deltas.h"
#include "gpu/math/floats.h"

__shared__ uint32_t histogram[EXPONENTS];
__shared__ uint32_t of_warps[CODING_WARPS];

#define FOR_EACH_BLOCK(number, count)                                                              \
    for (uint32_t number = blockIdx.x; (number) < (count); (number) += gridDim.x)

#define FOR_EACH_IN_BLOCK(number, count)                                                           \
    for (uint32_t number = threadIdx.x; (number) < (count); (number) += CODING_THREADS)

/* Every thread makes every round, so `group` may be past the last. */
#define FOR_EACH_ROUND(group, count) FOR_EACH_IN_BLOCK(group, (count) + threadIdx.x)

/* Puts the value of each warp's last thread in `of_warps`, once nobody reads the former ones. */
MATH_FUNCTION void share_among_warps(uint32_t value)
{
    __syncthreads();
    if (thread_in_warp() == WARP_THREADS - 1)
        of_warps[threadIdx.x / WARP_THREADS] = value;
    __syncthreads();
}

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
    share_among_warps(sum);
    uint32_t first = *total + sum - count;
    UNROLLED
    for (uint32_t warp = 0; warp < CODING_WARPS; warp++) {
        first += warp < threadIdx.x / WARP_THREADS ? of_warps[warp] : 0;
        *total += of_warps[warp];
    }
    return first;
}

MATH_FUNCTION uint32_t sum_of_block(uint32_t own)
{
    share_among_warps(__reduce_add_sync(WHOLE_WARP, own));
    uint32_t sum = 0;
    UNROLLED
    for (uint32_t warp = 0; warp < CODING_WARPS; warp++)
        sum += of_warps[warp];
    return sum;
}

MATH_FUNCTION void copy_in_block(uint8_t *destination, const uint8_t *source, uint32_t length)
{
    for (uint32_t start = threadIdx.x / WARP_THREADS * TILE_BYTES; start < length;
         start += CODING_WARPS * TILE_BYTES)
        copy_in_warp(destination + start, source + start, at_most(length - start, TILE_BYTES),
                     thread_in_warp());
}

/* Gives the result its encoding, and a place in the output. */
MATH_FUNCTION uint8_t *take_output(const coding_arguments *arguments, uint32_t encoding,
                                   uint32_t length, encoded_page *result)
{
    uint32_t padded = (length + PAGE_ALIGNMENT - 1) / PAGE_ALIGNMENT * PAGE_ALIGNMENT;
    result->encoding = encoding;
    result->length = length;
    result->offset =
        sum_of_block(threadIdx.x == 0 ? atomicAdd(arguments->output_bytes, padded) : 0);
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
    FOR_EACH_IN_BLOCK(group, groups)
    {
        count += count_bits(delta_find_changes(layout, page, base, group));
    }
    layout = delta_layout_of(layout.element_bytes, length, sum_of_block(count));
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
    FOR_EACH_IN_BLOCK(i, EXPONENTS)
    {
        histogram[i] = 0;
    }
    __syncthreads();
    FOR_EACH_IN_BLOCK(i, EXPONENT_SAMPLES)
    {
        atomicAdd(&histogram[float_sample(shape, page, groups, i)], 1);
    }
    __syncthreads();
    uint32_t best = 0;
    FOR_EACH_IN_BLOCK(i, float_last_window(shape) + 1)
    {
        uint32_t score = float_window_score(histogram, i);
        best = score > best ? score : best;
    }
    share_among_warps(__reduce_max_sync(WHOLE_WARP, best));
    UNROLLED
    for (uint32_t warp = 0; warp < CODING_WARPS; warp++)
        best = of_warps[warp] > best ? of_warps[warp] : best;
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
    FOR_EACH_IN_BLOCK(group, layout.groups)
    {
        const uint8_t *elements = page + (size_t)group * float_group_bytes(shape);
        count += count_bits(floats_find_escapes(shape, elements, window));
    }
    const uint32_t coded_bytes = layout.escapes + sum_of_block(count);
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
    FOR_EACH_IN_BLOCK(i, rest_bytes + 1)
    {
        coded[layout.rest + i] = i < rest_bytes ? page[length - rest_bytes + i] : (uint8_t)window;
    }
}

/* Each encoding is a constant in a call of its own, which keeps the groups in registers. */
KERNEL(CODING_THREADS, 2) encode_pages(coding_arguments arguments)
{
    FOR_EACH_BLOCK(number, arguments.coded_count)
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

        __syncthreads();
        if (coding->replaces_base)
            copy_in_block((uint8_t *)coding->base, page, length);
        if (threadIdx.x == 0)
            arguments.encoded[number] = result;
    }
}

/* All threads of the block return the same. */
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
    FOR_EACH_IN_BLOCK(i, rest_bytes)
    {
        page[length - rest_bytes + i] = coded[layout.rest + i];
    }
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
        return sum_of_block(!delta_apply(delta_element_bytes(link->encoding), coded, link->length,
                                         page, length, threadIdx.x, CODING_THREADS)) == 0;
    if (link->length == length)
        copy_in_block(page, coded, length);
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
        copy_in_block(page, (const uint8_t *)coding->base, length);
    }
    for (uint32_t i = 0; i < coding->link_count; i++) {
        __syncthreads();
        if (has_bad_tag(arguments, links[i]) ||
            !decode_link(arguments, &arguments->pages[links[i]], page, length))
            return false;
    }
    return true;
}

/* A decoded page has a tag of zeros, which this spoils if it cannot decode the page. So
 * scatter_fragments() can treat the decoded pages as it does opened ones. */
KERNEL(CODING_THREADS, 2) decode_pages(coding_arguments arguments)
{
    FOR_EACH_THREAD(page, arguments.stored_count)
    {
        arguments.statuses[page] = has_bad_tag(&arguments, page) ? PAGE_BAD_TAG : PAGE_GOOD;
    }
    FOR_EACH_BLOCK(number, arguments.coded_count)
    {
        const batch_page *decoded = &arguments.pages[arguments.stored_count + number];
        if (!decode_chain(&arguments, &arguments.codings[number],
                          arguments.buffer + decoded->offset, decoded->length) &&
            threadIdx.x == 0)
            arguments.tags[arguments.stored_count + number].words[0] = 1;
    }
}
