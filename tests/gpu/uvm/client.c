/* Opening a client of the simulated driver, adding regions, and closing. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/gpu/uvm/rig.h"

static flashstore_status try_open(flashstore_uvm_options options)
{
    flashstore_uvm *uvm;
    options.struct_size = sizeof options;
    flashstore_status status = uvm_client_open(&simulated.machine, &options, &uvm);
    require((status == FLASHSTORE_OK) == (uvm != NULL));
    flashstore_uvm_close(uvm);
    return status;
}

static flashstore_status touch_nothing(void *context, void *word)
{
    (void)context;
    (void)word;
    return FLASHSTORE_OK;
}

static void bad_options_are_refused_before_any_call(void **state)
{
    (void)state;
    simulated_driver_start(1);
    assert_fails(try_open((flashstore_uvm_options){0}), FLASHSTORE_INVALID, "needs a touch");
    assert_fails(try_open((flashstore_uvm_options){.touch = simulated_touch}), FLASHSTORE_INVALID,
                 "go together");
    assert_fails(
        try_open((flashstore_uvm_options){.touch = simulated_touch, .witness = block_at(0) + 8}),
        FLASHSTORE_INVALID, "multiple of 2 MiB");
    assert_int_equal(simulated.calls, 0);
    simulated_driver_stop();
}

static void opening_names_what_the_machine_lacks(void **state)
{
    (void)state;
    simulated_driver_start(1);
    flashstore_uvm_options options = simulated_options();
    simulated.is_stock = true;
    assert_fails(try_open(options), FLASHSTORE_UNSUPPORTED, "lacks FLASH's patch");
    assert_fails(try_open((flashstore_uvm_options){.keys = simulated_keys}), FLASHSTORE_UNSUPPORTED,
                 "lacks FLASH's patch");
    simulated.is_stock = false;
    simulated.lacks_privilege = true;
    assert_fails(try_open(options), FLASHSTORE_IO, "CAP_SYS_ADMIN");
    simulated.lacks_privilege = false;
    options.witness = block_at(SIMULATED_BLOCKS);
    assert_fails(try_open(options), FLASHSTORE_INVALID, "not managed");
    assert_int_equal(simulated.protections + simulated.endings, 0);

    options = (flashstore_uvm_options){.touch = touch_nothing, .witness = block_at(0)};
    assert_fails(try_open(options), FLASHSTORE_GPU, "did not notice a write");
    assert_int_equal(simulated.endings, 1);
    char missing[PATH_MAX];
    snprintf(missing, sizeof missing, "%s/missing", simulated.machine.gpus_folder);
    simulated.machine.device_path = missing;
    assert_fails(try_open(options), FLASHSTORE_IO, "/missing");
    simulated_driver_stop();
}

static flashstore_status try_add(flashstore_uvm *uvm, flashstore_lineage *lineage, void *base,
                                 size_t size, uint32_t uses)
{
    return flashstore_uvm_region_add(
        uvm, lineage, &(flashstore_region){.name = "data", .base = base, .size = size}, uses);
}

static void only_this_process_s_managed_memory_is_added(void **state)
{
    flashstore_uvm *uvm = start_client();
    flashstore_lineage *lineage = open_lineage(*state, "model");
    static uint8_t plain[64];
    assert_fails(try_add(uvm, lineage, plain, sizeof plain, BOTH_USES), FLASHSTORE_INVALID,
                 "cudaMallocManaged");
    assert_fails(try_add(uvm, lineage, block_at(SIMULATED_BLOCKS - 1), BLOCK + 1, BOTH_USES),
                 FLASHSTORE_INVALID, "not managed");
    simulated.foreign_ranges = 1;
    simulated.foreign_base = (uintptr_t)plain;
    assert_fails(try_add(uvm, lineage, plain, sizeof plain, BOTH_USES), FLASHSTORE_INVALID,
                 "not managed");
    simulated.foreign_base = (uintptr_t)block_at(2);
    assert_fails(try_add(uvm, lineage, block_at(1), 2 * BLOCK, BOTH_USES), FLASHSTORE_CONFLICT,
                 "region 'data': another process");
    flashstore_lineage_close(lineage);
    stop_client(uvm);
}

static void a_region_that_is_refused_leaves_nothing_behind(void **state)
{
    flashstore_uvm *uvm = start_client();
    flashstore_lineage *lineage = open_lineage(*state, "model");
    assert_fails(try_add(uvm, lineage, block_at(1), BLOCK, 0), FLASHSTORE_INVALID, "uvm_use");
    assert_fails(try_add(uvm, lineage, block_at(1), BLOCK, 4), FLASHSTORE_INVALID, "uvm_use");
    assert_fails(try_add(NULL, lineage, block_at(1), BLOCK, BOTH_USES), FLASHSTORE_INVALID, "NULL");
    assert_fails(try_add(uvm, lineage, block_at(1) - 1, 2, BOTH_USES), FLASHSTORE_INVALID,
                 "witness");
    flashstore_region marked = {
        .name = "data", .base = block_at(1), .size = BLOCK, .tracking = FLASHSTORE_TRACK_MARKS};
    assert_fails(flashstore_uvm_region_add(uvm, lineage, &marked, BOTH_USES), FLASHSTORE_INVALID,
                 "other tracking");
    assert_ok(try_add(uvm, lineage, NULL, 0, BOTH_USES));
    assert_fails(try_add(uvm, lineage, block_at(1), BLOCK, BOTH_USES), FLASHSTORE_EXISTS, "data");
    save(lineage);
    flashstore_lineage_close(lineage);
    flashstore_uvm_close(uvm);
    assert_int_equal(simulated.endings, 1);
    simulated_driver_stop();
}

static void tracking_ends_with_the_last_region_and_never_in_a_child(void **state)
{
    flashstore_uvm *uvm = start_client();
    pid_t child = fork();
    if (child == 0) {
        bool is_refused = flashstore_uvm_protect(uvm) == FLASHSTORE_INVALID;
        flashstore_uvm_close(uvm);
        _exit(!is_refused || simulated.endings > 0);
    }
    int status;
    require(waitpid(child, &status, 0) == child && status == 0);

    subject model = open_subject(*state, uvm, "model", block_at(1), BLOCK, BOTH_USES);
    flashstore_uvm_close(uvm);
    save_exactly(&model);
    assert_int_equal(simulated.endings, 0);
    assert_ok(flashstore_region_remove(model.lineage, "data"));
    assert_int_equal(simulated.endings, 1);
    flashstore_lineage_close(model.lineage);
    simulated_driver_stop();
}

static void without_a_witness_nobody_s_marks_are_erased(void **state)
{
    simulated_driver_start(1);
    flashstore_uvm *uvm;
    flashstore_uvm_options options = {sizeof options, .keys = simulated_keys};
    assert_ok(uvm_client_open(&simulated.machine, &options, &uvm));
    subject model =
        open_subject(*state, uvm, "model", block_at(1), 2 * BLOCK, FLASHSTORE_UVM_CIPHERTEXT);
    assert_fails(try_add(uvm, model.lineage, block_at(3), 1, BOTH_USES), FLASHSTORE_INVALID,
                 "with a witness");
    assert_int_equal(save_exactly(&model), model.size);
    assert_int_equal(save_exactly(&model), model.size);
    flashstore_lineage_close(model.lineage);
    flashstore_uvm_close(uvm);
    assert_int_equal(simulated.protections + simulated.endings, 0);
    simulated_driver_stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_options_are_refused_before_any_call),
        cmocka_unit_test(opening_names_what_the_machine_lacks),
        FIXTURE_TEST(only_this_process_s_managed_memory_is_added),
        FIXTURE_TEST(a_region_that_is_refused_leaves_nothing_behind),
        FIXTURE_TEST(tracking_ends_with_the_last_region_and_never_in_a_child),
        FIXTURE_TEST(without_a_witness_nobody_s_marks_are_erased),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
