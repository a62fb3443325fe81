/* The index on storage: work follows the snapshot, and no fault of the index costs a byte. */
#include <stdio.h>

#include "libflashstore/checkpoint/lineage.h"
#include "libflashstore/store/page_lookup.h"
#include "support/array.h"
#include "tests/libflashstore/upkeep_fixture.h"

enum {
    /* Pages of eight bytes, each a region of its own, make a large index of a small store. */
    LARGE_PAGES = 6 * 16384,
    TABLE_BYTES = 16384 * 66,
    MOST_READS = 30
};

/* A lineage whose pages are the `count` numbers at `values`. */
static flashstore_lineage *open_numbers(fixture *test, const char *name, uint64_t *values,
                                        size_t count)
{
    flashstore_lineage *lineage = open_lineage(test, name);
    for (size_t i = 0; i < count; i++) {
        char region[24];
        snprintf(region, sizeof region, "%07zu", i);
        add_region(lineage, region, &values[i], sizeof *values);
    }
    return lineage;
}

static uint64_t *count_from(uint64_t first, size_t count, uint64_t step)
{
    uint64_t *values = calloc(count, sizeof *values);
    require(values);
    for (size_t i = 0; i < count; i++)
        values[i] = first + i * step;
    return values;
}

/* Through a new handle. Returns how many pages it stored. */
static uint64_t save_values(fixture *test, const char *name, uint64_t *values, size_t count)
{
    flashstore_lineage *lineage = open_numbers(test, name, values, count);
    test->reads = test->read_bytes = 0;
    save(lineage);
    uint64_t stored = flashstore_lineage_stats(lineage)->moved_bytes / sizeof *values;
    flashstore_lineage_close(lineage);
    return stored;
}

static uint64_t save_numbers(fixture *test, const char *name, uint64_t first, size_t count,
                             uint64_t step)
{
    uint64_t *values = count_from(first, count, step),
             stored = save_values(test, name, values, count);
    free(values);
    return stored;
}

static void assert_values(fixture *test, const char *name, const uint64_t *expected, size_t count)
{
    uint64_t *values = count_from(0, count, 0);
    flashstore_lineage *lineage = open_numbers(test, name, values, count);
    test->reads = test->read_bytes = 0;
    assert_ok(flashstore_restore(lineage, FLASHSTORE_LATEST, NULL));
    assert_memory_equal(values, expected, count * sizeof *values);
    flashstore_lineage_close(lineage);
    free(values);
}

static void assert_numbers(fixture *test, const char *name, uint64_t first, size_t count,
                           uint64_t step)
{
    uint64_t *expected = count_from(first, count, step);
    assert_values(test, name, expected, count);
    free(expected);
}

/* The numbers from `first` on, each in a pack of its own. */
static void add_small_packs(fixture *test, uint64_t first, uint64_t count)
{
    uint64_t value = first;
    flashstore_lineage *lineage = open_numbers(test, "many", &value, 1);
    for (; value < first + count; value++)
        save(lineage);
    flashstore_lineage_close(lineage);
}

static void a_small_save_or_restore_reads_few_objects_among_many_packs(void **state)
{
    fixture *test = *state;
    add_small_packs(test, 1, 300);
    assert_in_range(count_files(test, "index"), 1, 4);
    assert_int_equal(save_numbers(test, "small", 1000, 2, 1), 2);
    assert_in_range(test->reads, 1, MOST_READS);
    assert_numbers(test, "small", 1000, 2, 1);
    assert_in_range(test->reads, 3, 4);
    assert_int_equal(save_numbers(test, "other", 1, 4, 99), 0);
    assert_in_range(test->reads, 1, MOST_READS);
    assert_numbers(test, "other", 1, 4, 99);
}

