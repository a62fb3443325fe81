/* A GPU's encoded saves, checkpoints and restores, through the ring and through windows. It is
 * built twice: for a real GPU, and with less data for the simulated driver. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "libflashstore/checkpoint/lineage.h"
#include "tests/gpu/cuda/application.h"
#include "tests/gpu/cuda/simulator/simulator.h"
#include "tests/libflashstore/trainer.h"

#ifdef SIMULATOR_PATH
static const size_t size = 150 * KIB + 124;
static const uint32_t page_bytes = 8 * KIB, batch_bytes = 128 * KIB;
#else
static const size_t size = 300 * MIB + 12346;
static const uint32_t page_bytes = 64 * KIB, batch_bytes = 64 * MIB;
#endif

/* The trainer's own weights stay on the host, and its lineage has a copy on the GPU. */
static workspace *restart_on_gpu(trainer *self, uint64_t address)
{
    trainer_restart(self);
    assert_ok(flashstore_region_remove(self->lineage, "data"));
    assert_ok(flashstore_region_add(self->lineage,
                                    &(flashstore_region){.name = "data",
                                                         .base = (void *)(uintptr_t)address,
                                                         .size = size,
                                                         .element = FLASHSTORE_ELEMENT_BFLOAT16}));
    workspace *space;
    assert_ok(workspaces_get(&self->lineage->store->spaces, 0, &space));
    space->shape.slot_bytes = space->read_bytes = batch_bytes;
    return space;
}

static bool go_on(void *context)
{
    (void)context;
    return true;
}

static void assert_restores(trainer *self, uint64_t address, uint64_t generation, bool pauses)
{
    flashstore_restore_options options = {.before_writing = pauses ? go_on : NULL};
    assert_ok(flashstore_restore(self->lineage, generation, &options));
    gpu_memory.read(address, self->data, size);
    require(memcmp(self->data, self->saved[generation], size) == 0);
}

static void train_and_follow(fixture *test)
{
    test->options.page_bytes = page_bytes;
    trainer self =
        trainer_open(test, "model", size, (flashstore_encoding){.compress = true, .deltas = true});
    const uint64_t address = gpu_memory.allocate(size);
    for (uint64_t generation = 1; generation <= 4; generation++) {
        if (generation % 3 == 1)
            restart_on_gpu(&self, address);
        if (generation == 2 && !test->options.custom_storage)
            trainer_check_bases(&self);
        trainer_step(&self);
        gpu_memory.write(address, self.data, size);
        if (generation == 3)
            assert_ok(flashstore_checkpoint_commit(cut_and_wait(self.lineage), NULL));
        else
            save(self.lineage);
        assert_in_range(trainer_note(&self, generation), 1,
                        generation == 1 ? size / 4 * 3 : size / 10);
    }
    trainer_check(&self, self.lineage->store);
    assert_verifies(test);

    /* The host adds to the chains, and the GPU reads them whole and in part. */
    trainer_restart(&self);
    assert_in_range(trainer_step_and_save(&self), 1, size / 10);
    restart_on_gpu(&self, address);
    assert_restores(&self, address, 2, false);
    for (uint64_t generation = 3; generation <= 5; generation += 2) {
        assert_restores(&self, address, generation, generation == 5);
        assert_in_range(flashstore_lineage_stats(self.lineage)->storage_bytes, 1, size / 10);
    }
    trainer_close(&self);
    gpu_memory.release(address);
}

static void chains_pass_through_the_ring(void **state)
{
    train_and_follow(*state);
}

static void chains_pass_through_windows(void **state)
{
    ((fixture *)*state)->options.custom_storage = NULL;
    train_and_follow(*state);
}

static void an_update_makes_no_windows(void **state)
{
    fixture *test = *state;
    test->options.custom_storage = NULL;
    test->options.page_bytes = page_bytes;
    trainer self = trainer_open(test, "model", size, (flashstore_encoding){.compress = true});
    trainer_save(&self);
    const uint64_t address = gpu_memory.allocate(size);
    workspace *space = restart_on_gpu(&self, address);
    assert_restores(&self, address, 1, true);
    assert_true(space->reads_through_windows && space->windows.wanted == 0);
    trainer_close(&self);
    gpu_memory.release(address);
}

static trainer open_with_bases_on_gpu(fixture *test, uint64_t address)
{
    test->options.page_bytes = page_bytes;
    trainer self = trainer_open(test, "model", size,
                                (flashstore_encoding){.deltas = true, .bases_on_gpu = true});
    restart_on_gpu(&self, address);
    gpu_memory.write(address, self.data, size);
    return self;
}

