#include <pthread.h>
#include <unistd.h>

#include "tests/libflashstore/upkeep_fixture.h"

static const size_t size = 24 * MIB;

/* Generation 1 is forgotten, and 2, which is returned, shares half its pages. */
static uint8_t *make_sparse(fixture *test, size_t bytes)
{
    uint8_t *data = seeded_bytes(bytes, 1);
    save_data(test, "model", data, bytes);
    change_pages(data, bytes, 2, 2);
    save_data(test, "model", data, bytes);
    forget(test, "model", 1);
    return data;
}

static void collect_now(fixture *test)
{
    collect(test, true);
}

static void collect_with_grace(fixture *test)
{
    collect(test, false);
}

static void forget_all_and_collect(fixture *test)
{
    forget(test, "model", FLASHSTORE_EVERY_GENERATION);
    collect(test, false);
}

static void gc_leaves_little_more_than_the_live_pages_and_then_rests(void **state)
{
    fixture *test = *state;
    uint8_t *data = seeded_bytes(size, 1), *third = malloc(size);
    require(third);
    for (size_t generation = 1; generation <= 5; generation++) {
        change_pages(data, size, 2 * generation, generation);
        save_data(test, "model", data, size);
        if (generation == 3)
            memcpy(third, data, size);
    }
    uint64_t live_bytes = size;
    for (size_t at = 0; at < size; at += PAGE)
        live_bytes += memcmp(data + at, third + at, PAGE) != 0 ? PAGE : 0;
    forget(test, "model", 1);
    forget(test, "model", 2);
    forget(test, "model", 4);
    uint64_t before = bytes_in_storage(test);
    flashstore_gc_result result = collect(test, true);
    assert_int_equal(result.live_bytes, live_bytes);
    assert_in_range(bytes_in_storage(test), live_bytes, live_bytes * 11 / 10);
    assert_int_equal(bytes_in_storage(test), before + result.written_bytes - result.deleted_bytes);
    assert_ok(restore_data(test, "model", 3, third, size));
    assert_ok(restore_data(test, "model", 5, data, size));
    assert_verifies(test);

    test->swaps = test->puts = 0;
    assert_int_equal(collect(test, true).deleted_objects, 0);
    assert_int_equal(test->swaps + test->puts, 0);
    free(third);
    free(data);
}

static void a_snapshot_that_has_shrunk_keeps_no_large_manifest(void **state)
{
    fixture *test = *state;
    uint8_t *data = seeded_bytes(size, 1);
    save_data(test, "model", data, size);
    save_data(test, "model", data, 100);
    forget(test, "model", 1);
    collect(test, true);
    assert_int_equal(count_files(test, "manifests"), 1);
    assert_ok(restore_data(test, "model", 2, data, 100));
    free(data);
}

static void save_old_pages_again(fixture *test)
{
    uint8_t *old = seeded_bytes(4 * MIB, 1);
    test->puts = 0;
    save_data(test, "revived", old, 4 * MIB);
    assert_int_equal(test->puts, 4);
    free(old);
}

static void gc_that_loses_its_swap_keeps_what_has_come_to_life(void **state)
{
    fixture *test = *state;
    uint8_t *old = seeded_bytes(4 * MIB, 1);
    for (int repacks = 0; repacks <= 1; repacks++) {
        free(make_sparse(test, 4 * MIB));
        interlude revival = {test, repacks ? save_old_pages_again : NULL};
        if (!repacks) {
            forget(test, "model", 2);
            before_next_swap(test, save_old_pages_again);
        }
        flashstore *store = open_store(test);
        flashstore_gc_options options = {.progress = run_interlude, .context = &revival};
        assert_ok(flashstore_gc(store, &options, NULL));
        flashstore_close(store);
        assert_ok(restore_data(test, "revived", 1, old, 4 * MIB));
        assert_verifies(test);
        start_afresh(test);
    }
    free(old);
}

