#include "support/bitmap.h"
#include "tests/harness/harness.h"

enum {
    COUNT = 192,
    WORDS = COUNT / 64 + 1
};

static void every_range_is_set_and_found_exactly(void **state)
{
    (void)state;
    uint64_t bits[WORDS];
    for (uint64_t from = 0; from <= COUNT; from++) {
        for (uint64_t end = from; end <= COUNT; end++) {
            bitmap_clear(bits, COUNT);
            bitmap_set_range(bits, from, end);
            for (uint64_t i = 0; i < COUNT; i++) {
                uint64_t next = i < from ? from : i;
                require(bitmap_has(bits, i) == (i >= from && i < end));
                require(bitmap_next(bits, i, COUNT) == (next < end ? next : COUNT));
            }
        }
    }
}

static void merging_adds_and_unsetting_takes_one_away(void **state)
{
    (void)state;
    uint64_t bits[WORDS] = {0}, more[WORDS] = {0};
    bitmap_set(bits, 62);
    bitmap_set(bits, 63);
    bitmap_set(more, COUNT - 1);
    bitmap_merge(bits, more, COUNT);
    bitmap_unset(bits, 62);
    assert_int_equal(bitmap_next(bits, 0, COUNT), 63);
    assert_int_equal(bitmap_next(bits, 64, COUNT), COUNT - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_range_is_set_and_found_exactly),
        cmocka_unit_test(merging_adds_and_unsetting_takes_one_away),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
