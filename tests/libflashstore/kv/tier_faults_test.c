/* A tier in files, whose storage lies, fails or stalls, and whose writers die. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libflashstore/pipeline/transfer.h"
#include "tests/libflashstore/kv/tier_tools.h"

#define QUIETLY " status=none conv=notrunc"

/* Returns an engine whose tier has one pack, of pages 1 to 6. Its cache has read the pack's table,
 * but no page. */
static engine *with_one_pack(fixture *test)
{
    engine *one = engine_open(tiered_engine(test, 32));
    store_chain(one, 1, 6);
    assert_int_equal(list_tier(test).count, 1);
    return engine_open(one);
}

static void a_changed_or_swapped_page_fails_alone_and_for_good(void **state)
{
    engine *one = with_one_pack(*state);
    shell(*state, "cd store/kv && f=$(ls) && cp $f ../../old &&"
                  "printf flashstore | dd of=$f bs=1 seek=100" QUIETLY "&&"
                  "dd if=../../old of=$f bs=4096 skip=2 seek=3 count=1" QUIETLY "&&"
                  "dd if=../../old of=$f bs=4096 skip=3 seek=2 count=1" QUIETLY);
    assert_string_equal(get(one, chain(one, 1, 6)), "XDXXDD");
    assert_string_equal(places(one, chain(one, 1, 6)), "-p--pp");
    flush(one);
    assert_string_equal(places(engine_open(one), chain(one, 1, 6)), "-t--tt");
    store_chain(one, 1, 6);
    assert_all(get(engine_open(one), chain(one, 1, 6)), 'D');
    engine_destroy(one);
}

static void a_page_damaged_in_the_pool_comes_back_from_the_tier(void **state)
{
    engine *one = engine_open(tiered_engine(*state, 32));
    store_chain(one, 1, 3);
    slot_of(one, chain(one, 2, 1)->pages)[0] ^= 1;
    assert_string_equal(get(one, chain(one, 1, 3)), "DXD");
    assert_string_equal(get(one, chain(one, 1, 3)), "DDD");
    engine_destroy(one);
}

static void a_pack_cut_short_still_gives_its_first_pages(void **state)
{
    engine *one = with_one_pack(*state);
    shell(*state, "truncate -s 13000 store/kv/*");
    assert_string_equal(get(one, chain(one, 1, 6)), "DDDXXX");
    assert_all(places(engine_open(one), chain(one, 1, 6)), '-');
    engine_destroy(one);
}

static void a_deleted_pack_is_missing(void **state)
{
    engine *one = with_one_pack(*state);
    store_chain(one, 7, 2);
    engine_open(one);
    shell(*state, "rm store/kv/$(ls store/kv | head -1)");
    assert_string_equal(get(one, chain(one, 1, 8)), "MMMMMMDD");
    assert_string_equal(places(one, chain(one, 1, 8)), "------pp");
    engine_destroy(one);
}

static void no_byte_of_a_table_can_change(void **state)
{
    fixture *test = *state;
    engine *one = engine_open(tiered_engine(test, 32));
    store_chain(one, 1, 1);
    one->options.tier_is_read_only = true;
    file_list *packs = list_files(test, "kv");
    for (long offset = SMALL_PAGE; offset < (long)list_tier(test).bytes; offset++) {
        flip_bit(packs->paths[0], offset);
        assert_string_equal(places(engine_open(one), chain(one, 1, 1)), "-");
        flip_bit(packs->paths[0], offset);
    }
    assert_string_equal(get(engine_open(one), chain(one, 1, 1)), "D");
    free(packs);
    engine_destroy(one);
}

static void storage_cannot_undo_a_clear(void **state)
{
    engine *one = with_one_pack(*state);
    shell(*state, "cp -r store/kv old");
    assert_ok(flashstore_kv_clear(one->cache));
    store_chain(one, 10, 1);
    /* Under their own names, and under the new secret's. */
    shell(*state, "new=$(ls store/kv | cut -c1-33); cp old/* store/kv/; "
                  "cp old/* store/kv/$new$(ls old | cut -c34-); touch store/kv/notes.txt");
    assert_all(places(engine_open(one), chain(one, 1, 6)), '-');
    flush(one);
    assert_int_equal(list_tier(*state).count, 2);
    shell(*state, "test -e store/kv/notes.txt");
    engine_destroy(one);
}