static void gc_starts_again_when_another_takes_its_packs(void **state)
{
    fixture *test = *state;
    uint8_t *data = make_sparse(test, size);
    flashstore *store = open_store(test);
    interlude rival = {test, collect_now};
    assert_ok(flashstore_gc(
        store, &(flashstore_gc_options){.progress = run_interlude, .context = &rival}, NULL));
    flashstore_close(store);
    assert_ok(restore_data(test, "model", 2, data, size));
    assert_verifies(test);
    free(data);
}

static void gc_whose_reply_is_lost_still_deletes(void **state)
{
    fixture *test = *state;
    save_data(test, "model", "x", 1);
    forget(test, "model", 1);
    lose_next_reply(test);
    collect(test, true);
    assert_int_equal(count_files(test, "packs"), 0);
    assert_verifies(test);
}

static void a_sleeping_writer_succeeds_whole_or_is_told_to_try_again(void **state)
{
    fixture *test = *state;
    const struct {
        void (*meanwhile)(fixture *test);
        flashstore_status outcome;
    } cases[] = {{collect_with_grace, FLASHSTORE_OK},
                 {collect_now, FLASHSTORE_CONFLICT},
                 {forget_all_and_collect, FLASHSTORE_CONFLICT}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        uint8_t *data = make_sparse(test, 4 * MIB);
        flashstore_lineage *lineage = open_lineage(test, "model");
        assert_ok(flashstore_region_add(lineage,
                                        &(flashstore_region){.name = "data",
                                                             .base = data,
                                                             .size = 4 * MIB,
                                                             .tracking = FLASHSTORE_TRACK_MARKS}));
        data[0]++;
        flashstore_checkpoint *checkpoint = cut_and_wait(lineage);
        cases[i].meanwhile(test);
        assert_int_equal(flashstore_checkpoint_commit(checkpoint, NULL), cases[i].outcome);
        if (cases[i].outcome != FLASHSTORE_OK)
            assert_ok(flashstore_checkpoint_commit(cut_and_wait(lineage), NULL));
        assert_ok(restore_data(test, "model", 3, data, 4 * MIB));
        assert_verifies(test);
        flashstore_lineage_close(lineage);
        free(data);
        start_afresh(test);
    }
}

static void a_save_tries_again_by_itself_when_gc_takes_pages_that_it_counted_on(void **state)
{
    fixture *test = *state;
    uint8_t *data = make_sparse(test, 4 * MIB);
    flashstore_lineage *lineage = open_lineage(test, "twin");
    add_region(lineage, "data", data, 4 * MIB);
    before_next_swap(test, forget_all_and_collect);
    assert_int_equal(save(lineage), 1);
    assert_int_equal(flashstore_lineage_stats(lineage)->moved_bytes, 4 * MIB);
    assert_ok(restore_data(test, "twin", 1, data, 4 * MIB));
    flashstore_lineage_close(lineage);
    free(data);
}

static void forget_twin(fixture *test)
{
    forget(test, "twin", FLASHSTORE_EVERY_GENERATION);
}

static void a_delta_is_saved_again_when_retention_takes_pages_that_it_counted_on(void **state)
{
    fixture *test = *state;
    uint8_t *data = seeded_bytes(4 * PAGE, 1), *twin = seeded_bytes(PAGE, 2);
    save_data(test, "twin", twin, PAGE);
    save_data(test, "model", data, 4 * PAGE);
    memcpy(data + PAGE, twin, PAGE);
    before_next_swap(test, forget_twin);
    assert_ok(
        restore_data(test, "model", save_data(test, "model", data, 4 * PAGE), data, 4 * PAGE));
    free(twin);
    free(data);
}

