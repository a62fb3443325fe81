#include <stdio.h>
#include <unistd.h>

#include "tests/libflashstore/upkeep_fixture.h"

/* The target is the fixture's store, so that it is on each storage, and the source is in files. */
static flashstore *open_source(fixture *test)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/source", test->folder);
    flashstore *store;
    assert_ok(flashstore_open(
        path, &(flashstore_options){.authority = test->keys, .host_buffer_bytes = 64 * MIB},
        &store));
    return store;
}

static flashstore *open_target(fixture *test, flashstore *source, bool is_replica)
{
    flashstore *store;
    assert_ok(is_replica ? flashstore_open_replica(source, test->path, &test->options, &store)
                         : flashstore_open(test->path, &test->options, &store));
    return store;
}

static uint64_t save_to(flashstore *store, const char *name, void *data, size_t size)
{
    flashstore_lineage *lineage;
    assert_ok(flashstore_lineage_open(store, name, &lineage));
    add_region(lineage, "data", data, size);
    uint64_t generation = save(lineage);
    flashstore_lineage_close(lineage);
    return generation;
}

static flashstore_copy_result copy(flashstore *from, flashstore *to, uint64_t generation)
{
    flashstore_copy_result result = {0};
    assert_ok(flashstore_copy(from, to, "model", generation, NULL, &result));
    return result;
}

static void copy_a_changing_snapshot(fixture *test, bool is_replica, uint32_t page_bytes)
{
    test->options.page_bytes = page_bytes;
    flashstore *from = open_source(test), *to = open_target(test, from, is_replica);
    uint8_t *data = seeded_bytes(40 * PAGE, 1);
    uint64_t seed = page_bytes;
    flashstore_lineage *lineage;
    assert_ok(flashstore_lineage_open(from, "model", &lineage));
    for (uint64_t generation = 1; generation <= 12; generation++) {
        size_t size = 1 + seeded_below(&seed, 40 * PAGE), blob_size = seeded_below(&seed, 2) * 9;
        change_pages(data, size, 7, generation);
        memset(data + seeded_below(&seed, 37 * PAGE), 0, 2 * PAGE);
        add_region(lineage, "data", data, size);
        assert_ok(flashstore_blob_set(lineage, generation % 3 ? "blob" : "other", data, blob_size));
        save(lineage);
        assert_ok(flashstore_region_remove(lineage, "data"));
        assert_ok(flashstore_region_remove(lineage, generation % 3 ? "blob" : "other"));
        flashstore_copy_result result = copy(from, to, FLASHSTORE_LATEST);
        assert_true(result.generation == generation && result.was_resealed == !is_replica);
        assert_region_holds(to, "model", generation, "data", data, size);
        assert_region_holds(to, "model", generation, generation % 3 ? "blob" : "other", data,
                            blob_size);
    }
    assert_ok(flashstore_verify(to, NULL, NULL));
    flashstore_lineage_close(lineage);
    flashstore_close(from);
    flashstore_close(to);
    free(data);
    shell(test, "rm -r source");
    start_afresh(test);
}

static void every_shape_arrives_in_a_replica_and_in_stores_of_any_page_size(void **state)
{
    copy_a_changing_snapshot(*state, true, 0);
    for (uint32_t page_bytes = 4096; page_bytes <= MIB; page_bytes *= 16)
        copy_a_changing_snapshot(*state, false, page_bytes);
}

static bool stop_once_a_pack_is_listed(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    return ((fixture *)context)->swaps == 0 && done_bytes < total_bytes;
}

