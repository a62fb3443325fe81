/* The simulated driver as a dirty source. A scan always takes in the highest block, which the
 * client itself writes to. */
#include "tests/gpu/uvm/rig.h"

typedef void scenario(flashstore_uvm *uvm, const subject *model);

/* On blocks 1 to 6, saved once, with and without ciphertext. */
static void run(fixture *test, scenario *play)
{
    for (uint32_t uses = FLASHSTORE_UVM_DIRTY; uses <= BOTH_USES;
         uses += FLASHSTORE_UVM_CIPHERTEXT) {
        flashstore_uvm *uvm = start_client();
        subject model = open_subject(test, uvm, "model", block_at(1), 6 * BLOCK, uses);
        assert_int_equal(save_exactly(&model), model.size);
        play(uvm, &model);
        flashstore_lineage_close(model.lineage);
        stop_client(uvm);
        start_afresh(test);
    }
}

static void assert_tracks(const subject *model)
{
    static uint64_t seed;
    gpu_write(block_at(3) - 4, 8, ++seed);
    assert_int_equal(save_exactly(model), 3 * BLOCK);
    assert_false(fell_back(model));
}

static void assert_falls_back(const subject *model)
{
    assert_int_equal(save_exactly(model), model->size);
    assert_true(fell_back(model));
}

static void written_blocks_drive_the_deltas(flashstore_uvm *uvm, const subject *model)
{
    (void)uvm;
    assert_tracks(model);
    assert_int_equal(save_exactly(model), BLOCK);
    simulated.physical[4 * BLOCK + 1]++;
    assert_ok(flashstore_mark(&(flashstore_range){block_at(4) + 1, 1}, 1, NULL));
    assert_int_equal(save_exactly(model), BLOCK + PAGE);
}

static void marks_outlive_a_failed_save_and_a_protection(flashstore_uvm *uvm, const subject *model)
{
    gpu_write(block_at(1), 8, 1);
    model->test->unreachable = "packs";
    model->test->failure = FLASHSTORE_IO;
    assert_fails(flashstore_save(model->lineage, NULL, NULL), FLASHSTORE_IO, "");
    model->test->unreachable = NULL;
    gpu_write(block_at(4), 8, 2);
    assert_ok(flashstore_uvm_protect(uvm));
    assert_ok(flashstore_uvm_protect(uvm));
    assert_in_range(save_exactly(model), 2 * BLOCK, 3 * BLOCK);
}

/* Writing the highest block again must not hide it. */
static void another_process_erasing_the_marks_is_noticed(flashstore_uvm *uvm, const subject *model)
{
    (void)uvm;
    for (uint64_t ends = 0; ends <= 1; ends++) {
        gpu_write(block_at(1), 8, 10 + ends);
        (ends ? simulated_end_tracking : simulated_protect)();
        gpu_write(block_at(6), 8, 20 + ends);
        assert_falls_back(model);
        assert_tracks(model);
    }
}

static void a_protection_that_stops_half_way_is_noticed(flashstore_uvm *uvm, const subject *model)
{
    for (size_t block = 0; block <= 6; block += 3) {
        simulated.failing_block = (int)block;
        gpu_write(block_at(3), 8, 30 + block);
        assert_fails(flashstore_uvm_protect(uvm), FLASHSTORE_GPU, "the UVM driver did not");
        assert_falls_back(model);
        gpu_write(block_at(3), 8, 40 + block);
        simulated.failing_block = NO_BLOCK;
        assert_int_equal(save_exactly(model), model->size);
        assert_tracks(model);
    }
}

static void the_list_has_room_for_the_whole_machine(flashstore_uvm *uvm, const subject *model)
{
    (void)uvm;
    simulated.foreign_ranges = 300000;
    simulated.foreign_late_blocks = 1000;
    assert_tracks(model);
    assert_false(simulated.has_leaked_lock);
}

/* The simulation fails the test at a call that would hang on the leaked lock. */
static void a_list_that_is_cut_off_ends_all_tracking(flashstore_uvm *uvm, const subject *model)
{
    simulated.foreign_late_blocks = 1000000;
    gpu_write(block_at(1), 8, 1);
    assert_falls_back(model);
    simulated.foreign_late_blocks = 0;
    gpu_write(block_at(2), 8, 1);
    assert_falls_back(model);
    assert_fails(flashstore_uvm_protect(uvm), FLASHSTORE_GPU, "overflowed");
}

static void another_process_cannot_stand_in_for_the_witness(flashstore_uvm *uvm,
                                                            const subject *model)
{
    (void)uvm;
    gpu_write(block_at(1), 8, 1);
    simulated_protect();
    simulated.foreign_base = (uintptr_t)block_at(0);
    simulated.foreign_ranges = 1;
    assert_falls_back(model);
}

static uint8_t *sly_target;