static void a_restore_follows_its_pages_or_says_forgotten(void **state)
{
    fixture *test = *state;
    uint8_t *data = make_sparse(test, size), *restored = calloc(1, size);
    require(restored);
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", restored, size);
    interlude gc = {test, collect_now};
    flashstore_restore_options options = {.progress = run_interlude, .context = &gc};
    assert_ok(flashstore_restore(lineage, 2, &options));
    assert_true(!gc.act && memcmp(restored, data, size) == 0);

    memset(restored, 0, size);
    gc.act = forget_all_and_collect;
    assert_fails(flashstore_restore(lineage, 2, &options), FLASHSTORE_NOT_FOUND, "forgotten");
    flashstore_lineage_close(lineage);
    free(restored);
    free(data);
}

static void verify_beside_gc_finds_no_damage(void **state)
{
    fixture *test = *state;
    free(make_sparse(test, 100 * MIB));
    flashstore *store = open_store(test);
    interlude gc = {test, collect_now};
    assert_ok(flashstore_verify(
        store, &(flashstore_check_options){.progress = run_interlude, .context = &gc}, NULL));
    flashstore_close(store);
}

static flashstore_status refuse_swap(fixture *test, const char *name, uint64_t version,
                                     const void *record, size_t bytes)
{
    (void)test, (void)name, (void)version, (void)record, (void)bytes;
    return flashstore_fail(FLASHSTORE_IO, "the authority is down");
}

static void strays_go_once_the_grace_period_has_passed(void **state)
{
    fixture *test = *state;
    flashstore *store = open_store(test);
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", "stray", 5);
    test->on_swap = refuse_swap;
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_IO, "down");
    test->on_swap = NULL;
    assert_true(collect(test, false).waiting_bytes > 0);
    sleep(1);
    assert_true(collect(test, false).waiting_bytes > 0);
    assert_int_equal(count_files(test, "packs"), 1);
    assert_ok(flashstore_gc(store, &(flashstore_gc_options){.grace_seconds = 1}, NULL));
    assert_int_equal(count_files(test, "packs") + count_files(test, "manifests"), 0);
    flashstore_lineage_close(lineage);
    flashstore_close(store);
}

static void gc_under_an_authority_that_is_one_commit_behind_leaves_that_commit(void **state)
{
    fixture *test = *state;
    if (!storage_is("files"))
        skip();
    free(make_sparse(test, 4 * PAGE));
    shell(test, "cp -a keys backup");
    save_data(test, "late", "kept", 4);
    shell(test, "rm -r keys && mv backup keys");
    flashstore *store;
    if (flashstore_open(test->path, &test->options, &store) == FLASHSTORE_OK)
        assert_ok(flashstore_gc(store, NULL, NULL));
    flashstore_close(store);
    assert_ok(flashstore_take_over(test->path, &test->options, NULL, NULL));
    assert_ok(restore_data(test, "late", 1, "kept", 4));
}

typedef struct restless_writer {
    fixture *test;
    const char *lineage;
    uint64_t keep_last;
    pthread_t thread;
} restless_writer;

static atomic_bool writers_may_rest;
static _Thread_local bool is_collector;

static void *write_without_rest(void *argument)
{
    restless_writer *self = argument;
    uint64_t value[2] = {(uint8_t)*self->lineage};
    flashstore_lineage *lineage = open_lineage(self->test, self->lineage);
    add_region(lineage, "data", value, sizeof value);
    assert_ok(
        flashstore_lineage_retain(lineage, &(flashstore_retention){.keep_last = self->keep_last}));
    while (!writers_may_rest) {
        value[1]++;
        save(lineage);
    }
    flashstore_lineage_close(lineage);
    assert_ok(restore_data(self->test, self->lineage, FLASHSTORE_LATEST, value, sizeof value));
    return NULL;
}

/* So that it loses every race which the writers care to run. */
static flashstore_status swap_late(fixture *test, const char *name, uint64_t version,
                                   const void *record, size_t bytes)
{
    usleep(is_collector ? 100000 : 0);
    return fixture_real_swap(test, name, version, record, bytes);
}

