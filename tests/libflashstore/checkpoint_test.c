/* The steps of a checkpoint, and what pre-copy decides. live_suite.c shows that they are exact. */
#include <unistd.h>

#include "tests/libflashstore/fixture.h"

static flashstore_checkpoint *begin_and_wait(flashstore_lineage *lineage,
                                             const flashstore_checkpoint_options *options)
{
    flashstore_checkpoint *checkpoint;
    assert_ok(flashstore_checkpoint_begin(lineage, options, &checkpoint));
    while (!flashstore_checkpoint_ready(checkpoint))
        usleep(100);
    return checkpoint;
}

static const flashstore_stats *finish(flashstore_lineage *lineage,
                                      flashstore_checkpoint *checkpoint)
{
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    return flashstore_lineage_stats(lineage);
}

static void calls_in_the_wrong_order_fail_and_change_nothing(void **state)
{
    char data[] = "before";
    flashstore_lineage *lineage = open_lineage(*state, "model");
    add_region(lineage, "data", data, sizeof data);
    flashstore_checkpoint *checkpoint, *second;
    assert_ok(flashstore_checkpoint_begin(lineage, NULL, &checkpoint));
    const char *busy = "has a checkpoint under way";
    assert_fails(flashstore_checkpoint_begin(lineage, NULL, &second), FLASHSTORE_INVALID, busy);
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_INVALID, busy);
    assert_fails(flashstore_restore(lineage, 1, NULL), FLASHSTORE_INVALID, busy);
    assert_fails(flashstore_region_remove(lineage, "data"), FLASHSTORE_INVALID, busy);
    assert_fails(flashstore_region_add(lineage, &(flashstore_region){.name = "x"}),
                 FLASHSTORE_INVALID, busy);
    assert_fails(flashstore_checkpoint_commit(checkpoint, NULL), FLASHSTORE_INVALID, "not cut yet");
    assert_fails(flashstore_checkpoint_wait_for_reads(checkpoint), FLASHSTORE_INVALID,
                 "not cut yet");
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    assert_fails(flashstore_checkpoint_cut(checkpoint, NULL), FLASHSTORE_INVALID, "cut already");
    assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    assert_fails(flashstore_checkpoint_commit(checkpoint, NULL), FLASHSTORE_INVALID, "is over");
    assert_fails(flashstore_checkpoint_cut(checkpoint, NULL), FLASHSTORE_INVALID, "is over");
    flashstore_checkpoint_abort(checkpoint);
    assert_ok(restore_data(*state, "model", FLASHSTORE_LATEST, data, sizeof data));

    data[0]++;
    begin_and_wait(lineage, NULL);
    assert_int_equal(count_files(*state, "packs"), 2);
    flashstore_lineage_close(lineage);
    assert_int_equal(count_files(*state, "packs"), 1);
}

static void the_cut_stages_what_fits_and_seals_the_rest(void **state)
{
    fixture *test = *state;
    test->options.staging_bytes = 4 * PAGE;
    size_t size = 100 * PAGE;
    uint8_t *data = seeded_bytes(size, 1);
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", data, size);
    flashstore_checkpoint *checkpoint = begin_and_wait(lineage, NULL);
    for (size_t page = 0; page < 10; page++)
        data[page * 7 * PAGE]++;
    const flashstore_stats *stats = finish(lineage, checkpoint);
    assert_int_equal(stats->rounds, 2);
    assert_int_equal(stats->precopy_bytes, size);
    assert_int_equal(stats->staged_bytes, 4 * PAGE);
    assert_int_equal(stats->spilled_bytes, 6 * PAGE);
    assert_int_equal(stats->moved_bytes, size + 10 * PAGE);
    assert_int_equal(stats->scanned_bytes, 3 * size + 4 * PAGE);
    assert_true(stats->pause_seconds > 0 && stats->pause_seconds < stats->seconds);
    assert_ok(restore_data(test, "model", 1, data, size));
    flashstore_lineage_close(lineage);
    free(data);
}

