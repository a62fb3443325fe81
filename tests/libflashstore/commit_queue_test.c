/* Commits that compete for the root take it in the order of their arrival. */
#include <pthread.h>

#include "libflashstore/store/notes.h"
#include "support/clock.h"
#include "tests/libflashstore/upkeep_fixture.h"

enum {
    WRITERS = 6
};

typedef struct writer {
    fixture *test;
    uint64_t value;
    flashstore_lineage *lineage;
    pthread_t thread;
    flashstore_status status;
} writer;

static size_t count_turns(fixture *test)
{
    note_list notes = {0};
    assert_ok(notes_list(&test->real_storage, &notes));
    size_t count = 0;
    for (size_t i = 0; i < notes.count; i++)
        count += notes.items[i].kind == NOTE_TURN;
    free(notes.items);
    return count;
}

/* One that has been passed over six times is given the full two seconds. */
static note join_and_stall(fixture *test, uint8_t number, uint64_t times_passed_over)
{
    note turn = {.kind = NOTE_TURN, .id = {.sequence = times_passed_over, .random = {number}}};
    require(note_put(&test->real_storage, &turn));
    return turn;
}

static void *save_once(void *argument)
{
    writer *self = argument;
    self->status = flashstore_save(self->lineage, NULL, NULL);
    return NULL;
}

/* Returns false if the machine was so slow that the queue may have timed out, after which any order
 * is right. */
static bool check_the_order_of_a_queue(fixture *test)
{
    writer writers[WRITERS];
    for (size_t i = 0; i < WRITERS; i++) {
        char name[] = {(char)('a' + i), '\0'};
        writers[i] = (writer){test, i + 1, open_lineage(test, name), .status = FLASHSTORE_IO};
        add_region(writers[i].lineage, "data", &writers[i].value, sizeof(uint64_t));
    }
    note first = join_and_stall(test, 1, 6);
    test->swaps = 0;
    uint64_t start_ns = clock_now_ns();
    for (size_t i = 0; i < WRITERS; i++) {
        require(pthread_create(&writers[i].thread, NULL, save_once, &writers[i]) == 0);
        while (count_turns(test) < i + 2 && test->swaps == 0)
            sleep_ns(MILLISECOND_NS);
    }
    /* The last writer must list the notes while the first is there, or it gives the others only the
     * shortest timeout. */
    sleep_ns(250 * MILLISECOND_NS);
    long early_swaps = test->swaps;
    notes_remove(&test->real_storage, &first, 1);
    for (size_t i = 0; i < WRITERS; i++) {
        pthread_join(writers[i].thread, NULL);
        assert_ok(writers[i].status);
        flashstore_lineage_close(writers[i].lineage);
    }
    if (clock_now_ns() - start_ns > 2000 * MILLISECOND_NS)
        return false;
    assert_int_equal(early_swaps, 0);
    assert_int_equal(test->swaps, WRITERS);
    assert_int_equal(count_turns(test), 0);
    flashstore *store = open_store(test);
    flashstore_listing *listing;
    assert_ok(flashstore_list(store, NULL, &listing));
    for (size_t i = 1; i < WRITERS; i++)
        require(flashstore_listing_at(listing, i - 1)->time_ns <
                flashstore_listing_at(listing, i)->time_ns);
    flashstore_listing_close(listing);
    flashstore_close(store);
    return true;
}

static void writers_that_see_a_queue_commit_in_order_and_lose_no_swap(void **state)
{
    for (int tries = 1; !check_the_order_of_a_queue(*state); tries++) {
        if (tries == 5)
            skip();
        start_afresh(*state);
    }
}

static void writers_that_died_in_the_queue_are_passed_over_and_their_notes_deleted(void **state)
{
    fixture *test = *state;
    uint64_t value = 1;
    save_data(test, "model", &value, sizeof value);
    for (uint8_t number = 1; number <= 3; number++)
        join_and_stall(test, number, 0);
    assert_int_equal(save_data(test, "model", &value, sizeof value), 2);
    assert_int_equal(count_turns(test), 0);
}

static void a_note_from_another_time_is_deleted_by_the_next_commit(void **state)
{
    fixture *test = *state;
    uint64_t value = 1;
    save_data(test, "model", &value, sizeof value);
    require(
        note_put_as_it_is(&test->real_storage, &(note){.kind = NOTE_TURN, .time_ns = INT64_MAX}));
    save_data(test, "model", &value, sizeof value);
    assert_int_equal(count_turns(test), 0);
}

static void commit_first(fixture *test)
{
    save_data(test, "rival", &(uint64_t){2}, sizeof(uint64_t));
}

static void a_lost_race_leaves_no_catalog_behind(void **state)
{
    fixture *test = *state;
    flashstore_close(open_store(test));
    size_t catalogs = count_files(test, "catalogs");
    before_next_swap(test, commit_first);
    test->swaps = 0;
    save_data(test, "model", &(uint64_t){1}, sizeof(uint64_t));
    assert_int_equal(test->swaps, 3);
    assert_int_equal(count_files(test, "catalogs"), catalogs + (size_t)2 * CATALOG_COPIES);
    assert_int_equal(count_turns(test), 0);
    assert_verifies(test);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(writers_that_see_a_queue_commit_in_order_and_lose_no_swap),
        FIXTURE_TEST(writers_that_died_in_the_queue_are_passed_over_and_their_notes_deleted),
        FIXTURE_TEST(a_note_from_another_time_is_deleted_by_the_next_commit),
        FIXTURE_TEST(a_lost_race_leaves_no_catalog_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