static void storage_sees_no_hash_and_no_plaintext(void **state)
{
    engine *one = with_one_pack(*state);
    file_list *packs = list_files(*state, "kv");
    static uint8_t stored[64 * KIB];
    FILE *file = fopen(packs->paths[0], "rb");
    require(file);
    size_t length = fread(stored, 1, sizeof stored, file), size;
    require(fclose(file) == 0 && length > 6 * SMALL_PAGE);
    const flashstore_kv_page *page = chain(one, 2, 1)->pages;
    uint8_t *contents = contents_of(one, page, &size);
    assert_null(memmem(stored, length, contents, 16));
    assert_null(memmem(stored, length, page->hash + 8, 16));
    free(contents);
    free(packs);
    engine_destroy(one);
}

static void a_failed_write_is_reported_once_and_the_pool_keeps_the_page(void **state)
{
    fixture *test = *state;
    engine *one = engine_open(tiered_engine(test, 32));
    test->requests_left = 0;
    assert_all(put(one, chain(one, 1, 3)), 'D');
    assert_fails(flashstore_kv_flush(one->cache, -1), FLASHSTORE_IO,
                 "did not reach the KV tier: a planted failure");
    flush(one);
    assert_int_equal(stats_of(one).tier_errors, 1);
    test->requests_left = LONG_MAX;
    assert_string_equal(put(one, chain(one, 1, 3)), "PPP");
    flush(one);
    assert_all(get(engine_open(one), chain(one, 1, 3)), 'D');
    engine_destroy(one);
}

static void a_failed_read_names_its_cause(void **state)
{
    fixture *test = *state;
    engine *one = with_one_pack(test);
    test->requests_left = 0;
    flashstore_kv_request *request;
    assert_ok(flashstore_kv_get(one->cache, chain(one, 1, 2), &request));
    assert_fails(flashstore_kv_request_wait(request, -1), FLASHSTORE_IO, "a planted failure");
    assert_string_equal(outcomes_of(request, 2), "FF");
    test->requests_left = LONG_MAX;
    assert_all(get(one, chain(one, 3, 4)), 'D');
    engine_destroy(one);
}

static void pages_whose_read_failed_stay_in_the_storage(void **state)
{
    fixture *test = *state;
    engine *one = with_one_pack(test);
    test->requests_left = 0;
    assert_all(get(one, chain(one, 1, 6)), 'F');
    assert_all(places(one, chain(one, 1, 6)), '-');
    assert_all(put(one, chain(one, 1, 3)), 'D');
    flush(one);
    test->requests_left = LONG_MAX;
    flush(one);
    assert_all(get(engine_open(one), chain(one, 1, 6)), 'D');
    engine_destroy(one);
}

static void a_put_replaces_a_page_whose_reads_keep_failing(void **state)
{
    fixture *test = *state;
    engine *one = with_one_pack(test);
    file_list *packs = list_files(test, "kv");
    test->unreachable = strrchr(packs->paths[0], '/');
    assert_all(get(one, chain(one, 1, 6)), 'F');
    store_chain(one, 1, 6);
    assert_all(get(engine_open(one), chain(one, 1, 6)), 'D');
    engine_destroy(one);
    test->unreachable = NULL;
    free(packs);
}

static void a_handle_that_only_reads_tries_a_page_again(void **state)
{
    fixture *test = *state;
    engine *one = with_one_pack(test);
    one->options.tier_is_read_only = true;
    engine_open(one);
    test->requests_left = 0;
    assert_all(get(one, chain(one, 1, 6)), 'F');
    test->requests_left = LONG_MAX;
    assert_all(get(one, chain(one, 1, 6)), 'D');
    engine_destroy(one);
}