static void regions_can_come_and_go_between_precopy_and_the_cut(void **state)
{
    size_t size = 20 * PAGE;
    uint8_t *kept = seeded_bytes(size, 1), *gone = seeded_bytes(size, 2);
    uint8_t *added = seeded_bytes(size + 5, 3);
    flashstore_lineage *lineage = open_lineage(*state, "model");
    add_region(lineage, "kept", kept, size);
    add_region(lineage, "gone", gone, size);
    add_region(lineage, "moved", gone, size);
    flashstore_checkpoint *checkpoint = begin_and_wait(lineage, NULL);
    assert_ok(flashstore_checkpoint_end_precopy(checkpoint));
    assert_ok(flashstore_region_remove(lineage, "gone"));
    assert_ok(flashstore_region_remove(lineage, "moved"));
    free(gone);
    add_region(lineage, "added", added, size + 5);
    add_region(lineage, "moved", added, 3 * PAGE);
    kept[7 * PAGE]++;
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    assert_fails(flashstore_region_remove(lineage, "kept"), FLASHSTORE_INVALID, "under way");
    assert_fails(flashstore_checkpoint_end_precopy(checkpoint), FLASHSTORE_INVALID, "cut already");
    assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));

    const flashstore_stats *stats = flashstore_lineage_stats(lineage);
    assert_int_equal(stats->logical_bytes, 2 * size + 5 + 3 * PAGE);
    assert_int_equal(stats->staged_bytes, size + 5 + 3 * PAGE + PAGE);
    assert_int_equal(stats->moved_bytes, 3 * size + 5 + PAGE);
    flashstore *store = open_store(*state);
    assert_region_holds(store, "model", 1, "kept", kept, size);
    assert_region_holds(store, "model", 1, "added", added, size + 5);
    assert_region_holds(store, "model", 1, "moved", added, 3 * PAGE);
    assert_ok(flashstore_verify(store, NULL, NULL));
    flashstore_close(store);
    flashstore_lineage_close(lineage);
    free(kept);
    free(added);
}

static void many_marked_pages_are_staged_unscanned_and_only_the_changed_ones_stored(void **state)
{
    fixture *test = *state;
    const size_t page = test->options.page_bytes = 4 * KIB, size = 9000 * page + 5;
    uint8_t *data = seeded_bytes(size, 1), *at_cut = malloc(size);
    require(at_cut);
    flashstore_lineage *lineage = open_lineage(test, "model");
    assert_ok(flashstore_region_add(
        lineage,
        &(flashstore_region){
            .name = "data", .base = data, .size = size, .tracking = FLASHSTORE_TRACK_MARKS}));
    for (int aborts = 1; aborts >= 0; aborts--) {
        flashstore_checkpoint *checkpoint = begin_and_wait(lineage, NULL);
        for (size_t offset = 0; offset < size; offset += 3 * page) {
            if (offset % (2 * page) == 0)
                data[offset]++;
            assert_ok(flashstore_mark(&(flashstore_range){data + offset, 1}, 1, NULL));
        }
        memcpy(at_cut, data, size);
        assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
        if (aborts) {
            flashstore_checkpoint_abort(checkpoint);
            continue;
        }
        memset(data, 1, size);
        assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    }
    const flashstore_stats *stats = flashstore_lineage_stats(lineage);
    assert_int_equal(stats->staged_bytes, 3000 * page + 5);
    assert_int_equal(stats->skipped_bytes, 6000 * page);
    assert_int_equal(stats->moved_bytes - stats->precopy_bytes, 1500 * page + 5);
    assert_ok(restore_data(test, "model", 1, at_cut, size));
    flashstore_lineage_close(lineage);
    free(at_cut);
    free(data);
}

typedef struct rewriter {
    uint8_t *data;
    size_t pages;   /* to rewrite before the next round */
    size_t divisor; /* how much fewer each time */
    uint64_t seed;
} rewriter;

