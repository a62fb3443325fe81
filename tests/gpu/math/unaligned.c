#include "gpu/math/unaligned.h"

#include "tests/gpu/reference.h"
#include "tests/harness/harness.h"

enum {
    LONGEST = 8193
};

static void check_copy(const uint8_t *source, uint32_t length, uint32_t skew)
{
    _Alignas(quad) uint8_t got[LONGEST + 3 * QUAD_BYTES];
    uint8_t expected[sizeof got];
    memset(got, 0xa5, sizeof got);
    memset(expected, 0xa5, sizeof expected);
    uint32_t start = QUAD_BYTES + skew;
    for (uint32_t i = 0; i < length; i++)
        expected[start + i] = source ? source[i] : 0;
    for (uint32_t thread = 0; thread < WARP_THREADS; thread++)
        copy_in_warp(got + start, source, length, thread);
    assert_true(memcmp(got, expected, sizeof got) == 0);
}

static void a_copy_changes_exactly_its_destination(void **state)
{
    (void)state;
    for (const uint32_t *length = awkward_lengths; *length <= LONGEST; length++) {
        for (uint32_t to = 0; to < QUAD_BYTES; to++) {
            check_copy(NULL, *length, to);
            for (int from = -1; from < QUAD_BYTES; from++)
                check_copy(fenced_bytes(*length, from), *length, to);
        }
    }
}

static void a_load_gives_zeros_past_the_end(void **state)
{
    (void)state;
    const uint32_t room = 200;
    for (int skew = 0; skew < QUAD_BYTES; skew++) {
        const uint8_t *bytes = fenced_bytes(room, skew);
        for (uint32_t length = 1; length < room; length++) {
            for (uint32_t offset = 0; offset < length; offset++) {
                uint32_t got[MAX_LOAD_WORDS];
                uint32_t expected[MAX_LOAD_WORDS] = {0};
                memcpy(expected, bytes + offset, at_most(length - offset, sizeof expected));
                load_words(bytes, length, offset, got, MAX_LOAD_WORDS);
                assert_memory_equal(got, expected, sizeof got);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_changes_exactly_its_destination),
        cmocka_unit_test(a_load_gives_zeros_past_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
