#include "checkpoint/trial.h"

#include <unistd.h>

#include "checkpoint/checkpoint.h"
#include "fatal.h"
#include "process.h"
#include "state.h"
#include "units.h"

#define SEED 1

typedef struct message {
    bool on_gpu;
    scratch scratch;
    trial_plan plan;
    trial_result result;
} message;

typedef struct trial {
    const platform *platform;
    const scratch *scratch;
    const trial_plan *plan;
    trial_result *result;
    span state;
    uint64_t gpu_bytes_before;
    uint64_t host_bytes_before;
    flashstore *store;
    flashstore_lineage *lineage;
} trial;

static void note_memory(trial *self)
{
    trial_result *result = self->result;
    uint64_t gpu = max_u64(self->platform->gpu_bytes_in_use(), self->gpu_bytes_before);
    uint64_t host = max_u64(process_peak_resident_bytes(), self->host_bytes_before);
    result->gpu_bytes = max_u64(result->gpu_bytes, gpu - self->gpu_bytes_before);
    result->host_bytes = max_u64(result->host_bytes, host - self->host_bytes_before);
}

static void open_store(trial *self)
{
    const trial_plan *plan = self->plan;
    self->store =
        scratch_open_store(self->scratch, (flashstore_options){
                                              .page_bytes = plan->page_bytes,
                                              .gpu_buffer_bytes = plan->gpu_buffer_bytes,
                                              .pinned_buffer_bytes = plan->pinned_buffer_bytes,
                                              .host_buffer_bytes = plan->host_buffer_bytes,
                                          });
    self->lineage = checkpoint_open_lineage(self->store, self->state);
}

static void close_store(trial *self)
{
    flashstore_lineage_close(self->lineage);
    flashstore_close(self->store);
}

/* Opens the store, before or after starting the clock as the plan says, and returns the start. */
static double open_and_start_clock(trial *self)
{
    if (self->plan->prepare) {
        open_store(self);
        MUST(flashstore_lineage_prepare(self->lineage));
    }
    scratch_free_space(self->scratch);
    double start = now_seconds();
    if (!self->plan->prepare)
        open_store(self);
    return start;
}

/* A thread writes a large save's index after the save has returned. */
static uint64_t bytes_at_rest(const scratch *folder)
{
    uint64_t bytes = 0;
    for (uint64_t seen; (seen = scratch_bytes(folder)) != bytes; bytes = seen)
        usleep(500 * 1000);
    return bytes;
}

static void save_delta(trial *self)
{
    trial_result *result = self->result;
    double start = now_seconds();
    state_verify(self->platform, self->state, SEED);
    result->pass_seconds = now_seconds() - start;

    result->delta_changed_bytes = state_change(self->platform, self->state, SEED);
    uint64_t bytes_before = bytes_at_rest(self->scratch);
    start = now_seconds();
    MUST(flashstore_save(self->lineage, NULL, NULL));
    result->delta_save_seconds = now_seconds() - start;
    result->delta_written_bytes = scratch_bytes(self->scratch) - bytes_before;
    note_memory(self);
}

static void save(trial *self)
{
    double start = open_and_start_clock(self);
    MUST(flashstore_save(self->lineage, NULL, NULL));
    self->result->save_seconds = now_seconds() - start;
    note_memory(self);
    if (self->plan->delta)
        save_delta(self);
    close_store(self);
}

/* Going back to the first generation is the one that is timed: its pages lie scattered over all the
 * packs, while the second's lie together. */
static void restore_delta(trial *self)
{
    MUST(flashstore_restore(self->lineage, 2, NULL));
    state_change(self->platform, self->state, SEED);
    state_verify(self->platform, self->state, SEED);
    state_change(self->platform, self->state, SEED);

    double start = now_seconds();
    MUST(flashstore_restore(self->lineage, 1, NULL));
    self->result->delta_restore_seconds = now_seconds() - start;
    note_memory(self);
    state_verify(self->platform, self->state, SEED);
}

static void restore(trial *self)
{
    state_erase(self->platform, self->state, SEED);
    double start = open_and_start_clock(self);
    MUST(flashstore_restore(self->lineage, 1, NULL));
    self->result->restore_seconds = now_seconds() - start;
    note_memory(self);
    state_verify(self->platform, self->state, SEED);
    if (self->plan->delta)
        restore_delta(self);
    close_store(self);
}

void trial_serve(void)
{
    message *call = process_message(sizeof *call);
    trial self = {.platform = process_platform(call->on_gpu),
                  .scratch = &call->scratch,
                  .plan = &call->plan,
                  .result = &call->result};
    self.state = self.platform->allocate(call->plan.size_bytes);
    /* Even before a restore: the state's memory and our own kernels must not count as the
     * library's. */
    self.platform->fill(self.state, SEED);
    self.gpu_bytes_before = self.platform->gpu_bytes_in_use();
    self.host_bytes_before = process_resident_bytes();

    if (call->plan.save)
        save(&self);
    if (call->plan.restore)
        restore(&self);
    self.platform->release(self.state);
}

trial_result trial_run(const bench *parent, trial_plan plan)
{
    if (plan.save)
        scratch_start_afresh(&parent->scratch);
    message call = {.on_gpu = parent->platform->is_gpu, .scratch = parent->scratch, .plan = plan};
    process_call(checkpoint_benchmark.name, &call, sizeof call);
    return call.result;
}
