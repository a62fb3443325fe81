#include "tests/libflashstore/upkeep_fixture.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

void forget(fixture *test, const char *lineage, uint64_t generation)
{
    flashstore *store = open_store(test);
    assert_ok(flashstore_forget(store, lineage, generation, NULL));
    flashstore_close(store);
}

flashstore_gc_result collect(fixture *test, bool now)
{
    flashstore *store = open_store(test);
    flashstore_gc_result result = {0};
    assert_ok(flashstore_gc(store, &(flashstore_gc_options){.now = now}, &result));
    flashstore_close(store);
    return result;
}

void assert_verifies(fixture *test)
{
    flashstore *store = open_store(test);
    assert_ok(flashstore_verify(store, NULL, NULL));
    flashstore_close(store);
}

uint64_t bytes_in_storage(fixture *test)
{
    flashstore *store = open_store(test);
    uint64_t objects, bytes;
    assert_ok(flashstore_usage(store, &objects, &bytes));
    flashstore_close(store);
    return bytes;
}

void assert_generations(flashstore *store, const char *lineage, const char *expected)
{
    flashstore_listing *listing;
    assert_ok(flashstore_list(store, lineage, &listing));
    char found[1024] = "";
    const flashstore_snapshot_info *info;
    for (size_t i = 0; (info = flashstore_listing_at(listing, i)); i++)
        snprintf(found + strlen(found), sizeof found - strlen(found), "%s%" PRIu64, i ? " " : "",
                 info->generation);
    flashstore_listing_close(listing);
    assert_string_equal(found, expected);
}

void change_pages(uint8_t *data, size_t size, size_t step, uint64_t seed)
{
    for (size_t offset = 0; offset + PAGE <= size; offset += step * PAGE)
        seeded_fill(data + offset, PAGE, seeded_next(&seed));
}

void wait_until_ready(const flashstore_checkpoint *checkpoint)
{
    while (!flashstore_checkpoint_ready(checkpoint))
        usleep(200);
}

flashstore_checkpoint *cut_and_wait(flashstore_lineage *lineage)
{
    flashstore_checkpoint *checkpoint;
    assert_ok(flashstore_checkpoint_begin(lineage, NULL, &checkpoint));
    wait_until_ready(checkpoint);
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    wait_until_ready(checkpoint);
    return checkpoint;
}

bool run_interlude(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    (void)done_bytes, (void)total_bytes;
    interlude *self = context, due = *self;
    self->act = NULL;
    if (due.act)
        due.act(due.test);
    return true;
}

static void (*act_before_swap)(fixture *test);

static flashstore_status act_and_swap(fixture *test, const char *name, uint64_t version,
                                      const void *record, size_t size)
{
    test->on_swap = NULL;
    act_before_swap(test);
    return fixture_real_swap(test, name, version, record, size);
}

void before_next_swap(fixture *test, void (*act)(fixture *test))
{
    act_before_swap = act;
    test->on_swap = act_and_swap;
}

static flashstore_status swap_without_reply(fixture *test, const char *name, uint64_t version,
                                            const void *record, size_t size)
{
    test->on_swap = NULL;
    assert_ok(fixture_real_swap(test, name, version, record, size));
    return flashstore_fail(FLASHSTORE_OUTCOME_UNKNOWN, "no reply");
}

void lose_next_reply(fixture *test)
{
    test->on_swap = swap_without_reply;
}