/* A source is asked just before each scan, which makes it the place to write between rounds. */
static flashstore_status rewrite(void *context, flashstore_dirty_request *request)
{
    rewriter *self = context;
    seeded_fill(self->data, self->pages * PAGE, self->seed++);
    self->pages /= self->divisor;
    request->report(request, 0, request->size);
    return FLASHSTORE_OK;
}

static uint64_t count_rounds(fixture *test, size_t pages, size_t divisor, uint32_t max_rounds)
{
    static uint64_t seed = 100;
    test->options.staging_bytes = 4 * PAGE;
    rewriter writes = {seeded_bytes(256 * PAGE, seed += 100), pages, divisor, seed + 1};
    flashstore_lineage *lineage = open_lineage(test, "model");
    assert_ok(flashstore_region_add(
        lineage, &(flashstore_region){.name = "data",
                                      .base = writes.data,
                                      .size = 256 * PAGE,
                                      .tracking = FLASHSTORE_TRACK_CUSTOM,
                                      .dirty_source = &(flashstore_dirty_source){
                                          .context = &writes, .collect = rewrite}}));
    flashstore_checkpoint_options options = {.max_rounds = max_rounds};
    uint64_t rounds = finish(lineage, begin_and_wait(lineage, &options))->rounds;
    assert_ok(restore_data(test, "model", FLASHSTORE_LATEST, writes.data, 256 * PAGE));
    flashstore_lineage_close(lineage);
    free(writes.data);
    return rounds;
}

static void precopy_stops_when_the_changes_fit_or_stop_shrinking(void **state)
{
    assert_int_equal(count_rounds(*state, 64, 2, 0), 5); /* 256, 32, 16, 8, 4 pages */
    assert_int_equal(count_rounds(*state, 64, 1, 0), 3); /* 256, 64, 64 */
    assert_int_equal(count_rounds(*state, 64, 2, 2), 2);
}

static void change_pages(uint8_t *data, size_t page_bytes, size_t count, size_t step)
{
    for (size_t i = 0; i < count; i++)
        data[i * step * page_bytes + 8]++;
}

static void a_round_is_skipped_if_a_sample_shows_that_the_changes_fit(void **state)
{
    fixture *test = *state;
    const size_t page = test->options.page_bytes = 4 * KIB, pages = 8192, size = pages * page;
    test->options.staging_bytes = 600 * page;
    uint8_t *data = seeded_bytes(size, 1);
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", data, size);
    assert_int_equal(finish(lineage, begin_and_wait(lineage, NULL))->rounds, 1);

    /* The changes are as evenly spaced as a regular sample would be. */
    change_pages(data, page, pages / 64, 64);
    const flashstore_stats *stats = finish(lineage, begin_and_wait(lineage, NULL));
    assert_int_equal(stats->rounds, 0);
    assert_int_equal(stats->staged_bytes, pages / 64 * page);
    assert_int_equal(stats->scanned_bytes, size + 2 * stats->staged_bytes);
    assert_ok(restore_data(test, "model", 2, data, size));

    change_pages(data, page, pages / 4, 4);
    stats = finish(lineage, begin_and_wait(lineage, NULL));
    assert_int_equal(stats->rounds, 1);
    assert_int_equal(stats->precopy_bytes, size / 4);

    /* An aborted checkpoint leaves pages to store that no longer differ from the baseline. */
    change_pages(data, page, pages / 4, 4);
    flashstore_checkpoint_abort(begin_and_wait(lineage, NULL));
    assert_int_equal(finish(lineage, begin_and_wait(lineage, NULL))->precopy_bytes, size / 4);

    /* A restore takes no fingerprints, and the cut should not have to. */
    assert_ok(flashstore_restore(lineage, FLASHSTORE_LATEST, NULL));
    assert_int_equal(finish(lineage, begin_and_wait(lineage, NULL))->rounds, 1);
    flashstore_lineage_close(lineage);
    free(data);
}

