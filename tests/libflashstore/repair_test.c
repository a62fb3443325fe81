#include <stdio.h>

#include "tests/libflashstore/upkeep_fixture.h"

static const size_t size = 8 * PAGE;

static flashstore_repair_result repair(fixture *test)
{
    flashstore *store = open_store(test);
    flashstore_repair_result result = {0};
    assert_ok(flashstore_repair(store, NULL, &result));
    flashstore_close(store);
    return result;
}

static flashstore_lineage *open_marked(fixture *test, void *data)
{
    flashstore_lineage *lineage = open_lineage(test, "model");
    assert_ok(flashstore_region_add(
        lineage,
        &(flashstore_region){
            .name = "data", .base = data, .size = size, .tracking = FLASHSTORE_TRACK_MARKS}));
    return lineage;
}

static void a_running_process_stores_a_lost_page_again_though_it_is_not_marked(void **state)
{
    fixture *test = *state;
    uint8_t *data = seeded_bytes(size, 1);
    flashstore_lineage *lineage = open_marked(test, data);
    save(lineage);
    flip_bit_in(test, "packs", 0, 3 * PAGE);
    flashstore_repair_result result = repair(test);
    assert_int_equal(result.rescued_pages, 7);
    assert_int_equal(result.damaged_snapshots, 1);
    collect(test, true);
    save(lineage);
    assert_int_equal(flashstore_lineage_stats(lineage)->moved_bytes, PAGE);
    assert_ok(restore_data(test, "model", 1, data, size));
    assert_verifies(test);
    flashstore_lineage_close(lineage);
    free(data);
}

static void run_repair(fixture *test)
{
    repair(test);
}

static void a_save_that_a_repair_overtakes_does_not_count_on_what_it_set_aside(void **state)
{
    fixture *test = *state;
    uint8_t *data = seeded_bytes(size, 1);
    const char *kinds[] = {"packs", "manifests"};
    for (size_t i = 0; i < 2; i++) {
        flashstore_lineage *lineage = open_marked(test, data);
        save(lineage);
        flip_bit_in(test, kinds[i], 0, 0);
        before_next_swap(test, run_repair);
        assert_int_equal(save(lineage), 2);
        assert_ok(restore_data(test, "model", 2, data, size));
        flashstore_lineage_close(lineage);
        start_afresh(test);
    }
    free(data);
}

static void a_pack_that_is_put_back_gives_its_pages_back(void **state)
{
    fixture *test = *state;
    uint8_t *data = seeded_bytes(size, 1);
    save_data(test, "model", data, size);
    shell(test, "mkdir aside && mv store/packs/* aside");
    assert_int_equal(repair(test).damaged_snapshots, 1);
    shell(test, "mv aside/* store/packs");
    flashstore_repair_result result = repair(test);
    assert_int_equal(result.rescued_pages, 8);
    assert_int_equal(result.damaged_snapshots, 0);
    assert_ok(restore_data(test, "model", 1, data, size));
    free(data);
}

static void after_a_repair_and_a_save_no_damaged_object_is_left(void **state)
{
    fixture *test = *state;
    uint8_t *data = seeded_bytes(size, 1);
    const char *harms[] = {"truncate -s -1 $1", "echo more >> $1", "echo > $1", "rm $1"};
    const char *objects[] = {"packs/*", "catalogs/*01-*.copy", "catalogs/*00-*.copy", "reserve/*"};
    for (size_t i = 0; i < 16; i++) {
        save_data(test, "model", data, size);
        shell(test, "set store/%s && test -f $1 && %s", objects[i / 4], harms[i % 4]);
        repair(test);
        save_data(test, "model", data, size);
        assert_verifies(test);
        test->swaps = 0;
        assert_int_equal(repair(test).damaged_objects + (uint64_t)test->swaps, 0);
        start_afresh(test);
    }
    free(data);
}

static void a_snapshot_that_has_lost_its_manifest_is_named_until_it_is_forgotten(void **state)
{
    fixture *test = *state;
    save_data(test, "model", "a", 1);
    save_data(test, "other", "b", 1);
    flip_bit_in(test, "manifests", 0, 0);
    assert_int_equal(repair(test).damaged_snapshots, 1);
    forget(test, "model", 1);
    assert_int_equal(repair(test).damaged_snapshots, 0);
    assert_verifies(test);
    assert_ok(restore_data(test, "other", 1, "b", 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_running_process_stores_a_lost_page_again_though_it_is_not_marked),
        FIXTURE_TEST(a_save_that_a_repair_overtakes_does_not_count_on_what_it_set_aside),
        FIXTURE_TEST(a_pack_that_is_put_back_gives_its_pages_back),
        FIXTURE_TEST(after_a_repair_and_a_save_no_damaged_object_is_left),
        FIXTURE_TEST(a_snapshot_that_has_lost_its_manifest_is_named_until_it_is_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
