#include "gpu/host/codec.h"

#include "support/array.h"
#include "tests/harness/weights.h"

static const group_codec *codecs[2];

/* Ends where its padding does, so that the address sanitizer sees any access past that. */
static uint8_t *allocate(size_t size)
{
    uint8_t *bytes = aligned_alloc(PAGE_ALIGNMENT, round_up(size + !size, PAGE_ALIGNMENT));
    require(bytes);
    return memset(bytes, 0xdb, round_up(size + !size, PAGE_ALIGNMENT));
}

/* Returns the coded length, which like the coded bytes must be the same for each codec. */
static uint32_t check_floats(page_encoding encoding, const uint8_t *page, uint32_t length)
{
    uint8_t *coded[2] = {allocate(length), allocate(length)};
    uint32_t sizes[2];
    for (size_t i = 0; i < 2; i++) {
        uint8_t *decoded = allocate(length);
        sizes[i] = codec_encode_floats(codecs[i], encoding, page, length, coded[i]);
        require(sizes[i] == 0 ||
                (sizes[i] < length &&
                 codec_decode(codecs[i], encoding, coded[i], sizes[i], decoded, length) &&
                 memcmp(decoded, page, length) == 0));
        free(decoded);
    }
    require(sizes[0] == sizes[1] && memcmp(coded[0], coded[1], sizes[0]) == 0);
    free(coded[0]);
    free(coded[1]);
    return sizes[0];
}

/* For fp32 the patterns are the upper half, with its sign and exponent. */
static void every_bit_pattern_comes_back_within_the_window_and_outside_it(void **state)
{
    (void)state;
    const uint32_t length = 16 << 10;
    uint8_t *page = allocate(length);
    for (page_encoding encoding = ENCODING_BFLOAT16; encoding <= ENCODING_FLOAT32; encoding++) {
        const uint32_t width = float_shape_of(encoding).bytes, count = length / width;
        for (uint32_t first = 0; first < 1 << 16; first += 128) {
            for (int alone = 0; alone < 2; alone++) {
                weights_fill(page, length, encoding, first);
                for (uint32_t i = 0; i < (alone ? count : 128); i++)
                    element_set(page, i * 31 % count * width / 2 + width / 2 - 1, 2,
                                first + i % 128);
                require(check_floats(encoding, page, length) > 0);
            }
        }
    }
    free(page);
}

static void floats_of_any_length_come_back_and_noise_is_left_alone(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (uint32_t round = 0; round < 900; round++) {
        page_encoding encoding = ENCODING_BFLOAT16 + round % 3;
        uint32_t length =
            round < 3 ? MAX_PAGE_BYTES : 1 + (uint32_t)seeded_below(&seed, round * 8UL);
        uint8_t *page = allocate(length);
        weights_fill(page, length, encoding, round);
        uint32_t coded = check_floats(encoding, page, length);
        if (length > 2000)
            assert_in_range(coded, 1, length * (encoding == ENCODING_BFLOAT16 ? 0.73 : 0.91));
        seeded_fill(page, length, round);
        if (length > 2000)
            assert_int_equal(check_floats(encoding, page, length), 0);
        free(page);
    }
}

static uint8_t *make_delta(page_encoding encoding, const uint8_t *page, const uint8_t *base,
                           uint32_t length, uint32_t *size)
{
    static uint32_t changes[MAX_PAGE_BYTES / GROUP_ELEMENTS];
    uint8_t *deltas[2];
    delta_layout layouts[2];
    for (size_t i = 0; i < 2; i++) {
        layouts[i] = codec_compare(codecs[i], encoding, page, base, length, changes);
        codec_write_delta(layouts[i], page, changes, deltas[i] = allocate(layouts[i].bytes));
    }
    *size = layouts[0].bytes;
    require(layouts[1].bytes == *size && memcmp(deltas[0], deltas[1], *size) == 0);
    free(deltas[1]);
    return deltas[0];
}

