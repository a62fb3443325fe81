/* An authority that is behind its storage passes no old snapshot off as the newest. */
#include <stdio.h>
#include <unistd.h>

#include "tests/libflashstore/fixture.h"

#define assert_behind(call) assert_fails(call, FLASHSTORE_ROLLED_BACK, "is older than")

static void save_versions(fixture *test, int count)
{
    for (int i = 0; i < count; i++)
        save_data(test, "model", "new", 3);
}

static void assert_refuses_the_newest(flashstore *store)
{
    uint64_t generation;
    assert_behind(flashstore_latest_generation(store, "model", &generation));
    assert_behind(flashstore_latest_generation(store, "begun since", &generation));
    flashstore *other;
    flashstore_follower *follower;
    assert_ok(flashstore_open_replica(store, "memory://", NULL, &other));
    assert_behind(flashstore_copy(store, other, "model", FLASHSTORE_LATEST, NULL, NULL));
    assert_behind(flashstore_copy(store, other, "model", 2, NULL, NULL));
    assert_behind(flashstore_follow(store, other, NULL, &follower));
    assert_ok(flashstore_copy(store, other, "model", 1, NULL, NULL));
    flashstore_close(other);
    flashstore_store_info info = {0};
    assert_ok(flashstore_stat(store, &info));
    assert_true(info.authority_is_behind);
    assert_behind(flashstore_verify(store, NULL, NULL));
}

static void assert_only_reads_by_number(fixture *test)
{
    shell(test, "rm -r keys && mv backup keys");
    assert_behind(restore_data(test, "model", 1, "old", 3));
    test->options.mode = FLASHSTORE_OPEN_READ_ONLY;
    assert_ok(restore_data(test, "model", 1, "old", 3));
    assert_behind(restore_data(test, "model", FLASHSTORE_LATEST, "old", 3));
    flashstore *store = open_store(test);
    assert_refuses_the_newest(store);
    flashstore_close(store);
}

static void back_up_after_one_save(fixture *test)
{
    save_data(test, "model", "old", 3);
    shell(test, "cp -r keys backup");
}

static void a_backup_reads_only_what_it_knows(void **state)
{
    back_up_after_one_save(*state);
    save_versions(*state, 2);
    shell(*state, "rm store/notes/done-*");
    assert_only_reads_by_number(*state);
}

static void a_backup_that_is_one_commit_behind_is_noticed(void **state)
{
    back_up_after_one_save(*state);
    save_versions(*state, 1);
    assert_only_reads_by_number(*state);
}

static void one_receipt_stays(void **state)
{
    fixture *test = *state;
    save_versions(test, 1);
    shell(test, "cp -r store/notes left");
    save_versions(test, 2);
    shell(test, "test $(ls store/notes | wc -l) = 1 && cp left/* store/notes");
    flashstore *store = open_store(test);
    assert_ok(flashstore_gc(store, NULL, NULL));
    flashstore_close(store);
    shell(test, "test $(ls store/notes | wc -l) = 1");
}

static void a_backup_is_noticed_when_the_catalogs_after_its_own_are_gone(void **state)
{
    back_up_after_one_save(*state);
    save_versions(*state, 5);
    shell(*state, "rm store/catalogs/*-%015d[2-5]-* store/notes/done-*", 0);
    assert_only_reads_by_number(*state);
}

static void handles_that_are_open_notice_too(void **state)
{
    fixture *test = *state;
    back_up_after_one_save(test);
    char backup[PATH_MAX];
    snprintf(backup, sizeof backup, "%s/backup", test->folder);
    flashstore *store, *other;
    flashstore_follower *follower;
    assert_ok(flashstore_open(test->path, &(flashstore_options){.authority = backup}, &store));
    assert_ok(flashstore_open_replica(store, "memory://", NULL, &other));
    assert_ok(flashstore_follow(store, other, NULL, &follower));
    assert_ok(flashstore_follower_wait(follower, NULL, 0, -1));
    save_versions(test, 2);
    assert_behind(flashstore_follower_wait(follower, NULL, 0, -1));
    flashstore_follower_close(follower);
    assert_refuses_the_newest(store);

    shell(test, "rm -r backup && cp -r keys backup");
    assert_region_holds(store, "model", FLASHSTORE_LATEST, "data", "new", 3);
    flashstore_close(other);
    flashstore_close(store);
}

static flashstore_status lose_the_swap(fixture *test, const char *name, uint64_t version,
                                       const void *record, size_t size)
{
    (void)test, (void)name, (void)version, (void)record, (void)size;
    return flashstore_fail(FLASHSTORE_IO, "killed");
}

static void die_before_the_second_swap(fixture *test)
{
    save_data(test, "model", "old", 3);
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", "new", 3);
    test->on_swap = lose_the_swap;
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_IO, "killed");
    test->on_swap = NULL;
    flashstore_lineage_close(lineage);
}

static void a_writer_that_died_before_its_swap_blocks_nothing(void **state)
{
    fixture *test = *state;
    die_before_the_second_swap(test);
    assert_ok(restore_data(test, "model", FLASHSTORE_LATEST, "old", 3));
    assert_int_equal(save_data(test, "model", "new", 3), 2);
}

static void gc_counts_the_grace_of_a_commit_ahead_from_when_it_first_sees_it(void **state)
{
    fixture *test = *state;
    die_before_the_second_swap(test);
    sleep(1);
    flashstore *store = open_store(test);
    /* The first waits for two seconds, in case the writer is still there. */
    for (size_t packs = 2; packs > 0; packs--) {
        assert_ok(flashstore_gc(store, &(flashstore_gc_options){.grace_seconds = 1}, NULL));
        assert_int_equal(count_files(test, "packs"), packs);
    }
    assert_int_equal(count_files(test, "notes"), 0);
    flashstore_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_backup_reads_only_what_it_knows),
        FIXTURE_TEST(a_backup_is_noticed_when_the_catalogs_after_its_own_are_gone),
        FIXTURE_TEST(a_backup_that_is_one_commit_behind_is_noticed),
        FIXTURE_TEST(one_receipt_stays),
        FIXTURE_TEST(handles_that_are_open_notice_too),
        FIXTURE_TEST(a_writer_that_died_before_its_swap_blocks_nothing),
        FIXTURE_TEST(gc_counts_the_grace_of_a_commit_ahead_from_when_it_first_sees_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