static void gc_and_verify_end_beside_writers_that_never_rest(void **state)
{
    fixture *test = *state;
    if (storage_is("rocksdb"))
        skip();
    uint8_t *data = make_sparse(test, 4 * MIB);
    test->on_swap = swap_late;
    restless_writer writers[] = {{test, "a", .keep_last = 0}, {test, "b", .keep_last = 1}};
    for (size_t i = 0; i < 2; i++)
        require(pthread_create(&writers[i].thread, NULL, write_without_rest, &writers[i]) == 0);
    is_collector = true;
    collect(test, false);
    save_data(test, "model", data, 4 * MIB);
    collect(test, false);
    assert_verifies(test);
    writers_may_rest = true;
    for (size_t i = 0; i < 2; i++)
        pthread_join(writers[i].thread, NULL);
    assert_ok(restore_data(test, "model", 2, data, 4 * MIB));
    assert_int_equal(count_files(test, "notes"), 0);
    free(data);
}

static void gc_that_fails_at_any_request_loses_nothing(void **state)
{
    fixture *test = *state;
    flashstore_status status = FLASHSTORE_IO;
    for (long requests = 0; status != FLASHSTORE_OK; requests++) {
        uint8_t *data = make_sparse(test, 4 * PAGE);
        flashstore *store = open_store(test);
        test->requests_left = requests;
        status = flashstore_gc(store, &(flashstore_gc_options){.now = true}, NULL);
        test->requests_left = LONG_MAX;
        flashstore_close(store);
        assert_ok(restore_data(test, "model", 2, data, 4 * PAGE));
        assert_int_equal(collect(test, true).unused_bytes, 0);
        assert_int_equal(count_files(test, "packs"), 1);
        free(data);
        start_afresh(test);
    }
}

static void thousands_of_tiny_commits_are_merged_and_open_in_few_requests(void **state)
{
    fixture *test = *state;
    if (strcmp(test->location, test->path) != 0)
        skip();
    uint64_t value = 1;
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", &value, sizeof value);
    for (; value <= 2100; value++)
        save(lineage);
    flashstore_lineage_close(lineage);
    collect(test, true);
    assert_int_equal(count_files(test, "packs"), 3);
    assert_int_equal(count_files(test, "catalogs"), 2);
    test->reads = 0;
    assert_ok(restore_data(test, "model", 1500, &(uint64_t){1500}, 8));
    assert_in_range(test->reads, 1, 12);
    assert_verifies(test);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(gc_leaves_little_more_than_the_live_pages_and_then_rests),
        FIXTURE_TEST(a_snapshot_that_has_shrunk_keeps_no_large_manifest),
        FIXTURE_TEST(gc_that_loses_its_swap_keeps_what_has_come_to_life),
        FIXTURE_TEST(gc_starts_again_when_another_takes_its_packs),
        FIXTURE_TEST(gc_whose_reply_is_lost_still_deletes),
        FIXTURE_TEST(a_sleeping_writer_succeeds_whole_or_is_told_to_try_again),
        FIXTURE_TEST(a_save_tries_again_by_itself_when_gc_takes_pages_that_it_counted_on),
        FIXTURE_TEST(a_delta_is_saved_again_when_retention_takes_pages_that_it_counted_on),
        FIXTURE_TEST(a_restore_follows_its_pages_or_says_forgotten),
        FIXTURE_TEST(verify_beside_gc_finds_no_damage),
        FIXTURE_TEST(strays_go_once_the_grace_period_has_passed),
        FIXTURE_TEST(gc_under_an_authority_that_is_one_commit_behind_leaves_that_commit),
        FIXTURE_TEST(gc_and_verify_end_beside_writers_that_never_rest),
        FIXTURE_TEST(gc_that_fails_at_any_request_loses_nothing),
        FIXTURE_TEST(thousands_of_tiny_commits_are_merged_and_open_in_few_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
