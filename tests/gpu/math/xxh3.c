#include "gpu/math/xxh3.h"

#include "tests/gpu/reference.h"
#include "tests/harness/harness.h"

static quad sum_by_pairs(const quad *quads, uint32_t rounds)
{
    xxh3_pair halves = {0, 0};
    for (uint32_t pair = 0; pair < XXH3_PAIRS; pair++) {
        xxh3_pair sums = xxh3_start[pair];
        for (uint32_t round = 0; round < rounds; round++) {
            bool last = round == rounds - 1;
            for (uint32_t i = pair; i < XXH3_ROUND_QUADS; i += XXH3_PAIRS)
                sums = xxh3_add(sums, xxh3_term(quads[round * XXH3_ROUND_QUADS + i],
                                                xxh3_quad_secret(i, last)));
            if (!last)
                sums = xxh3_scramble(sums, pair);
        }
        halves = xxh3_add(halves, xxh3_merge(sums, pair));
    }
    return xxh3_finish(halves, (uint64_t)rounds * XXH3_ROUND_BYTES);
}

static void sums_equal_libxxhash(void **state)
{
    (void)state;
    for (uint32_t rounds = 1; rounds <= CHECKSUM_BLOCK_BYTES / XXH3_ROUND_BYTES; rounds++) {
        uint32_t length = rounds * XXH3_ROUND_BYTES;
        const uint8_t *bytes = fenced_bytes(length, -1);
        quad sum = sum_by_pairs((const quad *)bytes, rounds);
        checksum expected = checksum_of(bytes, length);
        assert_memory_equal(&sum, &expected, sizeof sum);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(sums_equal_libxxhash)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
