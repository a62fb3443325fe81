/* What each dirty source makes a save scan, and the audit. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/libflashstore/fixture.h"

static flashstore_lineage *track(fixture *test, const char *name, flashstore_region region)
{
    flashstore_lineage *lineage = open_lineage(test, name);
    region.name = "data";
    assert_ok(flashstore_region_add(lineage, &region));
    save(lineage);
    assert_int_equal(flashstore_lineage_stats(lineage)->scanned_bytes, region.size);
    return lineage;
}

static void assert_save(flashstore_lineage *lineage, size_t scanned_bytes, size_t changed_bytes)
{
    save(lineage);
    const flashstore_stats *stats = flashstore_lineage_stats(lineage);
    assert_int_equal(stats->scanned_bytes, scanned_bytes);
    assert_int_equal(stats->skipped_bytes, stats->logical_bytes - scanned_bytes);
    assert_int_equal(stats->changed_bytes, changed_bytes);
}

static void a_mark_reaches_every_region_that_holds_it(void **state)
{
    uint8_t *data = seeded_bytes(20 * PAGE, 1);
    flashstore_region all = {.base = data, .size = 20 * PAGE, .tracking = FLASHSTORE_TRACK_MARKS};
    flashstore_region part = {.base = data + PAGE + 1, .size = 4 * PAGE, .tracking = all.tracking};
    flashstore_lineage *outer = track(*state, "outer", all), *inner = track(*state, "inner", part);

    data[3 * PAGE]++, data[15 * PAGE]++;
    flashstore_range ranges[] = {
        {data + 3 * PAGE, 2}, {data + 15 * PAGE, 1}, {data + 20 * PAGE - 1, ~0ULL}, {data, 0}};
    assert_ok(flashstore_mark(ranges, 4, NULL));
    assert_save(outer, 3 * PAGE, 2 * PAGE);
    assert_save(inner, 2 * PAGE, PAGE);
    assert_save(outer, 0, 0);
    assert_ok(restore_data(*state, "inner", 2, part.base, part.size));
    flashstore_lineage_close(outer);
    flashstore_lineage_close(inner);
    free(data);
}

static void the_librarys_own_writes_are_marked(void **state)
{
    uint8_t *data = seeded_bytes(20 * PAGE, 1), *other = seeded_bytes(PAGE, 2);
    save_data(*state, "other", other, PAGE);
    flashstore_lineage *lineage = track(
        *state, "model",
        (flashstore_region){.base = data, .size = 20 * PAGE, .tracking = FLASHSTORE_TRACK_MARKS});
    flashstore *store = open_store(*state);
    flashstore_snapshot *snapshot;
    assert_ok(flashstore_snapshot_open(store, "other", 1, &snapshot));
    assert_ok(flashstore_snapshot_read(snapshot, "data", 0, data + 5 * PAGE + 1, PAGE));
    assert_save(lineage, 2 * PAGE, 2 * PAGE);
    assert_ok(restore_data(*state, "model", 2, data, 20 * PAGE));
    flashstore_snapshot_close(snapshot);
    flashstore_close(store);
    flashstore_lineage_close(lineage);
    free(other);
    free(data);
}

static void within_a_dirty_block_only_changed_pages_are_stored(void **state)
{
    size_t size = 21 * MIB;
    uint8_t *data = seeded_bytes(size, 1), bitmap[2] = {0};
    flashstore_lineage *lineage = track(*state, "model",
                                        (flashstore_region){.base = data,
                                                            .size = size,
                                                            .tracking = FLASHSTORE_TRACK_BITMAP,
                                                            .bitmap = bitmap,
                                                            .bitmap_granularity = 2 * MIB});
    data[7 * MIB]++, data[size - 1]++;
    bitmap[0] = 1 << 3, bitmap[1] = 1 << 2 | 1 << 7;
    assert_save(lineage, 3 * MIB, 2 * PAGE);
    assert_int_equal(bitmap[0] | bitmap[1], 0);
    assert_ok(restore_data(*state, "model", 2, data, size));
    flashstore_lineage_close(lineage);
    free(data);
}

static void note_missed(void *context, const char *region, uint64_t offset, uint64_t size)
{
    char *text = context;
    snprintf(text + strlen(text), 64, "%s:%d+%d ", region, (int)offset, (int)size);
}

static void the_audit_names_a_write_that_was_not_marked_and_saves_it(void **state)
{
    size_t size = 5 * PAGE + 10;
    uint8_t *data = seeded_bytes(size, 1);
    flashstore_lineage *lineage =
        track(*state, "model",
              (flashstore_region){.base = data, .size = size, .tracking = FLASHSTORE_TRACK_MARKS});
    data[0]++, data[PAGE]++, data[size - 1]++;
    assert_ok(flashstore_mark(&(flashstore_range){data, 1}, 1, NULL));
    char missed[512] = "";
    flashstore_checkpoint *checkpoint;
    assert_ok(flashstore_checkpoint_begin(
        lineage, &(flashstore_checkpoint_options){.audit = note_missed, .context = missed},
        &checkpoint));
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    assert_string_equal(missed, "data:65536+65536 data:327680+10 ");
    assert_int_equal(flashstore_lineage_stats(lineage)->missed_bytes, PAGE + 10);
    assert_ok(restore_data(*state, "model", 2, data, size));
    flashstore_lineage_close(lineage);
    free(data);
}

static uint8_t *map_seeded(size_t size, int flags)
{
    uint8_t *data = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    require(data != MAP_FAILED);
    seeded_fill(data, size, 1);
    return data;
}

static flashstore_lineage *watch(fixture *test, const char *name, uint8_t *data, size_t size)
{
    return track(
        test, name,
        (flashstore_region){.base = data, .size = size, .tracking = FLASHSTORE_TRACK_USERFAULTFD});
}

static bool fell_back(flashstore_lineage *lineage)
{
    return flashstore_lineage_region_stats(lineage, "data")->fell_back;
}

static void userfaultfd_sees_stores_system_calls_and_discards(void **state)
{
    size_t size = 80 * MIB;
    uint8_t *data = map_seeded(size, MAP_PRIVATE);
    flashstore_lineage *lineage = watch(*state, "model", data + 1, size - 2);
    if (fell_back(lineage)) {
        flashstore_lineage_close(lineage);
        print_message("skipped: this kernel has no asynchronous write protection, or forbids it\n");
        skip();
    }
    /* The two ends share their system pages with other data, and are always scanned. */
    size_t ends = 2 * PAGE - 2;
    assert_save(lineage, ends, 0);

    int random = open("/dev/urandom", O_RDONLY);
    require(random >= 0 && read(random, data + 9 * PAGE + 8 * KIB, 100) == 100 && !close(random));
    /* More ranges than the kernel is asked for at once. */
    for (size_t page = 100; page < 700; page += 2)
        data[page * PAGE + 8 * KIB]++;
    assert_save(lineage, ends + 301 * PAGE, 301 * PAGE);

    require(madvise(data + 64 * MIB, 8 * MIB, MADV_DONTNEED) == 0);
    assert_save(lineage, ends + 8 * MIB + PAGE, 8 * MIB + PAGE);
    data[66 * MIB + 8 * KIB]++;
    assert_save(lineage, ends + PAGE, PAGE);
    assert_ok(restore_data(*state, "model", FLASHSTORE_LATEST, data + 1, size - 2));

    require(mmap(data + MIB, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                 -1, 0) != MAP_FAILED);
    assert_save(lineage, size - 2, MIB + PAGE);
    assert_true(fell_back(lineage));
    flashstore_lineage_close(lineage);
    munmap(data, size);
}

