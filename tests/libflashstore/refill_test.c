/* A store that never held a snapshot starts empty after a wipe. No other does. */
#include <sys/wait.h>
#include <unistd.h>

#include "tests/libflashstore/fixture.h"

static flashstore_status open_in(fixture *test, flashstore_mode mode)
{
    flashstore *store;
    flashstore_status status = flashstore_open(
        test->path, &(flashstore_options){.mode = mode, .authority = test->keys}, &store);
    flashstore_close(store);
    return status;
}

static void a_wiped_cache_starts_empty_each_time(void **state)
{
    fixture *test = *state;
    const char *wipes[] = {"rm -r store", "rm -r store/*", "rm -r store/catalogs",
                           "rm -r store/* && mkdir store/kv && touch store/kv/x"};
    assert_ok(open_in(test, FLASHSTORE_OPEN_OR_CREATE));
    for (size_t i = 0; i < sizeof wipes / sizeof *wipes; i++) {
        shell(test, "%s", wipes[i]);
        assert_fails(open_in(test, FLASHSTORE_OPEN_EXISTING), FLASHSTORE_ROLLED_BACK, "emptied");
        assert_ok(open_in(test, FLASHSTORE_OPEN_OR_CREATE));
        assert_ok(open_in(test, FLASHSTORE_OPEN_READ_ONLY));
    }
    assert_int_equal(count_files(test, "reserve"), 1);
}

static void upkeep_does_not_make_a_cache_a_store_of_snapshots(void **state)
{
    fixture *test = *state;
    flashstore *store = open_store(test);
    shell(test, "cd store/reserve && cp * $(ls | sed 's/-[^-]*$//')-%032d", 1);
    flashstore_gc_result result = {0};
    assert_ok(flashstore_gc(store, &(flashstore_gc_options){.now = true}, &result));
    assert_true(result.written_bytes > 0);
    assert_ok(flashstore_key_rotate(store));
    flashstore_close(store);
    assert_ok(flashstore_take_over(test->path, &test->options, NULL, NULL));
    shell(test, "rm -r store");
    assert_ok(open_in(test, FLASHSTORE_OPEN_OR_CREATE));
}

static void a_handle_from_before_the_wipe_goes_on(void **state)
{
    fixture *test = *state;
    flashstore_lineage *lineage = open_lineage(test, "model");
    shell(test, "rm -r store");
    assert_ok(open_in(test, FLASHSTORE_OPEN_OR_CREATE));
    char data[] = "abc";
    add_region(lineage, "data", data, 3);
    assert_int_equal(save(lineage), 1);
    flashstore_lineage_close(lineage);
    assert_ok(restore_data(test, "model", 1, "abc", 3));
}

static void many_ranks_find_it_wiped_at_once(void **state)
{
    fixture *test = *state;
    assert_ok(open_in(test, FLASHSTORE_OPEN_OR_CREATE));
    for (int round = 0; round < 5; round++) {
        shell(test, "rm -r store");
        for (int rank = 0; rank < 8; rank++)
            if (fork() == 0)
                _exit(open_in(test, FLASHSTORE_OPEN_OR_CREATE) != FLASHSTORE_OK);
        for (int status; wait(&status) > 0;)
            assert_int_equal(status, 0);
        assert_int_equal(count_files(test, "catalogs"), 2);
    }
}

static void a_cache_whose_mount_comes_back_opens(void **state)
{
    fixture *test = *state;
    assert_ok(open_in(test, FLASHSTORE_OPEN_OR_CREATE));
    shell(test, "mv store mounted");
    assert_ok(open_in(test, FLASHSTORE_OPEN_OR_CREATE));
    shell(test, "rm -r store && mv mounted store");
    assert_ok(open_in(test, FLASHSTORE_OPEN_OR_CREATE));
}

static void a_store_that_held_a_snapshot_is_refused(void **state)
{
    fixture *test = *state;
    flashstore *store = open_store(test);
    shell(test, "cp -a store blank && cp -a keys blank-keys");
    save_data(test, "model", "x", 1);
    shell(test, "mv store used");
    assert_fails(open_in(test, FLASHSTORE_OPEN_OR_CREATE), FLASHSTORE_ROLLED_BACK, "emptied");
    shell(test, "mv used store");
    assert_ok(flashstore_forget(store, "model", FLASHSTORE_EVERY_GENERATION, NULL));
    assert_ok(flashstore_gc(store, &(flashstore_gc_options){.now = true}, NULL));
    flashstore_close(store);
    shell(test, "mv store used");
    assert_fails(open_in(test, FLASHSTORE_OPEN_OR_CREATE), FLASHSTORE_ROLLED_BACK, "emptied");
    shell(test, "mv blank store");
    assert_fails(open_in(test, FLASHSTORE_OPEN_OR_CREATE), FLASHSTORE_ROLLED_BACK, "rolled back");
    shell(test, "rm -r store keys && mv used store && mv blank-keys keys");
    assert_fails(open_in(test, FLASHSTORE_OPEN_OR_CREATE), FLASHSTORE_ROLLED_BACK, "is older than");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_wiped_cache_starts_empty_each_time),
        FIXTURE_TEST(upkeep_does_not_make_a_cache_a_store_of_snapshots),
        FIXTURE_TEST(a_handle_from_before_the_wipe_goes_on),
        FIXTURE_TEST(many_ranks_find_it_wiped_at_once),
        FIXTURE_TEST(a_cache_whose_mount_comes_back_opens),
        FIXTURE_TEST(a_store_that_held_a_snapshot_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
