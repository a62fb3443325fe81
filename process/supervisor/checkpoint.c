/* One checkpoint: pre-copy, the pause, and the commit. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "process/image/image.h"
#include "process/image/open_files.h"
#include "process/image/page_copier.h"
#include "process/image/shared_memory.h"
#include "process/supervisor/descriptors.h"
#include "process/supervisor/internal.h"

enum {
    POLL_MS = 2,
    SHARED_PIECES = 64 /* of memory, that are copied in parallel; CUDA pins such pieces */
};

typedef struct checkpointer {
    supervisor *owner;
    process_report *report;
    image image;
    page_copier *copier;
    criu_run criu;
    flashstore_checkpoint *checkpoint;
    json_t *gpus; /* their description */
    double step_start;
} checkpointer;

static void end_step(checkpointer *self, pause_step step)
{
    double now = seconds_now();
    self->report->step_seconds[step] = now - self->step_start;
    self->step_start = now;
}

/* CRIU dumps only the root's descendants. The tree has the root first. */
static flashstore_status check_orphans(const process_tree *tree)
{
    for (size_t i = 1; i < tree->count; i++)
        if (tree->items[i].parent == tree->items[0].parent)
            return FAIL(FLASHSTORE_UNSUPPORTED,
                        "%s cannot be saved, since it is no descendant of the command's parent",
                        tree->items[i].title);
    return FLASHSTORE_OK;
}

/* Does all that can be done before the pause, and finds what would fail in it. */
static flashstore_status look_ahead(checkpointer *self)
{
    supervisor *owner = self->owner;
    TRY(pause_survey(owner));
    TRY(check_orphans(&owner->tree));
    TRY(descriptors_check(&owner->tree));
    TRY(gpu_borrow(owner->gpu));
    return libraries_save(&owner->libraries, &owner->tree, self->image.folder);
}

static void await_background(checkpointer *self, bool needs_program)
{
    while (!flashstore_checkpoint_ready(self->checkpoint) &&
           !(needs_program &&
             (self->owner->is_interrupted || program_has_ended(&self->owner->program)))) {
        poll(&(struct pollfd){self->owner->signals, POLLIN, 0}, 1, POLL_MS);
        signals_pass_on(self->owner);
    }
}

static flashstore_status precopy(checkpointer *self)
{
    supervisor *owner = self->owner;
    TRY(image_create(&self->image));
    TRY(look_ahead(self));
#ifdef HAS_TRACER
    const size_t copied_files = owner->tree.count + SHARED_PIECES;
#else
    const size_t copied_files = 0; /* nothing would make CRIU's writes wait for the copier */
#endif
    TRY(page_copier_start(self->image.folder, copied_files, &self->copier));
    TRY(criu_start_dump(&self->criu, owner->criu, &owner->program, self->image.folder,
                        page_copier_barrier(self->copier)));
    const flashstore_checkpoint_options options = {.seal_in_place = true};
    TRY(flashstore_checkpoint_begin(owner->lineage, &options, &self->checkpoint));
    TRY(criu_advance(&self->criu, BEFORE_DUMP));
    await_background(self, true);
    if (owner->is_interrupted)
        return FAIL(FLASHSTORE_CANCELLED, "the program was told to end");
    TRY(signals_check_broadcast(owner));
    TRY(flashstore_checkpoint_end_precopy(self->checkpoint));
    return look_ahead(self);
}

static flashstore_status dump(checkpointer *self)
{
    supervisor *owner = self->owner;
    TRY(pause_begin(owner, false, self->report));
    self->step_start = seconds_now();
    TRY(gpu_save_contexts(owner->gpu));
    self->gpus = gpu_describe(owner->gpu);
    end_step(self, STEP_DRIVER_CHECKPOINT);
    TRY(criu_advance(&self->criu, AFTER_DUMP));
    TRY(signals_check_broadcast(owner));
    TRY(tree_list(&owner->tree, owner->program.init));
    TRY(gpu_confirm_clients(owner->gpu, &owner->tree));
    TRY(shared_memory_save(&owner->tree, self->image.folder));
    TRY(libraries_save(&owner->libraries, &owner->tree, self->image.folder));
    TRY(page_copier_finish(self->copier));
    TRY(criu_advance(&self->criu, NULL));
    end_step(self, STEP_CRIU);
    return FLASHSTORE_OK;
}

