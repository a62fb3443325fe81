#include <pthread.h>
#include <stdio.h>

#include "tests/libflashstore/upkeep_fixture.h"

/* What the authority does with each swap in turn; after the last, it works. */
typedef enum fate {
    WORKS,
    REPLY_LOST,
    REQUEST_LOST,
    OVERTAKEN,         /* another writer commits just before */
    LOST_AND_OVERTAKEN /* it lands, its reply is lost, and another writer commits just after */
} fate;

static void overtake(fixture *test)
{
    swap_hook *hook = test->on_swap;
    test->on_swap = NULL;
    save_data(test, "model", "rival", 5);
    test->on_swap = hook;
}

static flashstore_status swap_by_fate(fixture *test, const char *name, uint64_t version,
                                      const void *record, size_t size)
{
    const fate *next = test->context;
    test->context = (void *)(next + (*next != WORKS));
    if (*next == OVERTAKEN)
        overtake(test);
    flashstore_status status = FLASHSTORE_OK;
    if (*next != REQUEST_LOST)
        status = fixture_real_swap(test, name, version, record, size);
    if (*next == LOST_AND_OVERTAKEN)
        overtake(test);
    if (*next == WORKS || *next == OVERTAKEN)
        return status;
    return flashstore_fail(FLASHSTORE_OUTCOME_UNKNOWN, "no reply");
}

static size_t count_snapshots(fixture *test)
{
    flashstore *store = open_store(test);
    flashstore_listing *listing;
    assert_ok(flashstore_list(store, NULL, &listing));
    size_t count = flashstore_listing_count(listing);
    flashstore_listing_close(listing);
    assert_ok(flashstore_verify(store, NULL, NULL));
    flashstore_close(store);
    return count;
}

static void a_commit_lands_once_whatever_happens_to_its_swap(void **state)
{
    fixture *test = *state;
    const struct {
        fate fates[4];
        uint64_t generation, snapshots;
    } cases[] = {
        {{WORKS}, 1, 1},
        {{REPLY_LOST}, 1, 1},
        {{REQUEST_LOST}, 1, 1},
        {{REQUEST_LOST, REQUEST_LOST, REPLY_LOST}, 1, 1},
        {{OVERTAKEN, OVERTAKEN}, 3, 3},
        {{REQUEST_LOST, OVERTAKEN}, 2, 2},
        {{LOST_AND_OVERTAKEN}, 1, 2},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char data[] = "mine";
        flashstore_lineage *lineage = open_lineage(test, "model");
        add_region(lineage, "data", data, 4);
        test->on_swap = swap_by_fate;
        test->context = (void *)cases[i].fates;
        assert_int_equal(save(lineage), cases[i].generation);
        assert_int_equal(count_snapshots(test), cases[i].snapshots);
        assert_ok(restore_data(test, "model", cases[i].generation, "mine", 4));

        data[0] = 'n';
        assert_ok(flashstore_restore(lineage, cases[i].generation, NULL));
        assert_string_equal(data, "mine");
        flashstore_lineage_close(lineage);
        test->on_swap = NULL;
        start_afresh(test);
    }
}

static void a_swap_that_is_never_confirmed_is_unknown_and_its_objects_stay(void **state)
{
    fixture *test = *state;
    char data[] = "mine";
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", data, 4);
    fate fates[16] = {REPLY_LOST, REPLY_LOST, REPLY_LOST, REPLY_LOST, REPLY_LOST, REPLY_LOST};
    test->on_swap = swap_by_fate;
    test->context = fates;
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_OUTCOME_UNKNOWN,
                 "outcome unknown");
    test->on_swap = NULL;
    assert_ok(restore_data(test, "model", 1, "mine", 4));
    assert_int_equal(save(lineage), 2);
    assert_int_equal(count_files(test, "packs"), 1);
    assert_ok(restore_data(test, "model", 2, "mine", 4));
    flashstore_lineage_close(lineage);
}

static void no_status_of_a_failed_put_passes_for_news_of_the_swap(void **state)
{
    fixture *test = *state;
    save_data(test, "model", "first", 5);
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", "other", 5);
    test->unreachable = "catalogs/";
    test->swaps = 0;
    for (test->failure = FLASHSTORE_INVALID; test->failure <= FLASHSTORE_OUTCOME_UNKNOWN;
         test->failure++)
        assert_int_not_equal(flashstore_save(lineage, NULL, NULL), FLASHSTORE_OK);
    assert_int_equal(test->swaps, 0);
    test->unreachable = NULL;
    assert_ok(restore_data(test, "model", FLASHSTORE_LATEST, "first", 5));
    flashstore_lineage_close(lineage);
}

static void an_uncontended_commit_is_four_puts_a_swap_and_a_receipt(void **state)
{
    fixture *test = *state;
    flashstore_close(open_store(test));
    test->swaps = test->puts = 0;
    save_data(test, "model", "x", 1);
    assert_int_equal(test->swaps, 1);
    assert_int_equal(test->puts, 5);
}