/* Returns the bytes that the save read from the store. */
static uint64_t save_a_delta(trainer *self, uint64_t address)
{
    trainer_step(self);
    gpu_memory.write(address, self->data, size);
    self->test->read_bytes = 0;
    assert_in_range(trainer_save(self), 1, size / 10);
    return (uint64_t)self->test->read_bytes;
}

static void bases_on_the_gpu_serve_the_next_save(void **state)
{
    const uint64_t address = gpu_memory.allocate(size);
    trainer self = open_with_bases_on_gpu(*state, address);
    trainer_save(&self);
    for (int step = 0; step < 2; step++)
        assert_in_range(save_a_delta(&self, address), 0, size / 100);
    assert_true(self.lineage->encoding.caches->grows_on_gpu);
    trainer_check(&self, self.lineage->store);
    assert_fails(
        flashstore_lineage_encode(self.lineage, &(flashstore_encoding){.bases_on_gpu = true}),
        FLASHSTORE_INVALID, "needs deltas");
    trainer_close(&self);
    gpu_memory.release(address);
}

#ifdef SIMULATOR_PATH
static size_t bytes_of_bases(void)
{
    return round_up(size, page_bytes) + page_bytes;
}

/* Or NULL. */
static uint8_t *find_bases_on_gpu(const simulator *driver)
{
    for (size_t i = 0; i < SIMULATOR_ALLOCATIONS; i++) {
        const simulated_allocation *each = &driver->allocations[i];
        if (each->memory && each->kind == ON_GPU && each->size == bytes_of_bases())
            return each->memory;
    }
    return NULL;
}

static void a_stray_write_to_the_bases_on_the_gpu_spoils_no_delta(void **state)
{
    const simulator *driver = driver_symbol("simulator_state");
    const uint64_t address = gpu_memory.allocate(size);
    trainer self = open_with_bases_on_gpu(*state, address);
    trainer_save(&self);
    uint8_t *bases = find_bases_on_gpu(driver);
    require(bases);
    bases[page_bytes + 1] ^= 1;
    assert_in_range(save_a_delta(&self, address), page_bytes, size / 2);
    trainer_check(&self, self.lineage->store);
    trainer_close(&self);
    assert_null(find_bases_on_gpu(driver));
    gpu_memory.release(address);
}

static void bases_that_find_no_room_on_the_gpu_go_to_the_host(void **state)
{
    simulator *driver = driver_symbol("simulator_state");
    const uint64_t address = gpu_memory.allocate(size);
    trainer self = open_with_bases_on_gpu(*state, address);
    driver->refused_bytes = bytes_of_bases();
    trainer_save(&self);
    driver->refused_bytes = 0;
    assert_in_range(save_a_delta(&self, address), 0, size / 100);
    assert_null(find_bases_on_gpu(driver));
    trainer_check(&self, self.lineage->store);
    trainer_close(&self);
    gpu_memory.release(address);
}

/* The first save's two pages set the size of a chunk, so each later batch spans several. */
static void no_copy_spans_two_allocations_of_bases(void **state)
{
    simulator *driver = driver_symbol("simulator_state");
    const size_t arena_bytes = 1024 * MIB;
    const uint64_t address = gpu_memory.allocate(size);
    trainer self = open_with_bases_on_gpu(*state, address);
    flashstore_region region = {
        .name = "data", .base = (void *)(uintptr_t)address, .size = 2 * (size_t)page_bytes};
    assert_ok(flashstore_region_remove(self.lineage, "data"));
    assert_ok(flashstore_region_add(self.lineage, &region));
    const uint64_t first = save(self.lineage);

    driver->arena = mmap(NULL, arena_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(driver->arena != MAP_FAILED);
    region.size = size;
    assert_ok(flashstore_region_remove(self.lineage, "data"));
    assert_ok(flashstore_region_add(self.lineage, &region));
    trainer_save(&self);
    assert_in_range(save_a_delta(&self, address), 0, size / 100);
    assert_region_holds(self.lineage->store, "model", first + 2, "data", self.data, size);
    trainer_close(&self);
    gpu_memory.release(address);
    munmap(driver->arena, arena_bytes);
    driver->arena = NULL;
    driver->arena_used_bytes = 0;
}

static void fill_area(workspace *space, pool *areas, __typeof__(workspace_grow_staging) *grow)
{
    void *area;
    assert_ok(pool_take(areas, &area));
    assert_ok(grow(space, area, UINT32_MAX));
    pool_give(areas, area);
}

static void assert_within(const simulator *driver, uint64_t budget_bytes)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < SIMULATOR_ALLOCATIONS; i++)
        if (driver->allocations[i].memory && driver->allocations[i].kind == ON_GPU)
            bytes += driver->allocations[i].size;
    assert_in_range(bytes, budget_bytes / 2, budget_bytes);
}

