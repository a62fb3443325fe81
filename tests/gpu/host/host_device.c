#include <stdatomic.h>

#include "tests/gpu/reference.h"
#include "tests/gpu/suite/rig.h"
#include "tests/harness/harness.h"

enum {
    STREAM = 5,
    STREAM_BYTES = 16 << 20
};

static uint8_t file[STREAM_BYTES];
static atomic_uint calls;
static uint64_t failing_offset = UINT64_MAX;

static flashstore_status check_access(uint32_t stream, uint64_t offset, size_t size)
{
    calls++;
    if (stream != STREAM || offset + size > STREAM_BYTES)
        return FAIL(FLASHSTORE_INVALID, "a stray access");
    return failing_offset - offset < size ? FAIL(FLASHSTORE_IO, "a bad sector") : FLASHSTORE_OK;
}

static flashstore_status read_file(void *context, uint32_t stream, uint64_t offset, void *buffer,
                                   size_t size)
{
    TRY(check_access(stream, offset, size));
    memcpy(buffer, (uint8_t *)context + offset, size);
    return FLASHSTORE_OK;
}

static flashstore_status write_file(void *context, uint32_t stream, uint64_t offset,
                                    const void *buffer, size_t size)
{
    TRY(check_access(stream, offset, size));
    memcpy((uint8_t *)context + offset, buffer, size);
    return FLASHSTORE_OK;
}

/* Makes each page one fragment of the stream, at the offset that it has in the slot. */
static void load_stream(rig *host, const sample *pages, lane_task task)
{
    rig_load(host, pages, task);
    lane_batch *work = host->work;
    work->streams = (stream_access){read_file, write_file, file};
    for (uint32_t i = 0; i < pages->page_count; i++)
        work->fragments[work->fragment_count++] =
            (fragment){pages->pages[i].offset, pages->pages[i].length, i, 0, STREAM};
    memset(file, GUARD_BYTE, sizeof file);
    if (task != LANE_OPEN)
        memcpy(file, pages->plaintext, pages->slot_bytes);
    calls = 0;
}

static void streams_are_scanned_sealed_and_opened(void **state)
{
    (void)state;
    rig host = rig_create(host_subject());
    sample pages = sample_create(awkward_lengths, AWKWARD_LENGTH_COUNT, 2, 0);
    load_stream(&host, &pages, LANE_SCAN);
    rig_run(&host, LANE_SCAN);
    for (uint32_t i = 0; i < pages.page_count; i++)
        assert_memory_equal(&host.work->ids[i], &pages.pages[i].id, sizeof(page_id));
    rig_run(&host, LANE_SEAL);
    rig_check_sealed(&host, &pages);

    static uint8_t expected[STREAM_BYTES];
    memset(expected, GUARD_BYTE, sizeof expected);
    load_stream(&host, &pages, LANE_OPEN);
    const uint32_t bad = 20;
    host.work->pages[bad].tag[0] ^= 1;
    for (const batch_page *page = pages.pages; page < pages.pages + pages.page_count; page++)
        if (page != &pages.pages[bad])
            memcpy(expected + page->offset, pages.plaintext + page->offset, page->length);
    host.work->fragments[host.work->fragment_count++] =
        (fragment){RIG_SLOT_BYTES + 1, MAX_PAGE_BYTES, ZERO_PAGE, 0, STREAM};
    memset(expected + RIG_SLOT_BYTES + 1, 0, MAX_PAGE_BYTES);
    rig_run(&host, LANE_OPEN);
    assert_true(memcmp(file, expected, sizeof file) == 0);
    sample_free(&pages);
    rig_destroy(&host);
}

static sample even_pages(void)
{
    uint32_t lengths[RIG_PAGES];
    for (uint32_t i = 0; i < RIG_PAGES; i++)
        lengths[i] = MIN_PAGE_BYTES;
    return sample_create(lengths, RIG_PAGES, 1, 0);
}

static void neighbours_in_a_stream_move_in_few_calls(void **state)
{
    (void)state;
    rig host = rig_create(host_subject());
    sample pages = even_pages();
    for (lane_task task = LANE_SCAN; task <= LANE_OPEN; task++) {
        load_stream(&host, &pages, task);
        rig_run(&host, task);
        assert_in_range(calls, 1, RIG_PAGES / 32);
        assert_true(memcmp(file, pages.plaintext, pages.slot_bytes) == 0);
    }
    sample_free(&pages);
    rig_destroy(&host);
}

static void a_failing_stream_fails_the_batch_but_not_the_lane(void **state)
{
    (void)state;
    rig host = rig_create(host_subject());
    sample pages = even_pages();
    failing_offset = 1000000;
    for (lane_task task = LANE_SCAN; task <= LANE_OPEN; task++) {
        load_stream(&host, &pages, task);
        rig_start(&host, task);
        assert_fails(host.lane->device->functions->lane_wait(host.lane), FLASHSTORE_IO,
                     "a bad sector");
    }
    failing_offset = UINT64_MAX;
    load_stream(&host, &pages, LANE_SEAL);
    rig_run(&host, LANE_SEAL);
    rig_check_sealed(&host, &pages);
    sample_free(&pages);
    rig_destroy(&host);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_are_scanned_sealed_and_opened),
        cmocka_unit_test(neighbours_in_a_stream_move_in_few_calls),
        cmocka_unit_test(a_failing_stream_fails_the_batch_but_not_the_lane),
    };
    int failed = run_device_suite(host_subject());
    return failed + cmocka_run_group_tests(tests, NULL, NULL);
}