static void send_resume_and_send_changes(fixture *test, bool is_replica)
{
    size_t size = 140 * MIB;
    uint8_t *data = seeded_bytes(size, 1);
    flashstore *from = open_source(test), *to = open_target(test, from, is_replica);
    save_to(from, "model", data, size);
    test->swaps = 0;
    flashstore_copy_options options = {.progress = stop_once_a_pack_is_listed, .context = test};
    assert_fails(flashstore_copy(from, to, "model", 1, &options, NULL), FLASHSTORE_CANCELLED, "");
    assert_generations(to, "model", "");
    assert_true(collect(test, false).waiting_bytes >= 16 * MIB);
    assert_in_range(copy(from, to, 1).sent_bytes, 1, size - 16 * MIB);

    change_pages(data, size, 224, 2);
    save_to(from, "model", data, size);
    test->swaps = 0;
    assert_in_range(copy(from, to, 2).sent_bytes, 10 * PAGE, 11 * PAGE);
    assert_int_equal(test->swaps, 1);
    test->puts = 0;
    assert_true(copy(from, to, 2).was_there && test->puts == 0);
    assert_region_holds(to, "model", 2, "data", data, size);
    flashstore_close(from);
    flashstore_close(to);
    free(data);
}

static void a_copy_to_a_replica_resumes_and_sends_only_what_is_lacking(void **state)
{
    send_resume_and_send_changes(*state, true);
}

static void a_copy_to_another_store_resumes_and_sends_only_what_is_lacking(void **state)
{
    send_resume_and_send_changes(*state, false);
}

static void a_generation_keeps_its_number_unless_that_was_another_snapshots(void **state)
{
    flashstore *from = open_source(*state), *to = open_target(*state, from, true);
    for (uint64_t value = 1; value <= 4; value++)
        save_to(from, "model", &value, sizeof value);
    copy(from, to, 3);
    copy(from, to, 1);
    assert_ok(flashstore_forget(to, "model", 3, NULL));
    copy(from, to, 2);
    copy(from, to, 3);
    assert_generations(to, "model", "1 2 3");
    assert_region_holds(to, "model", FLASHSTORE_LATEST, "data", &(uint64_t){3}, 8);

    assert_int_equal(save_to(to, "model", "own", 3), 4);
    assert_ok(flashstore_forget(to, "model", 4, NULL));
    assert_int_equal(copy(from, to, 4).generation, 5);
    assert_int_equal(copy(from, to, 4).generation, 5);
    flashstore_close(from);
    flashstore_close(to);
}

static void collect_both(fixture *test)
{
    flashstore *from = open_source(test);
    assert_ok(flashstore_gc(from, &(flashstore_gc_options){.now = true}, NULL));
    flashstore_close(from);
    collect(test, true);
}

static void a_copy_goes_on_beside_gc_in_both_stores(void **state)
{
    fixture *test = *state;
    size_t size = 48 * MIB;
    uint8_t *data = seeded_bytes(size, 1);
    flashstore *from = open_source(test), *to = open_target(test, from, true);
    save_to(from, "model", data, size);
    change_pages(data, size, 2, 2);
    save_to(from, "model", data, size);
    assert_ok(flashstore_forget(from, "model", 1, NULL));
    interlude gc = {test, collect_both};
    assert_ok(flashstore_copy(from, to, "model", 2,
                              &(flashstore_copy_options){.progress = run_interlude, .context = &gc},
                              NULL));
    assert_region_holds(to, "model", 2, "data", data, size);
    flashstore_close(from);
    flashstore_close(to);
    free(data);
}

static void a_page_that_fails_its_tag_is_not_passed_on_to_a_replica(void **state)
{
    fixture *test = *state;
    size_t size = 8 * PAGE;
    uint8_t *data = seeded_bytes(size, 1);
    flashstore *from = open_source(test), *to = open_target(test, from, true);
    save_to(from, "model", data, size);
    file_list *packs = list_files_under(test->folder, "source/packs");
    require(packs->count > 0);

    flip_bit(packs->paths[0], 3 * PAGE);
    assert_fails(flashstore_copy(from, to, "model", 1, NULL, NULL), FLASHSTORE_DAMAGED,
                 "fails authentication");
    assert_generations(to, "model", "");
    flip_bit(packs->paths[0], 3 * PAGE);
    copy(from, to, 1);
    assert_region_holds(to, "model", 1, "data", data, size);
    free(packs);
    flashstore_close(from);
    flashstore_close(to);
    free(data);
}

