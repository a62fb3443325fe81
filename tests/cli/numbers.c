/* The values of times and sizes. A time that is read too short would forget snapshots. */
#include "input/numbers.h"

#include "support/array.h"
#include "tests/harness/harness.h"

typedef struct example {
    const char *text;
    uint64_t value;
} example;

static void assert_values(bool (*parse)(const char *, uint64_t *), const example *examples,
                          size_t count)
{
    for (const example *each = examples; each < examples + count; each++) {
        uint64_t value;
        if (!parse(each->text, &value) || value != each->value)
            fail_msg("'%s' is misread", each->text);
    }
}

static void times_have_their_seconds(void **state)
{
    (void)state;
    const example times[] = {{"90s", 90},     {"30m", 1800},      {"30 min", 1800},
                             {"1.5h", 5400},  {"1h30m", 5400},    {"7d", 604800},
                             {"2W", 1209600}, {"7 days", 604800}, {"1y", 31557600}};
    assert_values(parse_duration, times, COUNT_OF(times));
}

static void sizes_are_in_powers_of_1024(void **state)
{
    (void)state;
    const example sizes[] = {{"65536", 65536}, {"64k", 65536},     {"64 KiB", 65536},
                             {"64kB", 65536},  {"64MiB", 1 << 26}, {"1.5G", 3 << 29}};
    assert_values(parse_size, sizes, COUNT_OF(sizes));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_have_their_seconds),
        cmocka_unit_test(sizes_are_in_powers_of_1024),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