static void shared_memory_and_memory_watched_twice_are_scanned(void **state)
{
    uint8_t *shared = map_seeded(MIB, MAP_SHARED), *own = map_seeded(MIB, MAP_PRIVATE);
    flashstore_lineage *lineages[] = {watch(*state, "first", own, MIB),
                                      watch(*state, "second", own, MIB),
                                      watch(*state, "shared", shared, MIB)};
    shared[0]++, own[0]++;
    save(lineages[0]);
    assert_int_equal(flashstore_lineage_stats(lineages[0])->changed_bytes, PAGE);
    for (size_t i = 1; i < 3; i++) {
        assert_save(lineages[i], MIB, PAGE);
        assert_true(fell_back(lineages[i]));
    }
    for (size_t i = 0; i < 3; i++)
        flashstore_lineage_close(lineages[i]);
    munmap(shared, MIB);
    munmap(own, MIB);
}

static flashstore_status report_nothing(void *context, flashstore_dirty_request *request)
{
    (void)context, (void)request;
    return FLASHSTORE_OK;
}

static void count_closing(void *context)
{
    ++*(int *)context;
}

static void tracking_fields_must_agree_and_a_source_is_closed_once(void **state)
{
    int closed = 0;
    flashstore_dirty_source source = {0, &closed, report_nothing, count_closing};
    flashstore_lineage *lineage = open_lineage(*state, "model");
    flashstore_region region = {.name = "data", .base = "abc", .size = 3, .dirty_source = &source};
    assert_fails(flashstore_region_add(lineage, &region), FLASHSTORE_INVALID, "go together");
    region.tracking = FLASHSTORE_TRACK_CUSTOM;
    assert_ok(flashstore_region_add(lineage, &region));
    assert_fails(flashstore_region_add(lineage, &region), FLASHSTORE_EXISTS, "'data'");
    assert_ok(flashstore_region_remove(lineage, "data"));
    assert_int_equal(closed, 1);

    region = (flashstore_region){
        .name = "data", .base = "abc", .size = 3, .tracking = FLASHSTORE_TRACK_BITMAP};
    assert_fails(flashstore_region_add(lineage, &region), FLASHSTORE_INVALID, "go together");
    region.bitmap = "read-only";
    region.bitmap_granularity = 1;
    assert_fails(flashstore_region_add(lineage, &region), FLASHSTORE_INVALID,
                 "region 'data': its bitmap: ");
    flashstore_lineage_close(lineage);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_mark_reaches_every_region_that_holds_it),
        FIXTURE_TEST(the_librarys_own_writes_are_marked),
        FIXTURE_TEST(within_a_dirty_block_only_changed_pages_are_stored),
        FIXTURE_TEST(the_audit_names_a_write_that_was_not_marked_and_saves_it),
        FIXTURE_TEST(userfaultfd_sees_stores_system_calls_and_discards),
        FIXTURE_TEST(shared_memory_and_memory_watched_twice_are_scanned),
        FIXTURE_TEST(tracking_fields_must_agree_and_a_source_is_closed_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
