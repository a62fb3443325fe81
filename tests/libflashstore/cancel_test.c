/* A cancel is heard wherever a call waits. The storage here stalls from its nth request on, until
 * the library gives that request up, so a call that did not ask meanwhile would never return. */
#include <pthread.h>
#include <unistd.h>

#include "support/error.h"
#include "tests/libflashstore/upkeep_fixture.h"

static const size_t size = 4 * PAGE;

static struct {
    flashstore_storage inner;
    atomic_long requests_left;
    atomic_bool has_stalled;
} stall;

static void *wait_to_be_given_up(void *argument)
{
    flashstore_request *request = argument;
    while (!__atomic_load_n(request->cancelled, __ATOMIC_RELAXED))
        usleep(1000);
    request->done(request, FLASHSTORE_CANCELLED, "given up");
    return NULL;
}

static bool stalls(flashstore_request *request)
{
    if (stall.requests_left-- > 0)
        return false;
    require(request->cancelled);
    stall.has_stalled = true;
    pthread_t thread;
    require(pthread_create(&thread, NULL, wait_to_be_given_up, request) == 0);
    pthread_detach(thread);
    return true;
}

static void put_or_stall(void *context, flashstore_request *request)
{
    if (!stalls(request))
        stall.inner.put(context, request);
}

static void read_or_stall(void *context, flashstore_request *request)
{
    if (!stalls(request))
        stall.inner.read(context, request);
}

static void list_or_stall(void *context, flashstore_request *request)
{
    if (!stalls(request))
        stall.inner.list(context, request);
}

static bool goes_on(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    (void)context, (void)done_bytes, (void)total_bytes;
    return !stall.has_stalled;
}

typedef struct scene {
    flashstore *store;
    flashstore_lineage *lineage;
} scene;

static flashstore_status run_save(const scene *self)
{
    assert_ok(flashstore_lineage_retain(self->lineage, &(flashstore_retention){.keep_last = 1}));
    return flashstore_save(self->lineage, &(flashstore_save_options){.progress = goes_on}, NULL);
}

static flashstore_status run_checkpoint(const scene *self)
{
    flashstore_checkpoint *checkpoint;
    TRY(flashstore_checkpoint_begin(
        self->lineage, &(flashstore_checkpoint_options){.progress = goes_on}, &checkpoint));
    wait_until_ready(checkpoint);
    TRY(flashstore_checkpoint_cut(checkpoint, NULL));
    return flashstore_checkpoint_commit(checkpoint, NULL);
}

static flashstore_status run_restore(const scene *self)
{
    return flashstore_restore(self->lineage, FLASHSTORE_LATEST,
                              &(flashstore_restore_options){.progress = goes_on});
}

static flashstore_status run_gc(const scene *self)
{
    return flashstore_gc(self->store, &(flashstore_gc_options){.progress = goes_on}, NULL);
}

static flashstore_status run_verify(const scene *self)
{
    return flashstore_verify(self->store, &(flashstore_check_options){.progress = goes_on}, NULL);
}

static flashstore_status run_repair(const scene *self)
{
    return flashstore_repair(self->store, &(flashstore_repair_options){.progress = goes_on}, NULL);
}

static flashstore_status run_copy(const scene *self)
{
    flashstore *target;
    assert_ok(flashstore_open("memory://", NULL, &target));
    flashstore_status status =
        flashstore_copy(self->store, target, "model", FLASHSTORE_LATEST,
                        &(flashstore_copy_options){.progress = goes_on}, NULL);
    flashstore_close(target);
    return status;
}