static void a_large_index_is_read_by_blocks_for_few_pages_and_whole_for_many(void **state)
{
    fixture *test = *state;
    save_numbers(test, "large", 1, LARGE_PAGES, 1);
    assert_int_equal(count_files(test, "index"), 1);
    assert_int_equal(save_numbers(test, "new", UINT32_MAX, 2, 1), 2);
    assert_in_range(test->read_bytes, 1, 300 * KIB);
    assert_int_equal(save_numbers(test, "known", 5, 2, 1), 0);
    assert_in_range(test->read_bytes, TABLE_BYTES, 2 * TABLE_BYTES);
    assert_int_equal(save_numbers(test, "both", LARGE_PAGES - 9, 5000, 1), 4990);
    assert_in_range(test->reads, 1, MOST_READS);
    assert_in_range(test->read_bytes, TABLE_BYTES, 3 * TABLE_BYTES);
    assert_numbers(test, "both", LARGE_PAGES - 9, 5000, 1);
}

static void an_index_too_large_for_memory_is_sampled_and_still_finds_a_copy(void **state)
{
    fixture *test = *state;
    const size_t count = (size_t)200 * 2048;
    save_numbers(test, "large", 1, count, 1);
    for (uint64_t first = 1; first < 3 * count; first += 2 * count) {
        uint64_t *values = count_from(first, 16384, 1);
        flashstore_lineage *lineage =
            open_numbers(test, first == 1 ? "copy" : "new", values, 16384);
        lineage->store->objects.index_bytes = 128 * KIB;
        test->read_bytes = 0;
        save(lineage);
        assert_int_equal(flashstore_lineage_stats(lineage)->moved_bytes,
                         first == 1 ? 0 : 8 * 16384);
        assert_in_range(test->read_bytes, 1, (first == 1 ? TABLE_BYTES : 0U) + 512 * KIB);
        flashstore_lineage_close(lineage);
        free(values);
    }
}

static void a_restore_follows_pages_that_gc_has_moved_without_reading_every_table(void **state)
{
    fixture *test = *state;
    save_numbers(test, "large", 1, LARGE_PAGES, 1);
    save_numbers(test, "small", UINT32_MAX, 100, 1);
    save_numbers(test, "small", UINT32_MAX, 50, 2);
    forget(test, "small", 1);
    save_numbers(test, "beside", UINT64_MAX / 2, 1, 1);
    collect(test, true);
    assert_numbers(test, "small", UINT32_MAX, 50, 2);
    assert_in_range(test->read_bytes, 1, TABLE_BYTES - 1);

    /* Then into a pack that an index object covers. */
    save_numbers(test, "later", LARGE_PAGES + 1, LARGE_PAGES / 3, 1);
    assert_numbers(test, "small", UINT32_MAX, 50, 2);
    assert_in_range(test->read_bytes, 1, 2 * TABLE_BYTES);
    shell(test, "rm -r store/index");
    assert_numbers(test, "small", UINT32_MAX, 50, 2);
    assert_in_range(test->read_bytes, 6 * TABLE_BYTES, LONG_MAX);
}

static void a_damaged_block_costs_the_tables_once_and_is_then_replaced(void **state)
{
    fixture *test = *state;
    save_numbers(test, "large", 1, LARGE_PAGES, 1);
    for (uint64_t count = 1; count <= 1000; count *= 1000) {
        file_list *index = list_files(test, "index");
        for (long block = 0; block < LARGE_PAGES / 2048; block++)
            flip_bit(index->paths[0], block * 16384);
        free(index);
        assert_int_equal(save_numbers(test, count == 1 ? "one" : "many", 7, count, 90), 0);
        assert_in_range(test->read_bytes, 6 * TABLE_BYTES, 8 * TABLE_BYTES);
        assert_int_equal(count_files(test, "index"), 1);
        assert_verifies(test);
    }
}

static void an_index_that_cannot_be_reached_costs_only_time(void **state)
{
    fixture *test = *state;
    add_small_packs(test, 1, 20);
    test->unreachable = "index/";
    assert_int_equal(save_numbers(test, "other", 1, 21, 1), 1);
    assert_numbers(test, "other", 1, 21, 1);
    test->unreachable = NULL;
    assert_verifies(test);
}

