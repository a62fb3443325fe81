#include "support/array.h"
#include "tests/harness/harness.h"

static void growing_keeps_the_items_and_happens_seldom(void **state)
{
    (void)state;
    uint32_t *items = NULL;
    size_t capacity = 0, growths = 0;
    for (uint32_t i = 0; i < 100000; i++) {
        growths += i == capacity;
        assert_ok(ARRAY_RESERVE(items, capacity, i + 1));
        require(items && capacity > i);
        items[i] = i;
    }
    for (uint32_t i = 0; i < 100000; i++)
        assert_int_equal(items[i], i);
    assert_true(growths < 40);
    free(items);
}

static void a_size_that_overflows_leaves_the_array_as_it_was(void **state)
{
    (void)state;
    uint64_t *items = NULL;
    size_t capacity = 0;
    assert_ok(ARRAY_RESERVE(items, capacity, 3));
    const uint64_t *items_before = items;
    size_t capacity_before = capacity;
    assert_fails(ARRAY_RESERVE(items, capacity, SIZE_MAX / 8 + 2), FLASHSTORE_NO_MEMORY, "memory");
    assert_ptr_equal(items, items_before);
    assert_int_equal(capacity, capacity_before);
    free(items);
}

static void rounding_holds_at_the_edges(void **state)
{
    (void)state;
    assert_int_equal(divide_up(0, 7), 0);
    assert_int_equal(divide_up(7, 7), 1);
    assert_int_equal(divide_up(8, 7), 2);
    assert_int_equal(divide_up(UINT64_MAX, 2), UINT64_C(1) << 63);
    assert_int_equal(round_up(4096, 4096), 4096);
    assert_int_equal(round_up(4097, 4096), 8192);
}

/* Otherwise the sanitizers end a program that asks for too much. */
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1";
}

__attribute__((visibility("default"))) const char *__tsan_default_options(void)
{
    return __asan_default_options();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(growing_keeps_the_items_and_happens_seldom),
        cmocka_unit_test(a_size_that_overflows_leaves_the_array_as_it_was),
        cmocka_unit_test(rounding_holds_at_the_edges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