static void a_region_that_the_cut_replaces_is_not_precopied(void **state)
{
    size_t size = 20 * PAGE;
    uint8_t *hot = seeded_bytes(size, 1), *cold = seeded_bytes(size, 2);
    flashstore_lineage *lineage = open_lineage(*state, "model");
    add_region(lineage, "a hot one", hot, size);
    add_region(lineage, "cold", cold, size);
    /* In pages. It is hot from the first cut until one finds it unchanged. */
    const size_t precopied[] = {40, 1, 1, 1, 21};
    for (uint64_t round = 0; round < 5; round++) {
        seeded_fill(hot, size, 10 + round);
        cold[0]++;
        flashstore_checkpoint *checkpoint = begin_and_wait(lineage, NULL);
        if (round < 3)
            seeded_fill(hot, size, 20 + round);
        assert_int_equal(finish(lineage, checkpoint)->precopy_bytes, precopied[round] * PAGE);
        flashstore *store = open_store(*state);
        assert_region_holds(store, "model", round + 1, "a hot one", hot, size);
        flashstore_close(store);
    }
    flashstore_lineage_close(lineage);
    free(hot);
    free(cold);
}

typedef struct ordered {
    atomic_int *clock;
    atomic_int first_read;
    uint64_t seed;
    size_t changing_pages;
} ordered;

static flashstore_status read_in_order(void *context, uint64_t offset, void *buffer, size_t size)
{
    ordered *self = context;
    int never = 0;
    atomic_compare_exchange_strong(&self->first_read, &never, ++*self->clock);
    for (uint64_t at = offset; at < offset + size; at += PAGE)
        seeded_fill((uint8_t *)buffer + (at - offset), PAGE,
                    at + (at / PAGE < self->changing_pages ? self->seed : 0));
    return FLASHSTORE_OK;
}

static void regions_that_change_often_go_last_in_precopy_and_first_in_the_cut(void **state)
{
    fixture *test = *state;
    test->options.threads = 1;
    atomic_int clock = 0;
    ordered regions[] = {
        {&clock, .changing_pages = 3}, {&clock, .changing_pages = 1}, {&clock, 0, 0, 0}};
    const char *names[] = {"a", "b", "c"};
    flashstore_lineage *lineage = open_lineage(test, "model");
    for (size_t i = 0; i < 3; i++)
        assert_ok(flashstore_region_add(lineage, &(flashstore_region){.name = names[i],
                                                                      .size = 10 * PAGE,
                                                                      .read = read_in_order,
                                                                      .context = &regions[i]}));
    flashstore_checkpoint *checkpoint = begin_and_wait(lineage, NULL);
    regions[0].seed = regions[1].seed = 1;
    finish(lineage, checkpoint);
    assert_true(regions[0].first_read < regions[2].first_read);

    regions[0].first_read = regions[1].first_read = regions[2].first_read = 0;
    checkpoint = begin_and_wait(lineage, NULL);
    assert_true(regions[2].first_read < regions[1].first_read);
    assert_true(regions[1].first_read < regions[0].first_read);

    regions[0].first_read = regions[1].first_read = regions[2].first_read = 0;
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    assert_true(regions[0].first_read < regions[1].first_read);
    assert_true(regions[1].first_read < regions[2].first_read);
    flashstore_lineage_close(lineage);
}

static void weights_are_reported_as_static_and_still_watched(void **state)
{
    size_t size = 10 * PAGE;
    uint8_t *weights = seeded_bytes(size, 1), counter = 0;
    flashstore_lineage *lineage = open_lineage(*state, "model");
    add_region(lineage, "weights", weights, size);
    add_region(lineage, "counter", &counter, 1);
    const flashstore_region_stats *of_weights = flashstore_lineage_region_stats(lineage, "weights");
    for (int round = 0; round < 3; round++) {
        counter++;
        const flashstore_stats *stats = finish(lineage, begin_and_wait(lineage, NULL));
        assert_int_equal(stats->static_bytes, round ? size : 0);
        assert_int_equal(stats->moved_bytes, round ? 1 : size + 1);
        assert_int_equal(of_weights->is_static, round > 0);
    }
    assert_false(flashstore_lineage_region_stats(lineage, "counter")->is_static);

    flashstore_checkpoint *checkpoint = begin_and_wait(lineage, NULL);
    weights[5 * PAGE]++;
    assert_int_equal(finish(lineage, checkpoint)->static_bytes, 0);
    assert_int_equal(of_weights->changed_bytes, PAGE);
    assert_int_equal(of_weights->snapshots, 4);
    flashstore *store = open_store(*state);
    assert_region_holds(store, "model", 4, "weights", weights, size);
    flashstore_close(store);
    flashstore_lineage_close(lineage);
    free(weights);
}

