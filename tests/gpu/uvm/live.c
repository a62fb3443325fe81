/* Checkpoints through the simulated driver, beside threads that write. */
#include <pthread.h>
#include <unistd.h>

#include "tests/gpu/uvm/rig.h"

enum {
    CHECKPOINTS = 6
};

typedef struct application {
    subject model;
    flashstore_uvm *alone_with; /* the client, if no other application uses it */
    uint64_t seed;
    pthread_t writer;
    atomic_bool pauses;
    uint64_t skipped_bytes;
} application;

/* Mostly to the first block, so that others stay clean for a while. */
static void *write_until_paused(void *context)
{
    application *self = context;
    for (int writes = 0; writes < 3 || !self->pauses; writes++) {
        size_t reach = writes % 64 == 1 ? self->model.size : BLOCK;
        gpu_write(self->model.data + seeded_below(&self->seed, reach - 64), 64, self->seed);
        usleep(500);
    }
    return NULL;
}

static void resume_writer(application *self)
{
    self->pauses = false;
    require(pthread_create(&self->writer, NULL, write_until_paused, self) == 0);
}

static void pause_writer(application *self)
{
    self->pauses = true;
    pthread_join(self->writer, NULL);
}

static void checkpoint_once(application *self, int number, uint8_t *at_cut)
{
    const subject *model = &self->model;
    if (self->alone_with && number % 2) {
        pause_writer(self);
        assert_ok(flashstore_uvm_protect(self->alone_with));
        resume_writer(self);
    }
    flashstore_checkpoint *checkpoint;
    assert_ok(flashstore_checkpoint_begin(model->lineage, NULL, &checkpoint));
    if (number != 3)
        wait_until_ready(checkpoint);
    pause_writer(self);
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    memcpy(at_cut, simulated.physical + (model->data - simulated.memory), model->size);
    resume_writer(self);
    uint64_t generation;
    assert_ok(flashstore_checkpoint_commit(checkpoint, &generation));
    self->skipped_bytes += flashstore_lineage_stats(model->lineage)->skipped_bytes;
    assert_ok(restore_data(model->test, model->name, generation, at_cut, model->size));
}

static void *serve(void *context)
{
    application *self = context;
    uint8_t *at_cut = malloc(self->model.size);
    require(at_cut);
    resume_writer(self);
    for (int number = 0; number < CHECKPOINTS; number++)
        checkpoint_once(self, number, at_cut);
    pause_writer(self);
    flashstore_lineage_close(self->model.lineage);
    free(at_cut);
    return NULL;
}

static void serve_alone(fixture *test, uint32_t uses)
{
    flashstore_uvm *uvm = start_client();
    application only = {open_subject(test, uvm, "model", block_at(1), 6 * BLOCK, uses), uvm,
                        .seed = 1};
    serve(&only);
    assert_true(only.skipped_bytes > 0);
    stop_client(uvm);
}

static void a_checkpoint_of_pages_is_the_bytes_at_its_cut(void **state)
{
    serve_alone(*state, FLASHSTORE_UVM_DIRTY);
}

static void a_checkpoint_of_ciphertext_is_the_bytes_at_its_cut(void **state)
{
    serve_alone(*state, BOTH_USES);
}

static void two_lineages_that_pause_apart_lose_no_write(void **state)
{
    flashstore_uvm *uvm = start_client();
    application first = {
        open_subject(*state, uvm, "a", block_at(1), 4 * BLOCK, FLASHSTORE_UVM_DIRTY), .seed = 1};
    application second = {open_subject(*state, uvm, "b", block_at(6), 4 * BLOCK, BOTH_USES),
                          .seed = 2};
    pthread_t thread;
    require(pthread_create(&thread, NULL, serve, &second) == 0);
    serve(&first);
    pthread_join(thread, NULL);
    stop_client(uvm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_checkpoint_of_pages_is_the_bytes_at_its_cut),
        FIXTURE_TEST(a_checkpoint_of_ciphertext_is_the_bytes_at_its_cut),
        FIXTURE_TEST(two_lineages_that_pause_apart_lose_no_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
