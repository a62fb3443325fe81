/* One store gets a place, whoever tries at once. A store that never held a snapshot starts empty
 * after a wipe, and no other does. */
#include <pthread.h>
#include <stdio.h>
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

static void *open_as_rank(void *test)
{
    return open_in(test, FLASHSTORE_OPEN_OR_CREATE) == FLASHSTORE_OK ? test : NULL;
}

static void many_ranks_find_it_wiped_at_once(void **state)
{
    fixture *test = *state;
    assert_ok(open_in(test, FLASHSTORE_OPEN_OR_CREATE));
    for (int round = 0; round < 5; round++) {
        shell(test, "rm -r store");
        pthread_t ranks[8];
        void *opened[8];
        for (int rank = 0; rank < 8; rank++)
            require(pthread_create(&ranks[rank], NULL, open_as_rank, test) == 0);
        for (int rank = 0; rank < 8; rank++)
            pthread_join(ranks[rank], &opened[rank]);
        for (int rank = 0; rank < 8; rank++)
            assert_non_null(opened[rank]);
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

/* A creator with an authority of its own. Before its nth request, or swap, its rival runs. */
typedef struct host {
    fixture *test;
    flashstore_mode mode;
    flashstore_status status;
    flashstore_authority authority;
    atomic_long steps_left;
    struct host *rival;
    bool dies_there;
} host;

static void create_as(host *self);

static bool lives_on(host *self)
{
    if (self->steps_left-- == 0)
        create_as(self->rival);
    return self->steps_left >= 0 || !self->dies_there;
}

#define STEP(operation)                                                                            \
    static void operation##_step(void *context, flashstore_request *request)                       \
    {                                                                                              \
        const flashstore_storage *real = &((host *)context)->test->real_storage;                   \
        if (lives_on(context))                                                                     \
            real->operation(real->context, request);                                               \
        else                                                                                       \
            request->done(request, FLASHSTORE_IO, "killed");                                       \
    }
STEP(put)
STEP(read)
STEP(list)
STEP(remove)

static flashstore_status read_record(void *context, const char *name, void *record, size_t *size,
                                     uint64_t *version)
{
    const host *self = context;
    return self->authority.read(self->authority.context, name, record, size, version);
}

static flashstore_status swap_step(void *context, const char *name, uint64_t version,
                                   const void *record, size_t size)
{
    host *self = context;
    return lives_on(self)
               ? self->authority.swap(self->authority.context, name, version, record, size)
               : flashstore_fail(FLASHSTORE_IO, "killed");
}

static flashstore_status open_as(host *self, flashstore **store)
{
    const flashstore_options options = {
        .mode = self->mode,
        .custom_storage = &(flashstore_storage){.context = self,
                                                .put = put_step,
                                                .read = read_step,
                                                .list = list_step,
                                                .remove = remove_step},
        .custom_authority =
            &(flashstore_authority){.context = self, .read = read_record, .swap = swap_step}};
    return flashstore_open("store", &options, store);
}

static void create_as(host *self)
{
    flashstore *store;
    self->status = open_as(self, &store);
    flashstore_close(store);
}

static host host_begin(fixture *test, const char *name, flashstore_mode mode)
{
    host self = {test, mode, FLASHSTORE_INVALID, .steps_left = LONG_MAX};
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/%s", test->keys, name);
    assert_ok(flashstore_authority_open(path, &self.authority));
    return self;
}

/* Ends both. */
static void assert_only_the_winner_has_a_store(host *winner, host *loser)
{
    winner->steps_left = loser->steps_left = LONG_MAX;
    for (loser->mode = FLASHSTORE_OPEN_OR_CREATE; loser->mode <= FLASHSTORE_CREATE_NEW;
         loser->mode++) {
        create_as(loser);
        assert_int_not_equal(loser->status, FLASHSTORE_OK);
    }
    flashstore *store;
    flashstore_lineage *lineage;
    winner->mode = FLASHSTORE_OPEN_EXISTING;
    assert_ok(open_as(winner, &store));
    assert_ok(flashstore_lineage_open(store, "model", &lineage));
    assert_ok(flashstore_blob_set(lineage, "data", "abc", 3));
    save(lineage);
    flashstore_lineage_close(lineage);
    assert_ok(flashstore_gc(store, &(flashstore_gc_options){.now = true}, NULL));
    assert_ok(flashstore_verify(store, NULL, NULL));
    flashstore_close(store);
    flashstore_authority_close(&winner->authority);
    flashstore_authority_close(&loser->authority);
    start_afresh(winner->test);
}

/* The first host is overtaken at each of its steps in turn, and then goes on or is dead. */
static void overtake_at_each_step(fixture *test, flashstore_mode mode, bool dies_there)
{
    long rival_wins = 0;
    for (long step = 0;; step++) {
        host first = host_begin(test, "first", mode), rival = host_begin(test, "rival", mode);
        first.steps_left = step;
        first.rival = &rival;
        first.dies_there = dies_there;
        create_as(&first);
        bool was_overtaken = first.steps_left < 0;
        if (rival.status == FLASHSTORE_OK) {
            assert_int_equal(first.status, dies_there                      ? FLASHSTORE_IO
                                           : mode == FLASHSTORE_CREATE_NEW ? FLASHSTORE_EXISTS
                                                                           : FLASHSTORE_NO_KEY);
            rival_wins++;
            assert_only_the_winner_has_a_store(&rival, &first);
            continue;
        }
        /* Only a store that is whole keeps the rival out. */
        assert_true(dies_there || first.status == FLASHSTORE_OK);
        assert_int_equal(count_files(test, "reserve"), 1);
        first.steps_left = LONG_MAX;
        first.mode = FLASHSTORE_OPEN_READ_ONLY;
        create_as(&first);
        assert_ok(first.status);
        assert_only_the_winner_has_a_store(&first, &rival);
        if (!was_overtaken)
            break;
    }
    assert_true(rival_wins > 8);
}

static void one_of_two_hosts_creates_the_store_at_whichever_step_they_meet(void **state)
{
    overtake_at_each_step(*state, FLASHSTORE_CREATE_NEW, false);
    overtake_at_each_step(*state, FLASHSTORE_OPEN_OR_CREATE, false);
}

static void a_creator_that_is_killed_leaves_a_whole_store_or_a_free_place(void **state)
{
    overtake_at_each_step(*state, FLASHSTORE_CREATE_NEW, true);
}

static void *create_on_a_thread(void *self)
{
    create_as(self);
    return NULL;
}

static void one_of_several_hosts_that_race_creates_the_store(void **state)
{
    for (int round = 0; round < 10; round++) {
        flashstore_mode mode = round % 2 ? FLASHSTORE_CREATE_NEW : FLASHSTORE_OPEN_OR_CREATE;
        host hosts[] = {host_begin(*state, "a", mode), host_begin(*state, "b", mode),
                        host_begin(*state, "c", mode)};
        pthread_t threads[3];
        for (size_t i = 0; i < 3; i++)
            require(pthread_create(&threads[i], NULL, create_on_a_thread, &hosts[i]) == 0);
        size_t winners = 0, winner = 0;
        for (size_t i = 0; i < 3; i++) {
            pthread_join(threads[i], NULL);
            winners += hosts[i].status == FLASHSTORE_OK;
            winner = hosts[i].status == FLASHSTORE_OK ? i : winner;
        }
        assert_int_equal(winners, 1);
        flashstore_authority_close(&hosts[(winner + 2) % 3].authority);
        assert_only_the_winner_has_a_store(&hosts[winner], &hosts[(winner + 1) % 3]);
    }
}

static void gc_goes_on_beside_what_a_killed_loser_left(void **state)
{
    fixture *test = *state;
    assert_ok(open_in(test, FLASHSTORE_CREATE_NEW));
    shell(test, "mv store loser && rm -r keys");
    save_data(test, "model", "x", 1);
    shell(test, "cp -r loser/* store");
    flashstore *store = open_store(test);
    assert_ok(flashstore_gc(store, &(flashstore_gc_options){.now = true}, NULL));
    assert_ok(flashstore_verify(store, NULL, NULL));
    flashstore_close(store);
    assert_ok(flashstore_take_over(test->path, &test->options, NULL, NULL));
}

static void the_former_owner_of_a_cache_does_not_take_it_back(void **state)
{
    fixture *test = *state;
    assert_ok(open_in(test, FLASHSTORE_CREATE_NEW));
    shell(test, "cp -a keys former");
    assert_ok(flashstore_take_over(test->path, &test->options, NULL, NULL));
    shell(test, "rm -r keys && mv former keys");
    assert_fails(open_in(test, FLASHSTORE_OPEN_OR_CREATE), FLASHSTORE_ROLLED_BACK, "taken");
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
        FIXTURE_TEST(a_creator_that_is_killed_leaves_a_whole_store_or_a_free_place),
        FIXTURE_TEST(gc_goes_on_beside_what_a_killed_loser_left),
        FIXTURE_TEST(the_former_owner_of_a_cache_does_not_take_it_back),
        FIXTURE_TEST(one_of_two_hosts_creates_the_store_at_whichever_step_they_meet),
    };
    const struct CMUnitTest on_every_storage[] = {
        FIXTURE_TEST(one_of_several_hosts_that_race_creates_the_store),
    };
    return (storage_is("files") ? cmocka_run_group_tests(tests, NULL, NULL) : 0) +
           cmocka_run_group_tests(on_every_storage, NULL, NULL);
}
