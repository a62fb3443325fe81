#include <unistd.h>

#include "tests/libflashstore/upkeep_fixture.h"

static flashstore *save_generations(fixture *test, uint64_t count)
{
    for (uint64_t value = 1; value <= count; value++)
        save_data(test, "model", &value, sizeof value);
    return open_store(test);
}

static void a_forgotten_generation_is_named_and_never_used_again(void **state)
{
    fixture *test = *state;
    flashstore *store = save_generations(test, 4);
    assert_ok(flashstore_forget(store, "model", 2, NULL));
    assert_ok(flashstore_forget(store, "model", FLASHSTORE_LATEST, NULL));
    assert_generations(store, "model", "1 3");
    assert_fails(restore_data(test, "model", 2, "", 1), FLASHSTORE_NOT_FOUND, "was forgotten");
    assert_fails(flashstore_forget(store, "model", 2, NULL), FLASHSTORE_NOT_FOUND, "was forgotten");
    assert_fails(flashstore_forget(store, "other", 1, NULL), FLASHSTORE_NOT_FOUND, "no lineage");
    assert_ok(restore_data(test, "model", FLASHSTORE_LATEST, &(uint64_t){3}, 8));
    assert_int_equal(save_data(test, "model", "five", 4), 5);

    flashstore_listing *forgotten;
    assert_ok(flashstore_forget(store, "model", FLASHSTORE_EVERY_GENERATION, &forgotten));
    assert_int_equal(flashstore_listing_count(forgotten), 3);
    assert_int_equal(flashstore_listing_at(forgotten, 2)->generation, 5);
    flashstore_listing_close(forgotten);
    collect(test, true);
    assert_int_equal(count_files(test, "packs") + count_files(test, "manifests"), 0);
    assert_int_equal(save_data(test, "model", "six", 3), 6);
    flashstore_close(store);
}

static void retention_keeps_what_either_rule_keeps_and_the_newest(void **state)
{
    fixture *test = *state;
    flashstore *store = save_generations(test, 4);
    save_data(test, "other", "x", 1);
    test->swaps = 0;
    assert_ok(flashstore_retain(store, "model", NULL, NULL));
    assert_ok(flashstore_retain(
        store, "model", &(flashstore_retention){.keep_last = 1, .keep_seconds = 3600}, NULL));
    assert_int_equal(test->swaps, 0);
    sleep(1);
    assert_ok(flashstore_retain(store, "model",
                                &(flashstore_retention){.keep_last = 2, .keep_seconds = 1}, NULL));
    assert_generations(store, "model", "3 4");
    assert_ok(flashstore_retain(store, "model", &(flashstore_retention){.keep_seconds = 1}, NULL));
    assert_generations(store, NULL, "4 1");
    flashstore_close(store);
}

static void automatic_retention_forgets_in_the_commits_swap_and_frees_in_one_more(void **state)
{
    fixture *test = *state;
    uint64_t value = 1;
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", &value, sizeof value);
    assert_ok(flashstore_lineage_retain(lineage, &(flashstore_retention){.keep_last = 2}));
    for (; value <= 40; value++) {
        test->swaps = test->puts = test->reads = 0;
        save(lineage);
        assert_int_equal(test->swaps, value <= 2 ? 1 : 2);
        assert_in_range(test->puts - test->swaps, 4, 6); /* each has a receipt */
        assert_in_range(test->reads, 1, 24);
    }
    flashstore_lineage_close(lineage);
    collect(test, true);
    flashstore *store = open_store(test);
    assert_generations(store, "model", "39 40");
    assert_region_holds(store, "model", 39, "data", &(uint64_t){39}, 8);
    flashstore_close(store);
}

static void a_forget_whose_reply_is_lost_happens_once(void **state)
{
    flashstore *store = save_generations(*state, 3);
    lose_next_reply(*state);
    assert_ok(flashstore_forget(store, "model", FLASHSTORE_LATEST, NULL));
    assert_generations(store, "model", "1 2");
    flashstore_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_forgotten_generation_is_named_and_never_used_again),
        FIXTURE_TEST(retention_keeps_what_either_rule_keeps_and_the_newest),
        FIXTURE_TEST(automatic_retention_forgets_in_the_commits_swap_and_frees_in_one_more),
        FIXTURE_TEST(a_forget_whose_reply_is_lost_happens_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