static void save_as_successor(fixture *test)
{
    save_data(test, "model", "next", 4);
}

static void a_writer_that_was_replaced_commits_nothing_until_it_restores(void **state)
{
    fixture *test = *state;
    char data[] = "mine";
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", data, 4);
    assert_ok(flashstore_lineage_retain(lineage, &(flashstore_retention){.keep_last = 1}));
    save(lineage);
    save_as_successor(test);
    test->puts = 0;
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_CONFLICT, "replaced");
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_CONFLICT, "replaced");
    assert_int_equal(test->puts, 0);

    /* Any generation will do, and the check holds up to the swap. */
    assert_ok(flashstore_restore(lineage, 1, NULL));
    flashstore_checkpoint *checkpoint = cut_and_wait(lineage);
    before_next_swap(test, save_as_successor);
    assert_fails(flashstore_checkpoint_commit(checkpoint, NULL), FLASHSTORE_CONFLICT, "replaced");
    assert_int_equal(count_snapshots(test), 3);

    /* Other commits to the store, and to the lineage's history, replace nobody. */
    assert_ok(flashstore_restore(lineage, FLASHSTORE_LATEST, NULL));
    save_data(test, "other", "x", 1);
    forget(test, "model", FLASHSTORE_LATEST);
    collect(test, true);
    assert_int_equal(save(lineage), 4);
    flashstore_lineage_close(lineage);
}

enum {
    WRITERS = 4,
    ROUNDS = 5
};

typedef struct writer {
    fixture *test;
    flashstore *shared; /* or NULL, to open a handle of its own */
    uint64_t number;
    char lineage[2];
    pthread_t thread;
} writer;

static const size_t writer_bytes = 20 * MIB;

static void *write_rounds(void *argument)
{
    writer *self = argument;
    flashstore *store = self->shared ? self->shared : open_store(self->test);
    flashstore_lineage *lineage;
    assert_ok(flashstore_lineage_open(store, self->lineage, &lineage));
    uint8_t *data = seeded_bytes(writer_bytes, self->number);
    add_region(lineage, "data", data, writer_bytes);
    for (size_t round = 0; round < ROUNDS; round++) {
        data[round * PAGE]++;
        assert_int_equal(save(lineage), round + 1);
        memset(data + round * PAGE, 0, PAGE);
        assert_ok(flashstore_restore(lineage, round + 1, NULL));
    }
    flashstore_lineage_close(lineage);
    if (!self->shared)
        flashstore_close(store);
    free(data);
    return NULL;
}

static void race(fixture *test, flashstore *shared)
{
    writer writers[WRITERS];
    for (uint64_t i = 0; i < WRITERS; i++) {
        writers[i] =
            (writer){.test = test, .shared = shared, .number = i, .lineage = {(char)('a' + i)}};
        require(pthread_create(&writers[i].thread, NULL, write_rounds, &writers[i]) == 0);
    }
    for (size_t i = 0; i < WRITERS; i++)
        pthread_join(writers[i].thread, NULL);
    assert_int_equal(count_snapshots(test), WRITERS * ROUNDS);
    for (size_t i = 0; i < WRITERS; i++) {
        uint8_t *data = seeded_bytes(writer_bytes, i);
        for (size_t round = 0; round < ROUNDS; round++)
            data[round * PAGE]++;
        assert_ok(restore_data(test, writers[i].lineage, ROUNDS, data, writer_bytes));
        free(data);
    }
}

static void writers_that_race_to_create_and_commit_all_land(void **state)
{
    race(*state, NULL);
}

static void threads_share_one_handles_buffers(void **state)
{
    flashstore *store = open_store(*state);
    race(*state, store);
    flashstore_close(store);
}

static void a_writer_that_found_nothing_to_restore_can_be_replaced(void **state)
{
    fixture *test = *state;
    flashstore_lineage *lineage = open_lineage(test, "model");
    assert_fails(flashstore_restore(lineage, FLASHSTORE_LATEST, NULL), FLASHSTORE_NOT_FOUND, "");
    save_as_successor(test);
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_CONFLICT, "replaced");
    flashstore_lineage_close(lineage);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_commit_lands_once_whatever_happens_to_its_swap),
        FIXTURE_TEST(a_swap_that_is_never_confirmed_is_unknown_and_its_objects_stay),
        FIXTURE_TEST(no_status_of_a_failed_put_passes_for_news_of_the_swap),
        FIXTURE_TEST(an_uncontended_commit_is_four_puts_a_swap_and_a_receipt),
        FIXTURE_TEST(a_writer_that_was_replaced_commits_nothing_until_it_restores),
        FIXTURE_TEST(writers_that_race_to_create_and_commit_all_land),
        FIXTURE_TEST(threads_share_one_handles_buffers),
        FIXTURE_TEST(a_writer_that_found_nothing_to_restore_can_be_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
