/* A GPU's saves and restores on tmpfs, which pass through its lanes' windows. It is built twice:
 * for a real GPU, and with less data for the simulated driver. */
#include <dlfcn.h>
#include <unistd.h>

#include "libflashstore/checkpoint/lineage.h"
#include "tests/gpu/cuda/application.h"
#include "tests/gpu/cuda/simulator/simulator.h"
#include "tests/libflashstore/upkeep_fixture.h"

#ifdef SIMULATOR_PATH
static const size_t size = 300 * KIB + 123;
static const uint32_t batch_bytes = 320 * KIB;
#else
static const size_t size = 700 * MIB + 12345;
static const uint32_t batch_bytes = 64 * MIB - 48 * KIB;
#endif

typedef struct model {
    uint8_t *data;
    uint64_t address;
    flashstore_lineage *lineage;
} model;

static model open_model(fixture *test)
{
    test->options.custom_storage = NULL;
    test->options.page_bytes = 4 * KIB; /* so that packs end within a checksum block */
    model self = {seeded_bytes(size, 1), gpu_memory.allocate(size), open_lineage(test, "model")};
    gpu_memory.write(self.address, self.data, size);
    add_region(self.lineage, "data", (void *)(uintptr_t)self.address, size);
    workspace *space;
    assert_ok(workspaces_get(&self.lineage->store->spaces, 0, &space));
    space->shape.slot_bytes = space->read_bytes = batch_bytes;
    return self;
}

static void close_model(const model *self)
{
    flashstore_lineage_close(self->lineage);
    gpu_memory.release(self->address);
    free(self->data);
}

static void change(const model *self, size_t step, uint64_t seed)
{
    change_pages(self->data, size, step, seed);
    gpu_memory.write(self->address, self->data, size);
}

static void erase(const model *self)
{
    uint8_t *other = seeded_bytes(size, 99);
    gpu_memory.write(self->address, other, size);
    free(other);
}

static void assert_restores(const model *self)
{
    assert_ok(flashstore_restore(self->lineage, FLASHSTORE_LATEST, NULL));
    uint8_t *found = malloc(size);
    require(found);
    gpu_memory.read(self->address, found, size);
    require(memcmp(found, self->data, size) == 0);
    free(found);
}

static bool has_windows(fixture *test)
{
    flashstore *store = open_store(test);
    workspace *space;
    assert_ok(workspaces_get(&store->spaces, 0, &space));
    bool has_window = workspace_best_route(space) == THROUGH_WINDOWS;
    flashstore_close(store);
    return has_window;
}

static void a_plug_in_a_sized_ring_or_a_small_budget_does_without_windows(void **state)
{
    fixture *test = *state;
    assert_false(has_windows(test));
    test->options.custom_storage = NULL;
    assert_true(has_windows(test));
    test->options.pinned_buffer_bytes = 64 * MIB;
    assert_false(has_windows(test));
    test->options.pinned_buffer_bytes = 0;
    test->options.gpu_buffer_bytes = 64 * MIB;
    assert_false(has_windows(test));
}

static void the_host_reads_what_passed_through_windows_and_scattered_pages_come_back(void **state)
{
    fixture *test = *state;
    model self = open_model(test);
    save(self.lineage);
    assert_int_equal(self.lineage->store->spaces.pinned_ring.slots.count, 0);
    assert_in_range(count_files(test, "packs"), MAX_BATCH_PARTS, 100);
    for (uint64_t step = 2; step <= 7; step += 5) {
        change(&self, step, step);
        flashstore_checkpoint *checkpoint = cut_and_wait(self.lineage);
        assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    }
    assert_ok(restore_data(test, "model", 3, self.data, size));
    assert_verifies(test);
    erase(&self);
    assert_restores(&self);
    assert_ok(flashstore_restore(self.lineage, 1, NULL));
    assert_restores(&self);
    close_model(&self);
}

static void a_lane_that_a_damaged_pack_left_half_full_seals_the_next_save_right(void **state)
{
    fixture *test = *state;
    model self = open_model(test);
    save(self.lineage);
    change(&self, 3, 2);
    save(self.lineage);
    file_list *packs = list_files(test, "packs");
    require(truncate(packs->paths[packs->count - 1], 100) == 0);
    free(packs);
    erase(&self);
    assert_fails(flashstore_restore(self.lineage, 2, NULL), FLASHSTORE_DAMAGED, "cut short");
    change(&self, 1, 3);
    assert_ok(restore_data(test, "model", save(self.lineage), self.data, size));
    close_model(&self);
}

static void a_window_gives_out_nothing_but_what_its_lane_has_just_sealed(void **state)
{
    model self = open_model(*state);
    save(self.lineage);
    erase(&self);
    assert_restores(&self);
    workspace *space;
    void *item;
    assert_ok(workspaces_get(&self.lineage->store->spaces, 0, &space));
    assert_ok(pool_take(&space->cipher_lanes, &item));
    window_range range = {item, &space->windows, LANE_SEAL, 0, 16, NULL};
    assert_fails(window_range_move(&range, 0, &(uint32_t){16}, &(uint8_t *){NULL}),
                 FLASHSTORE_INVALID, "no ciphertext");
    pool_give(&space->cipher_lanes, item);
    close_model(&self);
}