static bool refuse(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    (void)context, (void)done_bytes, (void)total_bytes;
    return false;
}

static void progress_can_cancel_precopy(void **state)
{
    flashstore_lineage *lineage = open_lineage(*state, "model");
    add_region(lineage, "data", "abc", 3);
    flashstore_checkpoint *checkpoint =
        begin_and_wait(lineage, &(flashstore_checkpoint_options){.progress = refuse});
    assert_fails(flashstore_checkpoint_cut(checkpoint, NULL), FLASHSTORE_CANCELLED, "cancelled");
    assert_int_equal(save(lineage), 1);
    assert_ok(restore_data(*state, "model", 1, "abc", 3));
    flashstore_lineage_close(lineage);
}

/* At a byte a second the first page is never paid for, so what follows it waits for the cut. */
static void a_bandwidth_limit_holds_precopy_back_but_not_the_cut(void **state)
{
    fixture *test = *state;
    test->options.staging_bytes = 1;
    size_t size = 50 * PAGE;
    uint8_t *data = seeded_bytes(size, 1);
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", data, size);
    flashstore_checkpoint *checkpoint;
    assert_ok(flashstore_checkpoint_begin(
        lineage, &(flashstore_checkpoint_options){.background_bytes_per_second = 1}, &checkpoint));
    usleep(200 * 1000);
    assert_false(flashstore_checkpoint_ready(checkpoint));
    const flashstore_stats *stats = finish(lineage, checkpoint);
    assert_in_range(stats->precopy_bytes, 0, PAGE);
    assert_int_equal(stats->moved_bytes, size);
    assert_ok(restore_data(test, "model", 1, data, size));
    flashstore_lineage_close(lineage);
    free(data);
}

static void any_of_thousands_of_generations_restores(void **state)
{
    fixture *test = *state;
    /* A commit takes a server a hundred times as long. */
    const size_t generations = storage_is("files") ? REPEATS(2000, 300) : 150,
                 size = 64 * (4 * KIB);
    test->options.page_bytes = 4 * KIB;
    uint8_t *data = seeded_bytes(size, 1), *restored = calloc(1, size);
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", data, size);
    for (size_t generation = 1; generation <= generations; generation++) {
        flashstore_checkpoint *checkpoint;
        data[generation * 4099 % size]++;
        assert_ok(flashstore_checkpoint_begin(lineage, NULL, &checkpoint));
        assert_int_equal(finish(lineage, checkpoint)->generation, generation);
    }
    flashstore_lineage_close(lineage);

    lineage = open_lineage(test, "model");
    add_region(lineage, "data", restored, size);
    for (size_t generation = generations; generation > 0; generation--) {
        assert_ok(flashstore_restore(lineage, generation, NULL));
        require(memcmp(restored, data, size) == 0);
        data[generation * 4099 % size]--;
    }
    flashstore_lineage_close(lineage);
    free(restored);
    free(data);
}

static flashstore_lineage *open_stepped(fixture *test, void *data, size_t size)
{
    flashstore_lineage *lineage = open_lineage(test, "model");
    flashstore_region region = {
        .name = "data", .base = data, .size = size, .written_in_steps = true};
    assert_ok(flashstore_region_add(lineage, &region));
    return lineage;
}