static void an_unreadable_pack_is_a_miss_until_it_can_be_read(void **state)
{
    fixture *test = *state;
    engine *one = with_one_pack(test);
    file_list *packs = list_files(test, "kv");
    store_chain(one, 7, 2);
    test->unreachable = strrchr(packs->paths[0], '/');
    flush(engine_open(one));
    assert_string_equal(places(one, chain(one, 1, 8)), "------tt");
    assert_int_not_equal(stats_of(one).tier_errors, 0);
    test->unreachable = NULL;
    flush(one);
    assert_all(get(one, chain(one, 1, 8)), 'D');
    free(packs);
    engine_destroy(one);
}

static void a_removed_page_does_not_return_from_a_pack_that_was_unreadable(void **state)
{
    fixture *test = *state;
    engine *one = engine_open(tiered_engine(test, 32)), *other = with_one_pack(test);
    test->unreachable = "kv/";
    assert_ok(flashstore_kv_remove(one->cache, chain(one, 3, 1)));
    IGNORE(flashstore_kv_flush(one->cache, TIMEOUT_MS));
    test->unreachable = NULL;
    flush(one);
    assert_string_equal(places(one, chain(one, 3, 1)), "-");
    engine_destroy(other);
    engine_destroy(one);
}

static void list_unless_unreachable(void *context, flashstore_request *request)
{
    const fixture *test = context;
    if (test->unreachable)
        request->done(request, FLASHSTORE_IO, "a planted failure");
    else
        test->real_storage.list(test->real_storage.context, request);
}

static void a_removed_page_does_not_return_after_a_failed_listing(void **state)
{
    fixture *test = *state;
    test->storage.list = list_unless_unreachable;
    engine *one = engine_open(tiered_engine(test, 32)), *other = with_one_pack(test);
    test->unreachable = "kv/";
    assert_ok(flashstore_kv_remove(one->cache, chain(one, 3, 1)));
    assert_fails(flashstore_kv_flush(one->cache, TIMEOUT_MS), FLASHSTORE_IO, "planted");
    test->unreachable = NULL;
    flush(one);
    assert_string_equal(places(engine_open(other), chain(other, 1, 6)), "tt-ttt");
    engine_destroy(other);
    engine_destroy(one);
}

/* A request that the storage carries out at once, but that only the test answers. */
static struct {
    _Atomic(storage_operation *) wanted; /* the next request for this operation is held */
    flashstore_request *request;
    flashstore_request copy;
    atomic_bool has_run;
    atomic_int listings;
} late;

static void note_run(flashstore_request *request, flashstore_status status, const char *message)
{
    (void)request, (void)message;
    late.has_run = status == FLASHSTORE_OK;
}

static void run_or_hold(const fixture *test, storage_operation *real, flashstore_request *request)
{
    if (atomic_compare_exchange_strong(&late.wanted, &(storage_operation *){real}, NULL)) {
        late.request = request;
        late.copy = *request;
        late.copy.done = note_run;
        request = &late.copy;
    }
    real(test->real_storage.context, request);
}

static void list_late(void *test, flashstore_request *request)
{
    late.listings++;
    run_or_hold(test, ((fixture *)test)->real_storage.list, request);
}

static void put_late(void *test, flashstore_request *request)
{
    run_or_hold(test, ((fixture *)test)->real_storage.put, request);
}

static void await_late_request(void)
{
    for (int waited = 0; !atomic_exchange(&late.has_run, false); waited++)
        require(waited < TIMEOUT_MS && usleep(1000) == 0);
}

static void a_page_removed_during_a_listing_does_not_return(void **state)
{
    fixture *test = *state;
    test->storage.list = list_late;
    engine *one = engine_open(tiered_engine(test, 32));
    late.wanted = test->real_storage.list;
    assert_fails(flashstore_kv_flush(one->cache, 0), FLASHSTORE_TIMED_OUT, "still listing");
    await_late_request();
    engine *other = with_one_pack(test);
    assert_ok(flashstore_kv_remove(one->cache, chain(one, 3, 1)));
    late.request->done(late.request, FLASHSTORE_OK, NULL);
    flush(one);
    assert_string_equal(places(engine_open(other), chain(other, 1, 6)), "tt-ttt");
    engine_destroy(other);
    engine_destroy(one);
}

