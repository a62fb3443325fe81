/* The CUDA device on a simulated driver, which also shows what a real one hides: what stays in the
 * GPU's memory, and what a failing call leaves behind. */
#include <dlfcn.h>

#include "gpu/cuda/copies.h"
#include "gpu/cuda/cuda_device.h"
#include "gpu/devices.h"
#include "tests/gpu/cuda/application.h"
#include "tests/gpu/cuda/fingerprint_suite.h"
#include "tests/gpu/cuda/simulator/simulator.h"
#include "tests/gpu/suite/rig.h"

static simulator *driver;
static subject gpu;

static bool driver_memory_holds(const void *bytes, size_t size)
{
    for (int i = 0; i < SIMULATOR_ALLOCATIONS; i++) {
        const simulated_allocation *entry = &driver->allocations[i];
        if (entry->memory && memmem(entry->memory, entry->size, bytes, size))
            return true;
    }
    return false;
}

static int resources(void)
{
    int count = driver->handles + driver->context_depth;
    for (int i = 0; i < SIMULATOR_ALLOCATIONS; i++)
        count += driver->allocations[i].memory != NULL;
    return count;
}

/* A key is also the start of its own schedule. */
static bool any_key_is_left(const sample *pages)
{
    secret_key id_key = suite_id_key();
    bool left = driver_memory_holds(&id_key, sizeof id_key);
    for (uint32_t i = 0; i < pages->key_count; i++)
        left = left || driver_memory_holds(&pages->keys[i], sizeof(secret_key));
    return left;
}

static void no_key_outlasts_a_seal_or_an_open(void **state)
{
    (void)state;
    rig tried = rig_create(&gpu);
    sample pages = sample_create_mixed(3, 20000, 3);
    for (lane_task task = LANE_SEAL; task <= LANE_OPEN; task++) {
        rig_load(&tried, &pages, task);
        rig_cover(&tried, &pages, 1);
        rig_start(&tried, task);
        assert_true(any_key_is_left(&pages));
        rig_finish(&tried);
        assert_false(any_key_is_left(&pages));
    }
    sample_free(&pages);
    rig_destroy(&tried);
}

static void the_right_tag_for_a_bad_page_is_kept_nowhere(void **state)
{
    (void)state;
    rig tried = rig_create(&gpu);
    sample pages = sample_create_mixed(1, 20000, 1);
    pages.pages[0].status = PAGE_BAD_TAG;
    rig_load(&tried, &pages, LANE_OPEN);
    tried.work->pages[0].tag[3] ^= 1;
    rig_cover(&tried, &pages, 1);
    rig_run(&tried, LANE_OPEN);
    rig_check_statuses(&tried, &pages);
    assert_false(driver_memory_holds(pages.pages[0].tag, TAG_BYTES));
    sample_free(&pages);
    rig_destroy(&tried);
}

/* The next batch's results, and the gaps between them, go to the host from where those keys lay. */
static void no_key_of_blocks_outlasts_a_batch_of_another_kind(void **state)
{
    (void)state;
    enum {
        COUNT = 16
    };
    sample blocks = sample_create_mixed(COUNT, 1000, COUNT), one = sample_create_mixed(1, 100, 1);
    rig test = rig_create(&gpu);
    rig_load(&test, &blocks, LANE_SEAL);
    block_fragment layout[COUNT];
    for (uint32_t i = 0; i < COUNT; i++) {
        const batch_page *page = &blocks.pages[i];
        layout[i] = (block_fragment){.address = test.arena + page->offset, .length = page->length};
        test.work->places[i] = (block_place){test.work->slot + page->offset, 0, i, 1};
    }
    test.work->layout = layout;
    test.work->fragment_count = COUNT;
    assert_ok(gpu.device->functions->lane_start(test.lane, LANE_SEAL_BLOCKS));
    assert_ok(gpu.device->functions->lane_wait(test.lane));
    assert_true(any_key_is_left(&blocks));

    rig_load(&test, &one, LANE_SEAL);
    rig_cover(&test, &one, 1);
    rig_run(&test, LANE_SEAL);
    rig_check_sealed(&test, &one);
    assert_false(any_key_is_left(&blocks));
    rig_destroy(&test);
    sample_free(&blocks);
    sample_free(&one);
}

static bool memory_holds_print_key(bool on_gpu)
{
    const quad *part = ((const cuda_device *)gpu.device)->print_key->for_bytes;
    for (int i = 0; i < SIMULATOR_ALLOCATIONS; i++) {
        const simulated_allocation *entry = &driver->allocations[i];
        if (entry->memory && (entry->kind == ON_GPU) == on_gpu &&
            memmem(entry->memory, entry->size, part, sizeof *part))
            return true;
    }
    return false;
}

static void the_key_of_the_fingerprints_stays_in_no_pinned_memory(void **state)
{
    (void)state;
    const device_functions *functions = gpu.device->functions;
    rig tried = rig_create(&gpu);
    rig_load(&tried, NULL, LANE_SCAN);
    seeded_fill(rig_add(&tried, 0, 0, 10), 10, 1);
    assert_ok(functions->allocate(gpu.device, FINGERPRINT_ENTRY_BYTES, &tried.work->fingerprints));
    tried.work->fingerprint_count = 1;
    rig_run(&tried, LANE_SCAN);
    assert_true(memory_holds_print_key(true));
    assert_false(memory_holds_print_key(false));
    functions->release(gpu.device, tried.work->fingerprints, FINGERPRINT_ENTRY_BYTES);
    rig_destroy(&tried);
}