static void a_region_that_is_written_in_steps_is_never_precopied(void **state)
{
    size_t size = 20 * PAGE;
    uint8_t *data = seeded_bytes(size, 1);
    flashstore_lineage *lineage = open_stepped(*state, data, size);
    for (uint64_t generation = 1; generation <= 3; generation++) {
        data[0]++;
        const flashstore_stats *stats = finish(lineage, begin_and_wait(lineage, NULL));
        assert_int_equal(stats->precopy_bytes, 0);
        assert_int_equal(stats->staged_bytes, generation == 1 ? size : PAGE);
        assert_ok(restore_data(*state, "model", generation, data, size));
    }
    flashstore_lineage_close(lineage);
    free(data);
}

/* The race with the background is intended, and so is hidden from the thread sanitizer. */
__attribute__((no_sanitize("thread"), noinline)) static void write_too_early(uint8_t *byte)
{
    ++*byte;
}

/* The limit holds the background for half a second, and it reads the pages only after that. */
static void a_write_before_the_reads_fails_the_checkpoint_and_one_after_is_left_out(void **state)
{
    fixture *test = *state;
    test->options.page_bytes = 4 * KIB;
    size_t size = 5000 * (4 * KIB) + 5;
    uint8_t *data = seeded_bytes(size, 1);
    flashstore_lineage *lineage = open_stepped(test, data, size);
    flashstore_checkpoint_options options = {.seal_in_place = true,
                                             .background_bytes_per_second = 2 * size};
    flashstore_checkpoint *checkpoint = begin_and_wait(lineage, &options);
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    write_too_early(&data[size - 1]);
    assert_fails(flashstore_checkpoint_wait_for_reads(checkpoint), FLASHSTORE_CONFLICT,
                 "region 'data' changed");
    assert_fails(flashstore_checkpoint_commit(checkpoint, NULL), FLASHSTORE_INVALID, "is over");
    assert_int_equal(count_files(test, "packs"), 0);

    /* A program that never waits learns it from the commit. */
    checkpoint = begin_and_wait(lineage, &options);
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    write_too_early(&data[size - 1]);
    assert_fails(flashstore_checkpoint_commit(checkpoint, NULL), FLASHSTORE_CONFLICT, "changed");

    checkpoint = begin_and_wait(lineage, &options);
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    for (int calls = 0; calls < 2; calls++)
        assert_ok(flashstore_checkpoint_wait_for_reads(checkpoint));
    data[size - 1]++;
    assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    const flashstore_stats *stats = flashstore_lineage_stats(lineage);
    assert_int_equal(stats->precopy_bytes + stats->staged_bytes + stats->spilled_bytes, 0);
    assert_int_equal(stats->moved_bytes, size);
    data[size - 1]--;
    assert_ok(restore_data(test, "model", 1, data, size));
    flashstore_lineage_close(lineage);
    free(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(calls_in_the_wrong_order_fail_and_change_nothing),
        FIXTURE_TEST(the_cut_stages_what_fits_and_seals_the_rest),
        FIXTURE_TEST(regions_can_come_and_go_between_precopy_and_the_cut),
        FIXTURE_TEST(many_marked_pages_are_staged_unscanned_and_only_the_changed_ones_stored),
        FIXTURE_TEST(precopy_stops_when_the_changes_fit_or_stop_shrinking),
        FIXTURE_TEST(a_round_is_skipped_if_a_sample_shows_that_the_changes_fit),
        FIXTURE_TEST(a_region_that_the_cut_replaces_is_not_precopied),
        FIXTURE_TEST(regions_that_change_often_go_last_in_precopy_and_first_in_the_cut),
        FIXTURE_TEST(weights_are_reported_as_static_and_still_watched),
        FIXTURE_TEST(progress_can_cancel_precopy),
        FIXTURE_TEST(a_bandwidth_limit_holds_precopy_back_but_not_the_cut),
        FIXTURE_TEST(a_region_that_is_written_in_steps_is_never_precopied),
        FIXTURE_TEST(a_write_before_the_reads_fails_the_checkpoint_and_one_after_is_left_out),
        FIXTURE_TEST(any_of_thousands_of_generations_restores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
