#include <sys/mman.h>

#include "tests/libflashstore/fixture.h"

static void a_restore_fetches_only_the_pages_that_differ(void **state)
{
    fixture *test = *state;
    size_t size = 100 * PAGE + 7;
    uint8_t *data = seeded_bytes(size, 1), *saved = seeded_bytes(size, 1);
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", data, size);
    save(lineage);

    data[3 * PAGE]++, data[50 * PAGE]++, data[size - 1]++;
    test->read_bytes = 0;
    assert_ok(flashstore_restore(lineage, FLASHSTORE_LATEST, NULL));
    assert_memory_equal(data, saved, size);
    const flashstore_stats *stats = flashstore_lineage_stats(lineage);
    assert_int_equal(stats->moved_bytes, 2 * PAGE + 7);
    assert_in_range(test->read_bytes, 2 * PAGE, 2 * PAGE + 4 * KIB);

    assert_ok(flashstore_restore(lineage, 1, &(flashstore_restore_options){.overwrite = true}));
    assert_int_equal(stats->moved_bytes, size);
    assert_int_equal(stats->scanned_bytes, 0);
    flashstore_lineage_close(lineage);
    free(data);
    free(saved);
}

static void a_page_with_more_places_than_a_batch_takes_reaches_them_all(void **state)
{
    fixture *test = *state;
    test->options.page_bytes = 4 * KIB;
    size_t size = 70 * MIB;
    uint8_t *data = malloc(size);
    require(data);
    memset(data, 7, size);
    save_data(test, "model", data, size);
    test->read_bytes = 0;
    assert_ok(restore_data(test, "model", 1, data, size));
    assert_in_range(test->read_bytes, 4 * KIB, MIB);
    free(data);
}

static void named_regions_restore_alone(void **state)
{
    uint8_t a[100], b[200];
    memset(a, 1, sizeof a), memset(b, 2, sizeof b);
    flashstore_lineage *lineage = open_lineage(*state, "model");
    add_region(lineage, "a", a, sizeof a);
    add_region(lineage, "b", b, sizeof b);
    save(lineage);

    a[0] = b[0] = 9;
    const char *names[] = {"b", "b", "c"};
    assert_ok(flashstore_restore(lineage, 1,
                                 &(flashstore_restore_options){.names = names, .name_count = 2}));
    assert_int_equal(a[0], 9);
    assert_int_equal(b[0], 2);
    assert_fails(flashstore_restore(lineage, 1,
                                    &(flashstore_restore_options){.names = names, .name_count = 3}),
                 FLASHSTORE_NOT_FOUND, "no region or blob named 'c'");
    flashstore_lineage_close(lineage);
}

static void a_mismatch_is_named_before_anything_is_written(void **state)
{
    uint8_t a[100], b[200];
    memset(a, 1, sizeof a), memset(b, 2, sizeof b);
    flashstore_lineage *lineage = open_lineage(*state, "model");
    add_region(lineage, "a", a, sizeof a);
    add_region(lineage, "b", b, sizeof b);
    save(lineage);
    a[0] = 9;

    assert_ok(flashstore_region_remove(lineage, "b"));
    assert_fails(flashstore_restore(lineage, 1, NULL), FLASHSTORE_INVALID,
                 "model@1: it has a region 'b' of 200 bytes");
    add_region(lineage, "b", b, 199);
    assert_fails(flashstore_restore(lineage, 1, NULL), FLASHSTORE_INVALID,
                 "'b' has 200 bytes, but the one that was added has 199");
    assert_ok(flashstore_region_remove(lineage, "b"));
    add_region(lineage, "b", b, sizeof b);
    add_region(lineage, "c", b, 1);
    assert_fails(flashstore_restore(lineage, 1, NULL), FLASHSTORE_NOT_FOUND, "named 'c'");
    assert_fails(flashstore_restore(lineage, 2, NULL), FLASHSTORE_NOT_FOUND,
                 "no generation 2: its latest is 1");
    assert_int_equal(a[0], 9);
    flashstore_lineage_close(lineage);
}