static void a_delta_has_just_the_changed_elements_and_turns_its_base_into_the_page(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (uint32_t round = 0; round < 600; round++) {
        const page_encoding encoding = ENCODING_DELTA8 + round % 3;
        const uint32_t width = delta_element_bytes(encoding);
        const uint32_t count = 1 + (uint32_t)seeded_below(&seed, round < 30 ? 300000 : 3000);
        const uint32_t length = round < 3 ? MAX_PAGE_BYTES : count * width;
        uint8_t *base = allocate(length), *page = allocate(length);
        seeded_fill(base, round_up(length, PAGE_ALIGNMENT), round);
        memcpy(page, base, length);
        weights_change(page, length, 1, seeded_below(&seed, round % 5 ? count / 50 + 2 : count),
                       round);
        page[round % 2 ? 0 : length - 1] ^= 0x80;
        uint32_t changed = 0, size;
        for (uint32_t at = 0; at < length; at += width)
            changed += memcmp(page + at, base + at, width) != 0;
        uint8_t *delta = make_delta(encoding, page, base, length, &size);
        assert_int_equal(size,
                         4 * divide_up(length / width, 65536) + (uint64_t)changed * (2 + width));
        require(codec_decode(codecs[1], encoding, delta, size, base, length));
        require(memcmp(base, page, length) == 0);
        free(delta);
        free(base);
        free(page);
    }
}

static bool decodes(page_encoding encoding, const void *bytes, uint32_t size, uint32_t length)
{
    uint8_t *coded = memcpy(allocate(size), bytes, size), *page = allocate(length);
    bool is_good = codec_decode(codecs[1], encoding, coded, size, page, length);
    free(coded);
    free(page);
    return is_good;
}

static void malformed_pages_are_refused(void **state)
{
    (void)state;
    assert_true(decodes(ENCODING_DELTA8, "\2\0\0\0\1\0\7\0ab", 10, 8));
    assert_false(decodes(ENCODING_DELTA8, "\2\0\0\0\1\0\10\0ab", 10, 8)); /* past the page */
    assert_false(decodes(ENCODING_DELTA8, "\2\0\0\0\7\0\1\0ab", 10, 8));  /* out of order */
    assert_false(decodes(ENCODING_DELTA8, "\2\0\0\0\1\0\1\0ab", 10, 8));
    assert_false(decodes(ENCODING_DELTA8, "\3\0\0\0\1\0\7\0ab", 10, 8));
    assert_false(decodes(ENCODING_DELTA8, "\1\0\0\0\1\0\7\0ab", 10, 8));
    assert_false(decodes(ENCODING_DELTA8, "\2\0\0\0\1\0\7\0abc", 11, 8));
    assert_false(decodes(ENCODING_DELTA8, "\0\0\0", 3, 8));
    assert_false(decodes(ENCODING_DELTA16, "\0\0\0\0", 4, 9));
    assert_false(decodes(ENCODING_PLAIN, "abc", 3, 4));

    uint8_t floats[58] = {0};
    assert_true(decodes(ENCODING_BFLOAT16, floats, 45, 64));
    assert_false(decodes(ENCODING_BFLOAT16, floats, 44, 64));
    assert_false(decodes(ENCODING_BFLOAT16, floats, 46, 64));
    floats[32] = floats[36] = floats[40] = 1; /* an escape */
    assert_false(decodes(ENCODING_BFLOAT16, floats, 45, 64));
    assert_true(decodes(ENCODING_BFLOAT16, floats, 46, 64));
    floats[44] = 250; /* the window */
    assert_false(decodes(ENCODING_BFLOAT16, floats, 46, 64));
    floats[56] = 25;
    assert_true(decodes(ENCODING_FLOAT16, floats, 58, 64));
    floats[56] = 26;
    assert_false(decodes(ENCODING_FLOAT16, floats, 58, 64));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_bit_pattern_comes_back_within_the_window_and_outside_it),
        cmocka_unit_test(floats_of_any_length_come_back_and_noise_is_left_alone),
        cmocka_unit_test(a_delta_has_just_the_changed_elements_and_turns_its_base_into_the_page),
        cmocka_unit_test(malformed_pages_are_refused),
    };
    codecs[0] = &codec_portable;
    codecs[1] = codec_best();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