static void the_encoders_memory_lies_within_any_budget(void **state)
{
    fixture *test = *state;
    simulator *driver = driver_symbol("simulator_state");
    driver->spares_large_buffers = true;
    for (uint64_t budget = 64 * MIB; budget <= 512 * MIB; budget += 64 * MIB) {
        test->options.gpu_buffer_bytes = budget;
        flashstore *store = open_store(test);
        workspace *space;
        assert_ok(workspaces_get(&store->spaces, 0, &space));
        assert_ok(pool_fill(&space->scan_lanes, SCAN_DEPTH + STAGE_DEPTH));
        assert_ok(pool_fill(&space->cipher_lanes, SIZE_MAX));
        fill_area(space, &space->staging_areas, workspace_grow_staging);
        workspace_expect_encoding(space);
        fill_area(space, &space->encoding_areas, workspace_grow_encoding);
        assert_within(driver, budget);
        fill_area(space, &space->staging_areas, workspace_grow_staging);
        assert_within(driver, budget);
        assert_in_range(space->encoding_bytes, 4UL * MAX_PAGE_BYTES, 128 * MIB);
        flashstore_close(store);
    }
    driver->spares_large_buffers = false;
}

static size_t lanes_of_a_large_transfer(const simulator *driver, workspace *space)
{
    workspace_expect(space, UINT32_MAX, THROUGH_WINDOWS);
    assert_ok(pool_fill(&space->scan_lanes, SCAN_DEPTH + STAGE_DEPTH));
    assert_ok(pool_fill(&space->cipher_lanes, SIZE_MAX));
    const size_t count = space->cipher_lanes.count;
    assert_within(driver, 512 * MIB);
    workspace_free_extra_lanes(space);
    return count;
}

/* The area is first made as large as a large state's. A page of zeros does not reach it. */
static void extra_lanes_get_the_encoders_memory_only_once_a_save_has_freed_it(void **state)
{
    fixture *test = *state;
    test->options.gpu_buffer_bytes = 512 * MIB;
    simulator *driver = driver_symbol("simulator_state");
    const uint64_t address = gpu_memory.allocate(PAGE);
    uint8_t *page = calloc(1, PAGE);
    require(page);
    gpu_memory.write(address, page, PAGE);
    driver->spares_large_buffers = true;
    flashstore_lineage *lineage = open_lineage(test, "model");
    assert_ok(flashstore_lineage_encode(lineage, &(flashstore_encoding){.deltas = true}));
    add_region(lineage, "data", (void *)(uintptr_t)address, PAGE);
    workspace *space;
    assert_ok(workspaces_get(&lineage->store->spaces, 0, &space));
    const size_t most = lanes_of_a_large_transfer(driver, space);
    workspace_expect_encoding(space);
    fill_area(space, &space->encoding_areas, workspace_grow_encoding);
    save(lineage);
    assert_true(lanes_of_a_large_transfer(driver, space) < most);
    page[0] = 1;
    gpu_memory.write(address, page, PAGE);
    save(lineage);
    assert_int_equal(lanes_of_a_large_transfer(driver, space), most);
    flashstore_lineage_close(lineage);
    driver->spares_large_buffers = false;
    gpu_memory.release(address);
    free(page);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(chains_pass_through_the_ring),
        FIXTURE_TEST(chains_pass_through_windows),
        FIXTURE_TEST(an_update_makes_no_windows),
        FIXTURE_TEST(bases_on_the_gpu_serve_the_next_save),
#ifdef SIMULATOR_PATH
        FIXTURE_TEST(a_stray_write_to_the_bases_on_the_gpu_spoils_no_delta),
        FIXTURE_TEST(bases_that_find_no_room_on_the_gpu_go_to_the_host),
        FIXTURE_TEST(no_copy_spans_two_allocations_of_bases),
        FIXTURE_TEST(the_encoders_memory_lies_within_any_budget),
        FIXTURE_TEST(extra_lanes_get_the_encoders_memory_only_once_a_save_has_freed_it),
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