static void a_bad_pointer_is_an_error_and_no_crash(void **state)
{
    uint8_t *pages = mmap(NULL, 3 * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED && mprotect(pages + 2 * PAGE, PAGE, PROT_NONE) == 0);
    flashstore_lineage *lineage = open_lineage(*state, "model");
    add_region(lineage, "data", pages, 2 * PAGE);
    save(lineage);
    assert_fails(flashstore_restore(lineage, 1, NULL), FLASHSTORE_INVALID, "read-only");

    add_region(lineage, "long", pages, 2 * PAGE + 1);
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_INVALID,
                 "ends after 131072 of its 131073 bytes");
    assert_ok(flashstore_region_remove(lineage, "long"));
    add_region(lineage, "wild", pages + 2 * PAGE, 1);
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_INVALID, "region 'wild': 0x");
    assert_fails(flashstore_region_add(lineage, &(flashstore_region){.name = "null", .size = 1}),
                 FLASHSTORE_INVALID, "at NULL");
    assert_fails(flashstore_region_add(
                     lineage, &(flashstore_region){.name = "huge", .base = pages, .size = ~0ULL}),
                 FLASHSTORE_INVALID, "impossible size");
    flashstore_lineage_close(lineage);
    munmap(pages, 3 * PAGE);
}

static void a_restore_replaces_the_blobs(void **state)
{
    flashstore_lineage *lineage = open_lineage(*state, "model");
    assert_ok(flashstore_blob_set(lineage, "step", "seventeen", 9));
    save(lineage);
    assert_ok(flashstore_blob_set(lineage, "step", "one", 3));
    assert_ok(flashstore_blob_set(lineage, "later", "x", 1));

    assert_ok(flashstore_restore(lineage, 1, NULL));
    const void *data;
    size_t size;
    assert_ok(flashstore_blob_get(lineage, "step", &data, &size));
    assert_int_equal(size, 9);
    assert_memory_equal(data, "seventeen", 9);
    assert_fails(flashstore_blob_get(lineage, "later", &data, &size), FLASHSTORE_NOT_FOUND,
                 "later");
    assert_fails(flashstore_region_add(lineage, &(flashstore_region){.name = "step"}),
                 FLASHSTORE_EXISTS, "a blob named 'step'");
    flashstore_lineage_close(lineage);
}

static void any_range_reads_back_and_nothing_beside_it_is_written(void **state)
{
    size_t size = 9 * PAGE + 1001;
    uint8_t *data = seeded_bytes(size, 2), *range = malloc(size + 2);
    require(range);
    memset(data + 2 * PAGE, 0, 2 * PAGE);
    save_data(*state, "model", data, size);
    flashstore *store = open_store(*state);
    flashstore_snapshot *snapshot;
    assert_ok(flashstore_snapshot_open(store, "model", 1, &snapshot));
    flashstore_close(store);

    uint64_t seed = 3;
    for (int round = 0; round < 100; round++) {
        size_t offset = seeded_below(&seed, size + 1);
        size_t length = seeded_below(&seed, size - offset + 1);
        memset(range, 0xee, length + 2);
        assert_ok(flashstore_snapshot_read(snapshot, "data", offset, range + 1, length));
        require(memcmp(range + 1, data + offset, length) == 0);
        require(range[0] == 0xee && range[length + 1] == 0xee);
    }
    assert_fails(flashstore_snapshot_read(snapshot, "data", 1, range, size), FLASHSTORE_INVALID,
                 "run past");
    assert_fails(flashstore_snapshot_read(snapshot, "data", ~0ULL, range, 2), FLASHSTORE_INVALID,
                 "run past");
    flashstore_snapshot_close(snapshot);
    free(range);
    free(data);
}