static void a_follower_keeps_up_and_its_wait_tells_how_far_it_is(void **state)
{
    fixture *test = *state;
    flashstore *from = open_source(test), *other = open_source(test);
    flashstore *to = open_target(test, from, true);
    save_to(from, "model", "one", 3);
    save_to(from, "model", "two", 3);
    flashstore_follower *follower;
    flashstore_follow_options options = {.retention = &(flashstore_retention){.keep_last = 3},
                                         .poll_ms = 3600000};
    assert_ok(flashstore_follow(from, to, &options, &follower));
    assert_ok(flashstore_follower_wait(follower, NULL, FLASHSTORE_LATEST, -1));
    assert_generations(to, "model", "1 2");
    assert_fails(flashstore_follower_wait(follower, "model", 9, -1), FLASHSTORE_NOT_FOUND, "@9");

    save_to(from, "model", "three", 5);
    for (uint64_t latest = 0; latest < 3; usleep(1000))
        assert_ok(flashstore_latest_generation(to, "model", &latest));
    assert_ok(flashstore_follower_wait(follower, "model", 3, -1));

    test->requests_left = 0;
    save_to(other, "model", "four", 4);
    save_to(other, "second", "x", 1);
    assert_fails(flashstore_follower_wait(follower, "model", 4, -1), FLASHSTORE_IO, "planted");
    /* The attempt that a wait asks for may fail before even a timeout of 0 is noticed. */
    flashstore_status status = FLASHSTORE_IO;
    for (int tries = 0; tries < 100 && status == FLASHSTORE_IO; tries++)
        status = flashstore_follower_wait(follower, "model", 4, 0);
    assert_fails(status, FLASHSTORE_TIMED_OUT, "planted");
    test->requests_left = LONG_MAX;
    flashstore_close(from);
    assert_ok(flashstore_follower_wait(follower, "second", FLASHSTORE_LATEST, -1));
    assert_ok(flashstore_follower_wait(follower, "model", FLASHSTORE_LATEST, -1));
    assert_generations(to, NULL, "2 3 4 1");
    flashstore_follower_close(follower);
    flashstore_close(other);
    flashstore_close(to);
}

static void a_follower_can_skip_to_one_lineages_newest(void **state)
{
    flashstore *from = open_source(*state), *to = open_target(*state, from, true);
    save_to(from, "model", "one", 3);
    save_to(from, "model", "two", 3);
    save_to(from, "second", "x", 1);
    flashstore_follower *follower;
    assert_ok(flashstore_follow(
        from, to, &(flashstore_follow_options){.lineage = "model", .latest_only = true},
        &follower));
    assert_ok(flashstore_follower_wait(follower, "model", 1, -1));
    assert_ok(flashstore_follower_wait(follower, NULL, FLASHSTORE_LATEST, -1));
    assert_generations(to, NULL, "2");
    flashstore_follower_close(follower);
    flashstore_close(from);
    flashstore_close(to);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(every_shape_arrives_in_a_replica_and_in_stores_of_any_page_size),
        FIXTURE_TEST(a_copy_to_a_replica_resumes_and_sends_only_what_is_lacking),
        FIXTURE_TEST(a_copy_to_another_store_resumes_and_sends_only_what_is_lacking),
        FIXTURE_TEST(a_generation_keeps_its_number_unless_that_was_another_snapshots),
        FIXTURE_TEST(a_copy_goes_on_beside_gc_in_both_stores),
        FIXTURE_TEST(a_page_that_fails_its_tag_is_not_passed_on_to_a_replica),
        FIXTURE_TEST(a_follower_keeps_up_and_its_wait_tells_how_far_it_is),
        FIXTURE_TEST(a_follower_can_skip_to_one_lineages_newest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
