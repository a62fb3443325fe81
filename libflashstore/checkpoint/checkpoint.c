/* The steps of a checkpoint, and the thread that works between them. */
#include <semaphore.h>
#include <stdlib.h>

#include "libflashstore/arguments.h"
#include "libflashstore/checkpoint/passes.h"
#include "libflashstore/checkpoint/precopy.h"
#include "libflashstore/store/retention.h"
#include "libflashstore/upkeep/reclaim.h"
#include "support/thread.h"

enum {
    DEFAULT_MULTIPROCESSORS = 32,
    DEFAULT_ROUNDS = 8
};

struct flashstore_checkpoint {
    flashstore_lineage *lineage;
    capture *capture; /* NULL after the end; while the thread runs, it owns the capture */
    bool is_cut;
    bool has_thread;
    pthread_t thread;
    atomic_bool thread_is_done;
    kept_error failure; /* the thread's */
    sem_t reads_ended;  /* the thread posts it when the pass after the cut returns */
    bool reads_failed;
};

static flashstore_status finish_snapshot(flashstore_checkpoint *self)
{
    capture *snapshot = self->capture;
    flashstore_status status = pass_after_cut(snapshot);
    self->reads_failed = status != FLASHSTORE_OK;
    sem_post(&self->reads_ended);
    TRY(status);
    precopy_learn(snapshot);
    return capture_make_durable(snapshot);
}

static void *work_in_background(void *argument)
{
    flashstore_checkpoint *self = argument;
    progress_enter(&self->capture->progress);
    error_keep(&self->failure, self->is_cut ? finish_snapshot(self) : precopy_run(self->capture));
    progress_leave(&self->capture->progress);
    self->thread_is_done = true;
    return NULL;
}

static flashstore_status start_background(flashstore_checkpoint *self)
{
    self->failure.status = FLASHSTORE_OK;
    self->thread_is_done = self->capture->interrupted = false;
    TRY(thread_start(&self->thread, "flashstore-ckpt", work_in_background, self));
    self->has_thread = true;
    return FLASHSTORE_OK;
}

static void join_background(flashstore_checkpoint *self, bool interrupt)
{
    self->capture->interrupted = interrupt;
    if (self->has_thread)
        pthread_join(self->thread, NULL);
    self->has_thread = false;
}

static void end(flashstore_checkpoint *self)
{
    join_background(self, true);
    sem_destroy(&self->reads_ended);
    capture_end(self->capture);
    self->capture = NULL;
    self->lineage->is_checkpointing = self->lineage->regions_may_change = false;
}

static flashstore_status end_on_failure(flashstore_checkpoint *self, flashstore_status status)
{
    if (status != FLASHSTORE_OK)
        end(self);
    if (status == FLASHSTORE_NO_SPACE)
        reclaim_room_in_background(self->lineage->store, lineage_former_leases(self->lineage));
    return status;
}

/* Pre-copy defers a region that the last cut found rewritten. These are known to be. */
static void heat_stepped_regions(const page_set *regions)
{
    for (size_t i = 0; i < regions->spans.count; i++)
        if (owner_of(regions, i)->memory.written_in_steps)
            owner_of(regions, i)->heat = 1;
}

flashstore_status flashstore_checkpoint_begin(flashstore_lineage *lineage,
                                              const flashstore_checkpoint_options *options,
                                              flashstore_checkpoint **checkpoint)
{
    REQUIRE(checkpoint);
    TRY(lineage_enter_idle(lineage));
    flashstore_checkpoint_options resolved;
    TRY(STRUCT_IN(&resolved, options));
    if (resolved.background_multiprocessors == 0)
        resolved.background_multiprocessors = DEFAULT_MULTIPROCESSORS;
    if (resolved.max_rounds == 0)
        resolved.max_rounds = DEFAULT_ROUNDS;
    if (!lineage->checkpoint && !(lineage->checkpoint = calloc(1, sizeof *lineage->checkpoint)))
        return FAIL_NO_MEMORY();

    flashstore_checkpoint *self = lineage->checkpoint;
    self->lineage = lineage;
    self->is_cut = false;
    TRY(capture_begin(lineage, &resolved, &self->capture));
    lineage->is_checkpointing = self->capture->takes_leases = true;
    sem_init(&self->reads_ended, 0, 0);
    heat_stepped_regions(&self->capture->regions);
    TRY(end_on_failure(self, start_background(self)));
    *checkpoint = self;
    return FLASHSTORE_OK;
}

bool flashstore_checkpoint_ready(const flashstore_checkpoint *checkpoint)
{
    return !checkpoint || !checkpoint->capture || checkpoint->thread_is_done ||
           store_is_inherited(checkpoint->lineage->store);
}