static void a_removed_page_does_not_return_from_a_write_that_seemed_to_fail(void **state)
{
    fixture *test = *state;
    test->storage.list = list_late;
    test->storage.put = put_late;
    engine *one = tiered_engine(test, 32);
    one->options.tier_refresh_ms = 1;
    assert_all(put(engine_open(one), chain(one, 1, 6)), 'D');
    late.wanted = test->real_storage.put;
    assert_fails(flashstore_kv_flush(one->cache, 0), FLASHSTORE_TIMED_OUT, "still writing");
    await_late_request();
    assert_ok(flashstore_kv_remove(one->cache, chain(one, 3, 1)));
    for (int waited = 0, before = late.listings; late.listings < before + 3; waited++)
        require(waited < TIMEOUT_MS && usleep(1000) == 0);
    late.request->done(late.request, FLASHSTORE_IO, "a planted failure");
    assert_fails(flashstore_kv_flush(one->cache, TIMEOUT_MS), FLASHSTORE_IO, "planted");
    assert_string_equal(places(engine_open(one), chain(one, 3, 1)), "-");
    engine_destroy(one);
}

static void a_pack_that_cannot_be_rewritten_takes_no_other_with_it(void **state)
{
    engine *one = with_one_pack(*state);
    store_chain(one, 7, 3);
    engine_open(one);
    shell(*state, "truncate -s 100 store/kv/$(ls store/kv | head -1)");
    assert_ok(flashstore_kv_remove(one->cache, chain(one, 6, 2)));
    flush(one);
    assert_string_equal(get(engine_open(one), chain(one, 1, 9)), "MMMMMMMDD");
    engine_destroy(one);
}

static void a_pack_that_cannot_be_read_does_not_stop_merging(void **state)
{
    engine *one = engine_open(tiered_engine(*state, 16));
    store_chain(one, 0, 1);
    shell(*state, "truncate -s 100 store/kv/*");
    for (uint64_t first = 1; first < 60; first++)
        store_chain(one, first, 1);
    assert_in_range(list_tier(*state).count, 1, 24);
    assert_int_equal(stats_of(one).tier_errors, 1);
    engine_destroy(one);
}

static struct {
    pthread_mutex_t lock;
    bool is_shut;
    flashstore_request *held[64];
    size_t count;
} gate = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void put_through_gate(void *context, flashstore_request *request)
{
    const flashstore_storage *real = &((fixture *)context)->real_storage;
    pthread_mutex_lock(&gate.lock);
    if (gate.is_shut)
        gate.held[gate.count++] = request;
    else
        real->put(real->context, request);
    pthread_mutex_unlock(&gate.lock);
}

static void set_gate(fixture *test, bool is_shut)
{
    pthread_mutex_lock(&gate.lock);
    gate.is_shut = is_shut;
    while (!is_shut && gate.count > 0)
        test->real_storage.put(test->real_storage.context, gate.held[--gate.count]);
    pthread_mutex_unlock(&gate.lock);
}

static void a_stalled_tier_pushes_back_and_a_flush_keeps_its_deadline(void **state)
{
    fixture *test = *state;
    test->storage.put = put_through_gate;
    engine *one = engine_open(tiered_engine(test, 8));
    set_gate(test, true);
    assert_all(put(one, chain(one, 1, 8)), 'D');
    assert_all(put(one, chain(one, 100, 8)), 'B');
    assert_all(get(one, chain(one, 1, 8)), 'D');
    assert_fails(flashstore_kv_flush(one->cache, 30), FLASHSTORE_TIMED_OUT, "still writing");
    /* While its write is in flight. */
    assert_ok(flashstore_kv_remove(one->cache, chain(one, 2, 1)));
    set_gate(test, false);
    flush(one);
    assert_all(put(one, chain(one, 100, 8)), 'D');
    assert_string_equal(get(engine_open(one), chain(one, 1, 8)), "DMDDDDDD");
    engine_destroy(one);
}

