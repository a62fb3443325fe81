#include "gpu/math/gcm.h"

#include "support/array.h"
#include "tests/gpu/reference.h"
#include "tests/harness/harness.h"

static aes_tables tables;

static int fill_tables(void **state)
{
    (void)state;
    for (uint32_t row = 0; row < AES_TABLE_ROWS; row++)
        aes_fill_row(&tables, row);
    return 0;
}

/* Takes the threads' turns one after another, and returns the tag. */
static quad run_as_warps(const secret_key *key, const batch_page *described, quad *blocks,
                         bool sealing)
{
    quad raw[2];
    memcpy(raw, key, sizeof raw);
    gcm_key prepared;
    for (uint32_t entry = 0; entry < GCM_POWERS; entry++)
        gcm_prepare(aes_view_for(&tables, entry % WARP_THREADS), raw, entry, &prepared);

    gcm_page page = {&prepared, blocks, described->length, {0}};
    memcpy(page.nonce, described->nonce, NONCE_BYTES);
    quad tag = {{0}};
    for (uint32_t segment = 0; segment < divide_up(page.length, GCM_SEGMENT_BYTES); segment++) {
        quad sum = {{0}};
        for (uint32_t i = 0; i < WARP_THREADS; i++)
            sum =
                quad_xor(sum, gcm_transform(aes_view_for(&tables, i), &page, segment, i, sealing));
        tag = quad_xor(tag, gcm_share(aes_view_for(&tables, 0), &page, segment, sum));
    }
    return tag;
}

static void sealing_and_opening_equal_openssl(void **state)
{
    (void)state;
    for (uint32_t i = 0; i < AWKWARD_LENGTH_COUNT; i++) {
        batch_page page = {.length = awkward_lengths[i]};
        seeded_fill(page.nonce, NONCE_BYTES, i);
        secret_key key = seeded_key(100 + i);
        uint32_t padded = (uint32_t)round_up(page.length, QUAD_BYTES);
        uint8_t *bytes = fenced_bytes(padded, i % 2 ? -1 : 0);
        uint8_t *plaintext = calloc(padded, 1);
        uint8_t *ciphertext = calloc(padded, 1);
        require(plaintext && ciphertext);
        memcpy(plaintext, bytes, page.length);
        reference_seal(&key, &page, plaintext, ciphertext);

        quad tag = run_as_warps(&key, &page, (quad *)bytes, true);
        assert_memory_equal(&tag, page.tag, TAG_BYTES);
        assert_true(memcmp(bytes, ciphertext, padded) == 0);

        memset(bytes + page.length, 0xff, padded - page.length);
        tag = run_as_warps(&key, &page, (quad *)bytes, false);
        assert_memory_equal(&tag, page.tag, TAG_BYTES);
        assert_true(memcmp(bytes, plaintext, padded) == 0);
        free(plaintext);
        free(ciphertext);
    }
}

/* Algorithm 1 of NIST SP 800-38D. */
static quad multiply_bit_by_bit(quad a, quad b)
{
    quad product = {{0}};
    for (int bit = 127; bit >= 0; bit--) {
        if (a.words[bit / 32] >> bit % 32 & 1)
            product = quad_xor(product, b);
        uint32_t overflow = b.words[0] & 1 ? 0xe1000000 : 0;
        for (int i = 0; i < 3; i++)
            b.words[i] = b.words[i] >> 1 | b.words[i + 1] << 31;
        b.words[3] = b.words[3] >> 1 ^ overflow;
    }
    return product;
}

/* Random factors seldom have the many set bits that would make a carry reach the next sum. */
static void dense_factors_multiply_without_carries(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int trial = 0; trial < 10000; trial++) {
        quad factors[2];
        for (int i = 0; i < 8; i++) {
            const uint32_t words[] = {UINT32_MAX, UINT32_MAX, 0, (uint32_t)seeded_next(&seed)};
            factors[i / 4].words[i % 4] = words[seeded_below(&seed, COUNT_OF(words))];
        }
        quad product = ghash_multiply(factors[0], factors[1]);
        quad expected = multiply_bit_by_bit(factors[0], factors[1]);
        assert_memory_equal(&product, &expected, sizeof product);
    }
}

static void a_thread_looks_up_its_own_bank_alone(void **state)
{
    (void)state;
    static aes_tables spoiled;
    const aes_schedule schedule = {0};
    for (uint32_t thread = 0; thread < WARP_THREADS; thread++) {
        seeded_fill(&spoiled, sizeof spoiled, thread);
        for (uint32_t row = 0; row < AES_TABLE_ROWS; row++)
            spoiled.rows[row][thread] = tables.rows[row][thread];
        quad block = {{thread, 1, 2, 3}};
        quad got = aes_encrypt(aes_view_for(&spoiled, thread), &schedule, block);
        quad expected = aes_encrypt(aes_view_for(&tables, 0), &schedule, block);
        assert_memory_equal(&got, &expected, sizeof got);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sealing_and_opening_equal_openssl),
        cmocka_unit_test(dense_factors_multiply_without_carries),
        cmocka_unit_test(a_thread_looks_up_its_own_bank_alone),
    };
    return cmocka_run_group_tests(tests, fill_tables, NULL);
}