static void a_restore_and_a_copy_find_the_later_copy_of_a_damaged_page(void **state)
{
    fixture *test = *state;
    uint64_t value = UINT32_MAX;
    save_data(test, "first", &value, sizeof value);
    flip_bit_in(test, "packs", 0, 0);
    add_small_packs(test, 1, 20);
    assert_fails(restore_data(test, "first", 1, &value, sizeof value), FLASHSTORE_DAMAGED,
                 "fails authentication");
    save_data(test, "second", &value, sizeof value);
    add_small_packs(test, 21, 20);
    assert_ok(restore_data(test, "first", 1, &value, sizeof value));

    flashstore *store = open_store(test), *replica;
    assert_ok(flashstore_open_replica(store, "memory://", NULL, &replica));
    assert_ok(flashstore_copy(store, replica, "first", 1, NULL, NULL));
    assert_region_holds(replica, "first", 1, "data", &value, sizeof value);
    flashstore_close(replica);
    flashstore_close(store);
}

static void a_read_follows_gc_though_another_thread_was_first_to_miss_the_pack(void **state)
{
    fixture *test = *state;
    save_numbers(test, "model", 1, 100, 1);
    save_numbers(test, "model", 1, 10, 2);
    forget(test, "model", 1);
    flashstore *store = open_store(test);
    flashstore_snapshot *snapshot;
    assert_ok(flashstore_snapshot_open(store, "model", 2, &snapshot));
    collect(test, true);

    pack_index *index = NULL;
    bool has_new_loss = false;
    assert_ok(store_update_index(store, &index));
    assert_ok(pack_index_read_all(index, &has_new_loss));
    require(has_new_loss);
    pack_index_release(index);

    uint64_t value = 0;
    assert_ok(flashstore_snapshot_read(snapshot, "0000003", 0, &value, sizeof value));
    assert_int_equal(value, 7);
    flashstore_snapshot_close(snapshot);
    flashstore_close(store);
}

static void junk_among_the_index_objects_is_read_only_within_bounds(void **state)
{
    fixture *test = *state;
    add_small_packs(test, 1, 20);
    shell(test, "cd store/index; f=$(ls | head -1); truncate -s 400M ${f%%???}fff;"
                "tail -c 102 $f >> ${f%%???}fff; for i in $(seq 100 999); do printf %%200s > "
                "${f%%???}$i; done");
    assert_int_equal(save_numbers(test, "other", 1, 2, 1), 0);
    assert_in_range(test->read_bytes, 1, MIB);
    assert_in_range(test->reads, 1, MOST_READS + 20 + 256);
}

static void gc_replaces_a_damaged_index_object_and_no_writer_hears_of_it(void **state)
{
    fixture *test = *state;
    save_numbers(test, "large", 1, LARGE_PAGES, 1);
    flip_bit_in(test, "index", 0, 100);
    assert_fails(flashstore_scrub(test->path, &test->options, NULL, NULL), FLASHSTORE_DAMAGED, "");
    assert_int_equal(count_files(test, "notes"), 0);
    collect(test, true);
    assert_int_equal(count_files(test, "index"), 1);
    assert_verifies(test);
}

static void a_preloaded_index_answers_for_new_pages_without_a_read(void **state)
{
    fixture *test = *state;
    save_numbers(test, "large", 1, LARGE_PAGES, 1);
    add_small_packs(test, UINT32_MAX, 3);
    flashstore *store = open_store(test);
    pack_index *index = NULL;
    assert_ok(store_update_index(store, &index));
    assert_ok(store_preload_index(store, &index));
    require(!pack_index_is_complete(index));
    test->reads = 0;
    page_query query = {0};
    const page_id id = {{1, 2, 3, 4, 5, 6, 7, 8}};
    assert_ok(page_query_add(&query, &id));
    assert_ok(store_search_pages(store, &index, &query));
    assert_int_equal(query.count, 1);
    assert_int_equal(test->reads, 0);
    free((void *)query.ids);
    pack_index_release(index);
    flashstore_close(store);
}