static flashstore_status enter(const flashstore_checkpoint *self, bool must_be_cut)
{
    if (!self)
        return FAIL(FLASHSTORE_INVALID, "the checkpoint is NULL");
    TRY(lineage_enter(self->lineage));
    const char *wrong = !self->capture                ? "is over: begin a new one"
                        : self->is_cut == must_be_cut ? NULL
                        : self->is_cut                ? "was cut already: commit or abort it"
                                                      : "was not cut yet: cut it first";
    if (wrong)
        return FAIL(FLASHSTORE_INVALID, "the checkpoint of lineage '%s' %s", self->lineage->name,
                    wrong);
    return FLASHSTORE_OK;
}

flashstore_status flashstore_checkpoint_end_precopy(flashstore_checkpoint *checkpoint)
{
    TRY(enter(checkpoint, false));
    join_background(checkpoint, true);
    checkpoint->lineage->regions_may_change = true;
    return end_on_failure(checkpoint, error_raise(&checkpoint->failure));
}

static flashstore_status cut(flashstore_checkpoint *self, void *const *streams, size_t stream_count)
{
    capture *snapshot = self->capture;
    double start = seconds_now();
    join_background(self, true);
    TRY(error_raise(&self->failure));
    if (self->lineage->regions_may_change) {
        self->lineage->regions_may_change = false;
        TRY(capture_retake_regions(snapshot));
    }
    double joined = seconds_now();
    for (size_t i = 0; i < stream_count; i++)
        TRY(streams[i] ? gpu_wait_for_stream(streams[i]) : capture_drain(snapshot));
    double waited = seconds_now() - joined;

    TRY(capture_take_blobs(snapshot));
    /* Such a cut is no short pause, and the progress function can cancel its waits. */
    (snapshot->options.seal_in_place ? progress_enter
                                     : progress_enter_silently)(&snapshot->progress);
    flashstore_status status = pass_at_cut(snapshot);
    progress_leave(&snapshot->progress);
    TRY(status);
    snapshot->stats.pause_seconds = seconds_now() - start - waited;
    self->is_cut = true;
    return start_background(self);
}

flashstore_status flashstore_checkpoint_cut_streams(flashstore_checkpoint *checkpoint,
                                                    void *const *streams, size_t stream_count)
{
    TRY(enter(checkpoint, false));
    if (stream_count > 0)
        REQUIRE(streams);
    return end_on_failure(checkpoint, cut(checkpoint, streams, stream_count));
}

flashstore_status flashstore_checkpoint_cut(flashstore_checkpoint *checkpoint, void *stream)
{
    return flashstore_checkpoint_cut_streams(checkpoint, &stream, 1);
}

flashstore_status flashstore_checkpoint_wait_for_reads(flashstore_checkpoint *checkpoint)
{
    TRY(enter(checkpoint, true));
    if (!checkpoint->capture->options.seal_in_place)
        return FLASHSTORE_OK;
    while (sem_wait(&checkpoint->reads_ended) != 0)
        continue;                       /* a signal's handler has run */
    sem_post(&checkpoint->reads_ended); /* for a further call */
    if (!checkpoint->reads_failed)
        return FLASHSTORE_OK;
    join_background(checkpoint, false);
    return end_on_failure(checkpoint, error_raise(&checkpoint->failure));
}

/* Hands the snapshot over as `part` or, if that is NULL, commits it. */
static flashstore_status finish(flashstore_checkpoint *self, flashstore_part *part,
                                uint64_t *generation)
{
    join_background(self, false);
    flashstore_status status = error_raise(&self->failure);
    progress_enter(&self->capture->progress);
    if (status == FLASHSTORE_OK)
        status = part ? capture_hand_over(self->capture, part)
                      : capture_commit(self->capture, generation);
    progress_leave(&self->capture->progress);
    TRY(end_on_failure(self, status));
    const flashstore_lineage *lineage = self->lineage;
    bool has_waste = !part && retention_is_set(&lineage->retention) &&
                     lineage->stats.moved_bytes > lineage->stats.changed_bytes;
    bool has_forgotten = self->capture->has_forgotten;
    index_effort indexing = self->capture->indexing;
    end(self);
    if (has_forgotten || has_waste)
        reclaim_in_background(lineage->store, lineage->name, (former_leases){0},
                              lineage->stats.storage_bytes);
    write_index_in_background(lineage->store, indexing);
    return FLASHSTORE_OK;
}

flashstore_status flashstore_checkpoint_commit(flashstore_checkpoint *checkpoint,
                                               uint64_t *generation)
{
    TRY(enter(checkpoint, true));
    TRY(lineage_require_single(checkpoint->lineage));
    return finish(checkpoint, NULL, generation);
}

flashstore_status flashstore_checkpoint_part(flashstore_checkpoint *checkpoint,
                                             flashstore_part *part)
{
    TRY(enter(checkpoint, true));
    REQUIRE(part);
    return finish(checkpoint, part, NULL);
}

void flashstore_checkpoint_abort(flashstore_checkpoint *checkpoint)
{
    if (!checkpoint || !checkpoint->capture || store_is_inherited(checkpoint->lineage->store))
        return;
    cancel_request(&checkpoint->capture->progress.scope);
    end(checkpoint);
}