/* Runs in a new process, and reports each chain that a flush has acknowledged. */
static int write_until_killed(const char *folder, uint64_t first)
{
    char store[PATH_MAX], keys[PATH_MAX];
    snprintf(store, sizeof store, "%s/store", folder);
    snprintf(keys, sizeof keys, "%s/keys", folder);
    engine *one = small_engine(16);
    assert_ok(
        flashstore_open(store, &(flashstore_options){.authority = keys}, &one->options.store));
    one->options.tier_bytes = MIB;
    for (engine_open(one);; first += 8) {
        store_chain(one, first, 8);
        require(write(STDOUT_FILENO, &first, sizeof first) == sizeof first);
    }
}

static void writers_that_are_killed_leave_their_pages_and_keep_the_capacity(void **state)
{
    fixture *test = *state;
    uint64_t seed = 1, last = 0;
    for (int life = 1; life <= 4; life++) {
        int ends[2];
        char first[24];
        snprintf(first, sizeof first, "%d", life * 1000000);
        require(pipe(ends) == 0);
        pid_t child = fork();
        if (child == 0 && dup2(ends[1], STDOUT_FILENO) >= 0)
            _exit(execl("/proc/self/exe", "writer", test->folder, first, NULL));
        close(ends[1]);
        for (uint64_t chains = 12 + seeded_below(&seed, 12); chains > 0; chains--)
            require(read(ends[0], &last, sizeof last) == sizeof last);
        usleep((useconds_t)seeded_below(&seed, 2000));
        require(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
        while (read(ends[0], &last, sizeof last) > 0)
            continue;
        close(ends[0]);
        assert_in_range(list_tier(test).bytes, 1, MIB);
        engine *survivor = engine_open(tiered_engine(test, 16));
        assert_all(get(survivor, chain(survivor, last - 16, 24)), 'D');
        engine_destroy(survivor);
    }
}

int main(int count, char **arguments)
{
    if (count == 3)
        return write_until_killed(arguments[1], strtoull(arguments[2], NULL, 10));
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_changed_or_swapped_page_fails_alone_and_for_good),
        FIXTURE_TEST(a_page_damaged_in_the_pool_comes_back_from_the_tier),
        FIXTURE_TEST(a_pack_cut_short_still_gives_its_first_pages),
        FIXTURE_TEST(a_deleted_pack_is_missing),
        FIXTURE_TEST(no_byte_of_a_table_can_change),
        FIXTURE_TEST(storage_cannot_undo_a_clear),
        FIXTURE_TEST(storage_sees_no_hash_and_no_plaintext),
        FIXTURE_TEST(a_failed_write_is_reported_once_and_the_pool_keeps_the_page),
        FIXTURE_TEST(a_failed_read_names_its_cause),
        FIXTURE_TEST(pages_whose_read_failed_stay_in_the_storage),
        FIXTURE_TEST(a_put_replaces_a_page_whose_reads_keep_failing),
        FIXTURE_TEST(a_handle_that_only_reads_tries_a_page_again),
        FIXTURE_TEST(a_stalled_tier_pushes_back_and_a_flush_keeps_its_deadline),
        FIXTURE_TEST(writers_that_are_killed_leave_their_pages_and_keep_the_capacity),
        FIXTURE_TEST(an_unreadable_pack_is_a_miss_until_it_can_be_read),
        FIXTURE_TEST(a_removed_page_does_not_return_from_a_pack_that_was_unreadable),
        FIXTURE_TEST(a_removed_page_does_not_return_after_a_failed_listing),
        FIXTURE_TEST(a_page_removed_during_a_listing_does_not_return),
        FIXTURE_TEST(a_removed_page_does_not_return_from_a_write_that_seemed_to_fail),
        FIXTURE_TEST(a_pack_that_cannot_be_rewritten_takes_no_other_with_it),
        FIXTURE_TEST(a_pack_that_cannot_be_read_does_not_stop_merging),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