static void a_pack_of_several_pieces_passes_both_ways(void **state)
{
    fixture *test = *state;
    test->options.custom_storage = NULL;
    const size_t length = 4 * MIB + 12345;
    uint8_t *data = seeded_bytes(length, 1), *found = calloc(length, 1);
    uint64_t address = gpu_memory.allocate(length);
    gpu_memory.write(address, data, length);
    flashstore_lineage *lineage = open_lineage(test, "model");
    add_region(lineage, "data", (void *)(uintptr_t)address, length);
    save(lineage);
    gpu_memory.write(address, found, length);
    assert_ok(flashstore_restore(lineage, 1, &(flashstore_restore_options){.overwrite = true}));
    gpu_memory.read(address, found, length);
    assert_memory_equal(found, data, length);
    flashstore_lineage_close(lineage);
    gpu_memory.release(address);
    free(data);
    free(found);
}

typedef struct lane_watch {
    const workspace *space;
    bool saw_extra;
} lane_watch;

static bool note_extra_lanes(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    (void)done_bytes, (void)total_bytes;
    lane_watch *watch = context;
    watch->saw_extra |= watch->space->has_extra_lanes;
    return true;
}

static bool restore_takes_extra_lanes(const workspace *space, const model *self)
{
    lane_watch watch = {space, false};
    assert_ok(flashstore_restore(self->lineage, FLASHSTORE_LATEST,
                                 &(flashstore_restore_options){.overwrite = true,
                                                               .progress = note_extra_lanes,
                                                               .context = &watch}));
    return watch.saw_extra;
}

static void extra_lanes_last_for_one_call_and_never_take_a_checkpoints_staging(void **state)
{
    fixture *test = *state;
    model self = open_model(test);
    workspace *space;
    assert_ok(workspaces_get(&self.lineage->store->spaces, 0, &space));
    space->shape.slot_bytes = space->read_bytes = (uint32_t)round_up(size / 12, 4 * KIB);
    save(self.lineage);
    assert_in_range(space->cipher_lanes.count, 1, space->lane_count);
    assert_true(restore_takes_extra_lanes(space, &self));
    assert_in_range(space->cipher_lanes.count, 1, space->lane_count);
    change(&self, 2, 2);
    assert_ok(flashstore_checkpoint_commit(cut_and_wait(self.lineage), NULL));
    assert_false(restore_takes_extra_lanes(space, &self));
    erase(&self);
    assert_restores(&self);
    close_model(&self);
}

#ifdef SIMULATOR_PATH
static atomic_int window_calls_left;

static bool fails_in_storage_thread(void)
{
    char name[16];
    pthread_getname_np(pthread_self(), name, sizeof name);
    return strcmp(name, "flashstore-io") == 0 && --window_calls_left == 0;
}

static void a_failed_copy_is_the_gpus_failure_and_no_damage(void **state)
{
    fixture *test = *state;
    model self = open_model(test);
    ((simulator *)driver_symbol("simulator_state"))->call_fails = fails_in_storage_thread;
    for (int restores = 0; restores < 2; restores++) {
        for (int call = 1; call <= 3; call++) {
            if (restores)
                erase(&self);
            window_calls_left = call;
            assert_fails(restores ? flashstore_restore(self.lineage, 1, NULL)
                                  : flashstore_save(self.lineage, NULL, NULL),
                         FLASHSTORE_GPU, "CUDA error");
            assert_int_equal(count_files(test, "packs") > 0, restores);
            assert_int_equal(count_files(test, "notes"), 0);
        }
        if (!restores)
            save(self.lineage);
    }
    ((simulator *)driver_symbol("simulator_state"))->call_fails = NULL;
    assert_restores(&self);
    close_model(&self);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_plug_in_a_sized_ring_or_a_small_budget_does_without_windows),
        FIXTURE_TEST(the_host_reads_what_passed_through_windows_and_scattered_pages_come_back),
        FIXTURE_TEST(a_lane_that_a_damaged_pack_left_half_full_seals_the_next_save_right),
        FIXTURE_TEST(a_window_gives_out_nothing_but_what_its_lane_has_just_sealed),
        FIXTURE_TEST(a_pack_of_several_pieces_passes_both_ways),
        FIXTURE_TEST(extra_lanes_last_for_one_call_and_never_take_a_checkpoints_staging),
#ifdef SIMULATOR_PATH
        FIXTURE_TEST(a_failed_copy_is_the_gpus_failure_and_no_damage),
#endif
    };
#ifdef SIMULATOR_PATH
    require(dlopen(SIMULATOR_PATH, RTLD_NOW));
#else
    require_gpu();
#endif
    use_gpu();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