static void write_before_protection(unsigned long number)
{
    if (number == UVM_PROTECT)
        gpu_write(sly_target, 8, (uint64_t)simulated.calls);
}

static void no_write_is_lost_between_listing_and_protecting(flashstore_uvm *uvm,
                                                            const subject *model)
{
    subject other =
        open_subject(model->test, uvm, "other", block_at(7), 3 * BLOCK, FLASHSTORE_UVM_DIRTY);
    assert_ok(flashstore_uvm_protect(uvm));
    save_exactly(&other);
    sly_target = other.data;
    simulated.before_call = write_before_protection;
    long before = simulated.protections;
    gpu_write(block_at(2) - 1, 2 * BLOCK, 1);
    save_exactly(model);
    assert_int_equal(simulated.protections, before + 1);
    simulated.before_call = NULL;
    save_exactly(&other);
    flashstore_lineage_close(other.lineage);
}

static void two_lineages_seldom_cost_each_other_a_whole_scan(flashstore_uvm *uvm,
                                                             const subject *model)
{
    subject other = open_subject(model->test, uvm, "other", block_at(7), 6 * BLOCK, BOTH_USES);
    assert_ok(flashstore_uvm_protect(uvm));
    save_exactly(&other);
    save_exactly(model);
    uint64_t bytes = 0;
    for (uint64_t round = 0; round < 8; round++) {
        gpu_write(model->data, 8, round);
        gpu_write(other.data, 8, round);
        bytes += save_exactly(model) + save_exactly(&other);
    }
    assert_in_range(bytes, 24 * BLOCK, 48 * BLOCK);
    flashstore_lineage_close(other.lineage);
}

/* Ciphertext regions and the others are asked under two scan numbers. */
static void one_pause_protects_once_for_all_its_regions(flashstore_uvm *uvm, const subject *model)
{
    const char *names[] = {"a", "b", "c", "d"};
    for (size_t i = 0; i < 4; i++)
        assert_ok(flashstore_uvm_region_add(uvm, model->lineage,
                                            &(flashstore_region){.name = names[i],
                                                                 .base = block_at(7) + i * 3 * MIB,
                                                                 .size = 3 * MIB},
                                            i % 2 ? BOTH_USES : FLASHSTORE_UVM_DIRTY));
    save(model->lineage);
    long before = simulated.protections;
    for (size_t i = 0; i < 4; i++)
        gpu_write(block_at(7) + i * 3 * MIB + 5, 8, i);
    uint64_t generation = save(model->lineage);
    assert_int_equal(simulated.protections, before + 1);
    flashstore *store = open_store(model->test);
    for (size_t i = 0; i < 4; i++)
        assert_region_holds(store, "model", generation, names[i], block_at(7) + i * 3 * MIB,
                            3 * MIB);
    flashstore_close(store);
}

static void precopy_leaves_the_cut_what_follows_a_protection(flashstore_uvm *uvm,
                                                             const subject *model)
{
    gpu_write(block_at(2) - 1, 2 * BLOCK, 1);
    assert_ok(flashstore_uvm_protect(uvm));
    long before = simulated.protections;
    flashstore_checkpoint *checkpoint;
    assert_ok(flashstore_checkpoint_begin(model->lineage, NULL, &checkpoint));
    wait_until_ready(checkpoint);
    assert_int_equal(simulated.protections, before);
    gpu_write(block_at(5), 8, 2);
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    uint64_t generation;
    assert_ok(flashstore_checkpoint_commit(checkpoint, &generation));
    assert_ok(restore_data(model->test, "model", generation, model->data, model->size));
    assert_int_equal(flashstore_lineage_stats(model->lineage)->skipped_bytes, 4 * BLOCK);
}

static void run_scenario(void **state)
{
    scenario *play = *(scenario *const *)*state;
    void *test;
    require(fixture_setup(&test) == 0);
    run(test, play);
    fixture_teardown(&test);
}

#define SCENARIO(play)                                                                             \
    {                                                                                              \
        .name = #play, .test_func = run_scenario, .initial_state = &(scenario *)                   \
        {                                                                                          \
            play                                                                                   \
        }                                                                                          \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(written_blocks_drive_the_deltas),
        SCENARIO(marks_outlive_a_failed_save_and_a_protection),
        SCENARIO(another_process_erasing_the_marks_is_noticed),
        SCENARIO(a_protection_that_stops_half_way_is_noticed),
        SCENARIO(the_list_has_room_for_the_whole_machine),
        SCENARIO(a_list_that_is_cut_off_ends_all_tracking),
        SCENARIO(another_process_cannot_stand_in_for_the_witness),
        SCENARIO(no_write_is_lost_between_listing_and_protecting),
        SCENARIO(two_lineages_seldom_cost_each_other_a_whole_scan),
        SCENARIO(one_pause_protects_once_for_all_its_regions),
        SCENARIO(precopy_leaves_the_cut_what_follows_a_protection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