static flashstore_status describe(checkpointer *self)
{
    const supervisor *owner = self->owner;
    const stream *streams = owner->program.streams;
    json_t *description = json_pack("{si si sI s[sss] so sO}", "format", SNAPSHOT_FORMAT, "root",
                                    owner->program.root, "command", (json_int_t)owner->command_hash,
                                    "streams", streams[0].name, streams[1].name, streams[2].name,
                                    "image", image_describe(&self->image), "gpu", self->gpus);
    char *text = json_dumps(description, JSON_COMPACT);
    json_decref(description);
    if (!text)
        return FAIL_NO_MEMORY();
    flashstore_status status =
        flashstore_blob_set(owner->lineage, DESCRIPTION_NAME, text, strlen(text));
    free(text);
    return status;
}

/* The image is only hashed now, and sealed once the program goes on. */
static flashstore_status cut(checkpointer *self)
{
    TRY(open_files_prepare(self->image.folder));
    TRY(image_add_regions(&self->image, self->owner->lineage, self->owner->page_bytes));
    self->report->image_bytes = image_bytes(&self->image);
    TRY(describe(self));
    return flashstore_checkpoint_cut_streams(self->checkpoint, NULL, 0);
}

/* A snapshot that was cut is worth its commit even if the program is then lost. */
static flashstore_status pause_and_cut(checkpointer *self)
{
    kept_failure failure = {0};
    int lock = shared_memory_lock();
    double start = seconds_now();
    bool is_dumped = failure_keep(&failure, dump(self));
    if (!is_dumped)
        criu_abandon(&self->criu);
    shared_memory_unlock(&lock, is_dumped);
    task bringing_back;
    task_start(&bringing_back, pause_bring_back, self->owner);
    if (is_dumped)
        failure_keep(&failure, cut(self));
    end_step(self, STEP_CUT);
    failure_keep(&(kept_failure){0}, pause_end(self->owner, task_finish(&bringing_back)));
    end_step(self, STEP_DRIVER_RESTORE);
    self->report->pause_seconds = seconds_now() - start;
    return failure_raise(&failure);
}

static flashstore_status take(checkpointer *self)
{
    TRY(precopy(self));
    TRY(pause_and_cut(self));
    TRY(open_files_sync(self->image.folder));
    await_background(self, false);
    TRY(flashstore_checkpoint_commit(self->checkpoint, &self->report->generation));
    self->report->stored_bytes = flashstore_lineage_stats(self->owner->lineage)->storage_bytes;
    return FLASHSTORE_OK;
}

flashstore_status supervisor_checkpoint(supervisor *owner, process_report *report)
{
    double start = seconds_now();
    TRY(failure_raise(&owner->unsaveable));
    if (owner->is_suspended)
        return FAIL(FLASHSTORE_INVALID, "the program is suspended: wake it first");
    char criu[PATH_MAX];
    if (!*owner->criu) {
        TRY(criu_find(criu));
        memcpy(owner->criu, criu, sizeof criu);
    }
    checkpointer self = {.owner = owner, .report = report};
    kept_failure failure = {0};
    failure_keep(&failure, take(&self));
    report->seconds = seconds_now() - start;
    criu_abandon(&self.criu);
    flashstore_checkpoint_abort(self.checkpoint);
    page_copier_close(self.copier);
    image_close(&self.image, owner->lineage);
    json_decref(self.gpus);
    if (failure.status != FLASHSTORE_OK && !self.criu.was_killed &&
        program_has_ended(&owner->program))
        return FAIL(FLASHSTORE_CANCELLED, "the program has ended");
    return failure_raise(&failure);
}