/* Returns whether it came as far as the stall. */
static bool stall_at(fixture *test, flashstore_status (*run)(const scene *), long request)
{
    stall.requests_left = LONG_MAX;
    stall.has_stalled = false;
    uint8_t *data = seeded_bytes(size, 1), *other = seeded_bytes(size, 2);
    save_data(test, "model", data, size);
    change_pages(data, size, 2, 3);
    save_data(test, "model", data, size);
    forget(test, "model", 1);
    scene self = {.store = open_store(test)};
    assert_ok(flashstore_lineage_open(self.store, "model", &self.lineage));
    add_region(self.lineage, "data", other, size);

    stall.requests_left = request;
    flashstore_status status = run(&self);
    stall.requests_left = LONG_MAX;
    bool has_stalled = stall.has_stalled;
    /* Only what follows a commit, or the last read, may be cut short in silence. */
    assert_true(status == FLASHSTORE_OK || (has_stalled && status == FLASHSTORE_CANCELLED));
    bool has_saved = status == FLASHSTORE_OK && (run == run_save || run == run_checkpoint);
    flashstore_lineage_close(self.lineage);
    flashstore_close(self.store);
    assert_ok(restore_data(test, "model", FLASHSTORE_LATEST, has_saved ? other : data, size));
    assert_int_equal(count_files(test, "notes"), 0);
    assert_verifies(test);
    start_afresh(test);
    free(data);
    free(other);
    return has_stalled;
}

static void every_long_call_hears_a_cancel_while_the_storage_stalls(void **state)
{
    fixture *test = *state;
    stall.inner = test->storage;
    test->storage.put = put_or_stall;
    test->storage.read = read_or_stall;
    test->storage.list = list_or_stall;
    flashstore_status (*const calls[])(const scene *) = {
        run_save, run_checkpoint, run_restore, run_gc, run_verify, run_repair, run_copy};
    /* Each stall takes half a second. */
    long step = getenv("FLASHSTORE_TEST_THOROUGH") ? 1 : 7;
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        long request = step > 1 ? (long)i % 3 : 0;
        assert_true(stall_at(test, calls[i], request));
        while (stall_at(test, calls[i], request += step))
            continue;
    }
}

static void an_abort_ends_a_checkpoint_whose_puts_have_stalled(void **state)
{
    fixture *test = *state;
    stall.inner = test->storage;
    stall.requests_left = LONG_MAX;
    stall.has_stalled = false;
    test->storage.put = put_or_stall;
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", "some", 4);
    stall.requests_left = 1;
    flashstore_checkpoint *checkpoint;
    assert_ok(flashstore_checkpoint_begin(lineage, NULL, &checkpoint));
    while (!stall.has_stalled)
        usleep(1000);
    flashstore_checkpoint_abort(checkpoint);
    assert_int_equal(count_files(test, "packs") + count_files(test, "notes"), 0);
    flashstore_lineage_close(lineage);
}

static flashstore_status swap_and_stall_later(fixture *test, const char *name, uint64_t version,
                                              const void *record, size_t bytes)
{
    stall.requests_left = *(long *)test->context;
    test->on_swap = NULL;
    return fixture_real_swap(test, name, version, record, bytes);
}

static void neither_a_cancel_nor_a_close_waits_for_freeing_that_has_stalled(void **state)
{
    fixture *test = *state;
    stall.inner = test->storage;
    test->storage.put = put_or_stall;
    test->storage.read = read_or_stall;
    test->storage.list = list_or_stall;
    /* The fourth request after the commit is made under the handle's lock. */
    for (long request = 1; request <= 3; request += 2) {
        stall.requests_left = LONG_MAX;
        stall.has_stalled = false;
        save_data(test, "model", "old", 3);
        scene self = {.store = open_store(test)};
        assert_ok(flashstore_lineage_open(self.store, "model", &self.lineage));
        add_region(self.lineage, "data", "new", 3);
        assert_ok(flashstore_lineage_retain(self.lineage, &(flashstore_retention){.keep_last = 1}));
        test->context = &request;
        test->on_swap = swap_and_stall_later;
        assert_ok(flashstore_checkpoint_commit(cut_and_wait(self.lineage), NULL));
        while (!stall.has_stalled)
            usleep(1000);
        if (request == 3)
            assert_fails(run_verify(&self), FLASHSTORE_CANCELLED, "");
        flashstore_lineage_close(self.lineage);
        flashstore_close(self.store);
        stall.requests_left = LONG_MAX;
        assert_ok(restore_data(test, "model", 2, "new", 3));
        start_afresh(test);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(every_long_call_hears_a_cancel_while_the_storage_stalls),
        FIXTURE_TEST(an_abort_ends_a_checkpoint_whose_puts_have_stalled),
        FIXTURE_TEST(neither_a_cancel_nor_a_close_waits_for_freeing_that_has_stalled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