static void gc_takes_away_an_index_that_is_no_longer_needed(void **state)
{
    fixture *test = *state;
    add_small_packs(test, 1, 20);
    require(count_files(test, "index") > 0);
    collect(test, true);
    assert_int_equal(count_files(test, "index"), 0);
}

static void tamper(fixture *test, uint64_t *seed)
{
    static const char *const commands[] = {
        "rm -f \"$f\"",
        "truncate -s -9 \"$f\"",
        "cp -f \"$f\" old/",
        "cp -f old/* store/index/",
        "printf x | dd of=\"$f\" bs=1 seek=3 conv=notrunc status=none",
        "cp -f \"$(ls old/* | head -1)\" \"$f\""};
    shell(test,
          "mkdir -p old; f=$(ls store/index/* 2>/dev/null | %s -1); if [ -n \"$f\" ]; then (%s) "
          "2>/dev/null; fi; true",
          seeded_below(seed, 2) ? "head" : "tail",
          commands[seeded_below(seed, COUNT_OF(commands))]);
}

enum {
    LINEAGES = 12,
    VALUES = 3
};

/* Each value is a new one, or one that some lineage has now. Returns how many are new. */
static uint64_t draw_values(uint64_t held[LINEAGES][VALUES], uint64_t *drawn, uint64_t *seed,
                            uint64_t *last)
{
    uint64_t before = *last;
    for (size_t i = 0; i < VALUES; i++) {
        drawn[i] = held[seeded_below(seed, LINEAGES)][seeded_below(seed, VALUES)];
        if (drawn[i] == 0 || seeded_below(seed, 2))
            drawn[i] = ++*last;
    }
    return *last - before;
}

static void whatever_happens_to_the_index_no_page_is_lost_or_stored_twice(void **state)
{
    fixture *test = *state;
    uint64_t held[LINEAGES][VALUES] = {{0}}, seed = 1, last = 0, indexed_steps = 0;
    for (int step = 1; step <= 150; step++) {
        uint64_t lineage = seeded_below(&seed, LINEAGES), drawn[VALUES];
        char name[] = {(char)('a' + lineage), '\0'};
        uint64_t new_count = draw_values(held, drawn, &seed, &last);
        assert_int_equal(save_values(test, name, drawn, VALUES), new_count);
        memcpy(held[lineage], drawn, sizeof drawn);
        indexed_steps += count_files(test, "index") > 0;
        if (seeded_below(&seed, 3) == 0)
            tamper(test, &seed);
        if (step % 50 == 0)
            collect(test, true);
        lineage = seeded_below(&seed, LINEAGES);
        name[0] = (char)('a' + lineage);
        if (held[lineage][0])
            assert_values(test, name, held[lineage], VALUES);
    }
    assert_in_range(indexed_steps, 100, 150);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_small_save_or_restore_reads_few_objects_among_many_packs),
        FIXTURE_TEST(a_large_index_is_read_by_blocks_for_few_pages_and_whole_for_many),
        FIXTURE_TEST(an_index_too_large_for_memory_is_sampled_and_still_finds_a_copy),
        FIXTURE_TEST(a_restore_follows_pages_that_gc_has_moved_without_reading_every_table),
        FIXTURE_TEST(a_damaged_block_costs_the_tables_once_and_is_then_replaced),
        FIXTURE_TEST(an_index_that_cannot_be_reached_costs_only_time),
        FIXTURE_TEST(a_restore_and_a_copy_find_the_later_copy_of_a_damaged_page),
        FIXTURE_TEST(a_read_follows_gc_though_another_thread_was_first_to_miss_the_pack),
        FIXTURE_TEST(junk_among_the_index_objects_is_read_only_within_bounds),
        FIXTURE_TEST(gc_replaces_a_damaged_index_object_and_no_writer_hears_of_it),
        FIXTURE_TEST(a_preloaded_index_answers_for_new_pages_without_a_read),
        FIXTURE_TEST(gc_takes_away_an_index_that_is_no_longer_needed),
        FIXTURE_TEST(whatever_happens_to_the_index_no_page_is_lost_or_stored_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