static void a_save_after_restoring_an_older_generation_has_it_as_parent(void **state)
{
    size_t size = 4 * PAGE;
    uint8_t *data = seeded_bytes(size, 4);
    save_data(*state, "model", data, size);
    data[0]++;
    save_data(*state, "model", data, size);

    flashstore_lineage *lineage = open_lineage(*state, "model");
    add_region(lineage, "data", data, size);
    assert_ok(flashstore_restore(lineage, 1, NULL));
    data[PAGE]++;
    assert_int_equal(save(lineage), 3);
    assert_int_equal(flashstore_lineage_stats(lineage)->changed_bytes, PAGE);
    flashstore_lineage_close(lineage);
    assert_ok(restore_data(*state, "model", 3, data, size));

    flashstore *store = open_store(*state);
    flashstore_snapshot *second, *third;
    assert_ok(flashstore_snapshot_open(store, "model", 2, &second));
    assert_ok(flashstore_snapshot_open(store, "model", 3, &third));
    assert_int_equal(flashstore_snapshot_describe(second)->parent_generation, 1);
    assert_int_equal(flashstore_snapshot_describe(third)->parent_generation, 1);
    assert_int_equal(flashstore_snapshot_changed_bytes(second, third, "data"), 2 * PAGE);
    assert_int_equal(flashstore_snapshot_region_at(third, 0)->kind, FLASHSTORE_REGION_HOST);
    assert_null(flashstore_snapshot_region_at(third, 1));
    flashstore_snapshot_close(second);
    flashstore_snapshot_close(third);
    flashstore_close(store);
    free(data);
}

static void a_failure_at_any_read_is_reported_as_it_is(void **state)
{
    fixture *test = *state;
    size_t size = 40 * MIB;
    uint8_t *data = seeded_bytes(size, 5);
    save_data(test, "model", data, size);
    flashstore_status status;
    long allowed = 0;
    do {
        test->requests_left = allowed++;
        if ((status = restore_data(test, "model", 1, data, size)) != FLASHSTORE_OK)
            assert_fails(status, FLASHSTORE_IO, "a planted failure");
    } while (status != FLASHSTORE_OK);
    assert_true(allowed > 7);
    free(data);
}

/* On tmpfs, a manifest of so many pages is read beside its packs' tables. */
static void a_large_snapshot_restores_and_its_damaged_table_or_manifest_is_refused(void **state)
{
    fixture *test = *state;
    if (!storage_is("files"))
        skip();
    test->options.custom_storage = NULL;
    test->options.page_bytes = 4 * KIB;
    size_t size = 33 * MIB;
    uint8_t *data = seeded_bytes(size, 6);
    save_data(test, "model", data, size);
    assert_ok(restore_data(test, "model", 1, data, size));
    const char *kinds[] = {"manifests", "packs"};
    for (size_t i = 0; i < 2; i++) {
        file_list *files = list_files(test, kinds[i]);
        flip_bit(files->paths[0], -200);
        assert_fails(restore_data(test, "model", 1, data, size), FLASHSTORE_DAMAGED, kinds[i]);
        flip_bit(files->paths[0], -200);
        free(files);
    }
    free(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_restore_fetches_only_the_pages_that_differ),
        FIXTURE_TEST(a_page_with_more_places_than_a_batch_takes_reaches_them_all),
        FIXTURE_TEST(named_regions_restore_alone),
        FIXTURE_TEST(a_mismatch_is_named_before_anything_is_written),
        FIXTURE_TEST(a_bad_pointer_is_an_error_and_no_crash),
        FIXTURE_TEST(a_restore_replaces_the_blobs),
        FIXTURE_TEST(any_range_reads_back_and_nothing_beside_it_is_written),
        FIXTURE_TEST(a_save_after_restoring_an_older_generation_has_it_as_parent),
        FIXTURE_TEST(a_failure_at_any_read_is_reported_as_it_is),
        FIXTURE_TEST(a_large_snapshot_restores_and_its_damaged_table_or_manifest_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