static flashstore_status run_batch(lane *self, lane_task task)
{
    TRY(self->device->functions->lane_start(self, task));
    return self->device->functions->lane_wait(self);
}

/* The small number of calls also shows that none is made for each page. */
static void any_call_of_a_batch_may_fail(void **state)
{
    (void)state;
    rig tried = rig_create(&gpu);
    sample pages = sample_create_mixed(40, 5000, 1);
    for (lane_task task = LANE_SCAN; task <= LANE_OPEN; task++) {
        rig_load(&tried, &pages, task);
        rig_cover(&tried, &pages, 2);
        rig_run(&tried, task);
        driver->calls = 0;
        assert_ok(run_batch(tried.lane, task));
        int calls = driver->calls;
        assert_in_range(calls, 1, 11);
        for (int failing = 1; failing <= calls; failing++) {
            driver->calls_until_failure = failing;
            assert_fails(run_batch(tried.lane, task), FLASHSTORE_GPU, "simulated failure");
            assert_true(task == LANE_SCAN || !any_key_is_left(&pages));
            assert_int_equal(driver->context_depth, 1);
        }
        rig_run(&tried, task);
    }
    rig_check_statuses(&tried, &pages);
    sample_free(&pages);
    rig_destroy(&tried);
}

static flashstore_status open_and_close(void)
{
    secret_key key = suite_id_key();
    device *opened;
    lane *created;
    TRY(device_open(0, &key, NULL, &opened));
    flashstore_status status =
        opened->functions->lane_create(opened, &(lane_shape){8, 8, 8, 4096}, &created);
    if (status == FLASHSTORE_OK)
        opened->functions->lane_destroy(created);
    opened->functions->close(opened);
    return status;
}

static void a_failure_while_setting_up_leaks_nothing(void **state)
{
    (void)state;
    int before = resources();
    int failing = 0;
    do {
        driver->calls_until_failure = ++failing;
        flashstore_status status = open_and_close();
        assert_true(status == FLASHSTORE_OK || strstr(flashstore_error_message(), "simulated"));
        assert_int_equal(resources(), before);
    } while (driver->calls_until_failure == 0);
    driver->calls_until_failure = 0;
    assert_true(failing > 10);
}

static void an_old_gpu_is_refused_by_name(void **state)
{
    (void)state;
    driver->compute_major = 7;
    assert_fails(open_and_close(), FLASHSTORE_UNSUPPORTED, "(Simulator) is sm_70");
    driver->compute_major = 9;
}

static void slots_work_where_registering_is_refused(void **state)
{
    (void)state;
    int before = resources();
    driver->refuses_registering = true;
    rig tried = rig_create(&gpu);
    sample pages = sample_create_mixed(3, 20000, 1);
    rig_load(&tried, &pages, LANE_SEAL);
    rig_cover(&tried, &pages, 1);
    rig_run(&tried, LANE_SEAL);
    rig_check_sealed(&tried, &pages);
    sample_free(&pages);
    rig_destroy(&tried);
    assert_int_equal(resources(), before);
}

static void copies_go_one_by_one_where_a_batch_is_refused(void **state)
{
    (void)state;
    const int refusals[] = {CUDA_ERROR_NOT_SUPPORTED, CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER};
    const device_functions *functions = gpu.device->functions;
    uint8_t *host;
    uint64_t address;
    copy_list list = {0};
    assert_ok(functions->slot_allocate(gpu.device, 5, &host));
    assert_ok(functions->allocate(gpu.device, 4, &address));
    assert_ok(copy_list_allocate(&list, 2));
    const uint8_t *memory = (uint8_t *)(uintptr_t)address;
    for (size_t i = 0; i < 2; i++) {
        driver->batch_refusal = refusals[i];
        memcpy(host, i ? "wxyz" : "abcd", 5);
        copy_list_add(&list, host, memory + 2, 2);
        copy_list_add(&list, host + 2, memory, 2);
        assert_ok(copy_list_queue(&list, true, CU_STREAM_PER_THREAD));
        assert_memory_equal(memory, i ? "yzwx" : "cdab", 4);
    }
    driver->batch_refusal = 0;
    copy_list_free(&list);
    functions->release(gpu.device, address, 4);
    functions->slot_free(gpu.device, host, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_key_outlasts_a_seal_or_an_open),
        cmocka_unit_test(the_right_tag_for_a_bad_page_is_kept_nowhere),
        cmocka_unit_test(no_key_of_blocks_outlasts_a_batch_of_another_kind),
        cmocka_unit_test(the_key_of_the_fingerprints_stays_in_no_pinned_memory),
        cmocka_unit_test(any_call_of_a_batch_may_fail),
        cmocka_unit_test(a_failure_while_setting_up_leaks_nothing),
        cmocka_unit_test(an_old_gpu_is_refused_by_name),
        cmocka_unit_test(copies_go_one_by_one_where_a_batch_is_refused),
        cmocka_unit_test(slots_work_where_registering_is_refused),
    };
    /* Once loaded, it answers to the real driver's name. */
    require(dlopen(SIMULATOR_PATH, RTLD_NOW));
    driver = driver_symbol("simulator_state");
    use_gpu();
    secret_key key = suite_id_key();
    gpu = gpu_memory;
    assert_ok(device_open(0, &key, NULL, &gpu.device));
    int failed = run_device_suite(&gpu) + run_fingerprint_suite(&gpu, true);
    failed += cmocka_run_group_tests(tests, NULL, NULL);
    gpu.device->functions->close(gpu.device);
    return failed;
}
