/* A GPU's encoded saves, checkpoints and restores, through the ring and through windows. It is
 * built twice: for a real GPU, and with less data for the simulated driver. */
#include <dlfcn.h>

#include "libflashstore/checkpoint/lineage.h"
#include "tests/gpu/cuda/application.h"
#include "tests/libflashstore/trainer.h"

#ifdef SIMULATOR_PATH
static const size_t size = 150 * KIB + 124;
static const uint32_t page_bytes = 8 * KIB, batch_bytes = 128 * KIB;
#else
static const size_t size = 300 * MIB + 12346;
static const uint32_t page_bytes = 64 * KIB, batch_bytes = 64 * MIB;
#endif

/* The trainer's own weights stay on the host, and its lineage has a copy on the GPU. */
static void restart_on_gpu(trainer *self, uint64_t address)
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(chains_pass_through_the_ring),
        FIXTURE_TEST(chains_pass_through_windows),
    };
#ifdef SIMULATOR_PATH
    require(dlopen(SIMULATOR_PATH, RTLD_NOW));
#else
    require_gpu();
#endif
    use_gpu();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
