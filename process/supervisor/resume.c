/* From a snapshot to a running program. The GPUs' memory is filled while CRIU rebuilds the
 * processes and the libraries are checked. Only once every byte has been authenticated does
 * anything outside the program change, and does CRIU let it run. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "process/image/image.h"
#include "process/image/open_files.h"
#include "process/image/shared_memory.h"
#include "process/supervisor/internal.h"

typedef struct resumer {
    supervisor *owner;
    uint64_t generation;
    json_t *description;
    json_t *files, *gpus;
    pid_t root;
    const char *streams[STREAM_COUNT];
    image image;
    criu_run criu;
    int lock;
    shared_staging staging;
    task checking;          /* of the libraries */
    atomic_bool has_failed; /* on any thread */
    flashstore_restore_options restoring;
    double image_seconds, criu_seconds;
} resumer;

static flashstore_status read_description(resumer *self, const flashstore_snapshot *snapshot)
{
    const flashstore_region_info *blob =
        flashstore_snapshot_region_find(snapshot, DESCRIPTION_NAME);
    if (!blob || blob->kind != FLASHSTORE_REGION_BLOB)
        return FAIL(FLASHSTORE_INVALID, "it is not a snapshot that flashstore run made");
    char *text = malloc(blob->size + 1);
    if (!text)
        return FAIL_NO_MEMORY();
    flashstore_status status = flashstore_snapshot_read(snapshot, blob->name, 0, text, blob->size);
    if (status == FLASHSTORE_OK)
        self->description = json_loadb(text, blob->size, 0, NULL);
    free(text);
    TRY(status);
    int format;
    json_int_t command_hash;
    if (json_unpack(self->description, "{si si sI s[sss] so so}", "format", &format, "root",
                    &self->root, "command", &command_hash, "streams", &self->streams[0],
                    &self->streams[1], &self->streams[2], "image", &self->files, "gpu",
                    &self->gpus) != 0 ||
        format != SNAPSHOT_FORMAT || self->root <= 1)
        return FAIL(FLASHSTORE_UNSUPPORTED, "another release of flashstore made it");
    if (command_hash != self->owner->command_hash)
        self->owner->options->note("warning: the snapshot is of another command than this one; to "
                                   "start this one, leave out --resume");
    self->owner->command_hash = (uint32_t)command_hash;
    return FLASHSTORE_OK;
}

static bool allow_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    const resumer *self = context;
    return !self->has_failed && signals_allow_progress(NULL, done_bytes, total_bytes);
}

static flashstore_status fill_gpus(void *context)
{
    resumer *self = context;
    gpu_state *gpu = self->owner->gpu;
    flashstore_status status = gpu_expect(gpu, self->gpus);
    if (status == FLASHSTORE_OK)
        status = gpu_create_blocks(gpu);
    if (status == FLASHSTORE_OK)
        status = gpu_fill_blocks(gpu, NULL, self->generation, &self->restoring);
    if (status != FLASHSTORE_OK)
        self->has_failed = true;
    return status;
}

/* The other thread has the supervisor's own lineage. */
static flashstore_status restore_image(resumer *self)
{
    supervisor *owner = self->owner;
    flashstore_lineage *lineage;
    TRY(flashstore_lineage_open(owner->store, owner->options->lineage, &lineage));
    flashstore_status status = image_restore(&self->image, self->files, lineage, self->generation,
                                             owner->page_bytes, &self->restoring);
    flashstore_lineage_close(lineage);
    return status;
}

static flashstore_status check_libraries(void *context)
{
    resumer *self = context;
    flashstore_status status = libraries_check(&self->owner->libraries, &self->has_failed);
    if (status != FLASHSTORE_OK)
        self->has_failed = true;
    return status;
}

static flashstore_status rebuild_processes(resumer *self)
{
    supervisor *owner = self->owner;
    double start = seconds_now();
    TRY(restore_image(self));
    TRY(libraries_load(&owner->libraries, self->image.folder));
    task_start(&self->checking, check_libraries, self);
    TRY(open_files_check(self->image.folder));
    self->image_seconds = seconds_now() - start;
    if (self->has_failed)
        return FAIL(FLASHSTORE_CANCELLED, "cancelled");
    self->lock = shared_memory_lock();
    TRY(shared_memory_stage(&self->staging, self->image.folder));
    TRY(open_files_redirect(self->image.folder, &self->staging));
    TRY(criu_start_restore(&self->criu, owner->criu, &owner->program, self->streams,
                           self->image.folder));
    TRY(criu_advance(&self->criu, AFTER_RESTORE));
    self->criu_seconds = seconds_now() - start - self->image_seconds;
    return FLASHSTORE_OK;
}

/* Restoring makes a handle the lineage's writer, so that a job that was replaced cannot commit. */
static flashstore_status claim_lineage(const resumer *self)
{
    if (gpu_bytes(self->owner->gpu) > 0)
        return FLASHSTORE_OK;
    const flashstore_restore_options options = {.names = (const char *[]){DESCRIPTION_NAME},
                                                .name_count = 1};
    return flashstore_restore(self->owner->lineage, self->generation, &options);
}

static flashstore_status resume(resumer *self, const flashstore_snapshot *snapshot)
{
    supervisor *owner = self->owner;
    double start = seconds_now();
    TRY(image_create(&self->image));
    TRY(read_description(self, snapshot));
    TRY(streams_open(owner->program.streams, self->streams));
    TRY(program_start(&owner->program, self->root, NULL));

    task filling;
    task_start(&filling, fill_gpus, self);
    kept_failure failure = {0};
    bool is_rebuilt = failure_keep(&failure, rebuild_processes(self));
    /* A changed library may be why CRIU has failed, so that check is seen through. */
    flashstore_status checked = task_finish(&self->checking);
    if (!is_rebuilt)
        self->has_failed = true;
    /* What is wrong with the GPUs says most, unless it only followed from another failure. */
    flashstore_status filled = task_finish(&filling);
    if (filled != FLASHSTORE_CANCELLED)
        TRY(filled);
    if (checked != FLASHSTORE_CANCELLED)
        TRY(task_finish(&self->checking));
    TRY(failure_raise(&failure));
    TRY(task_finish(&filling));
    TRY(task_finish(&self->checking));
    TRY(claim_lineage(self));
    TRY(shared_memory_place(&self->staging));

    double authenticated = seconds_now();
    TRY(criu_advance(&self->criu, NULL));
    shared_memory_unlock(&self->lock, true);
    TRY(tree_list(&owner->tree, owner->program.init));
    TRY(gpu_adopt(owner->gpu, &owner->tree));
    TRY(pause_bring_back(owner));
    TRY(gpu_go(owner->gpu));
    double end = seconds_now();
    if (gpu_has_clients(owner->gpu))
        owner->options->note(
            "resumed %s@%" PRIu64 " in %.2f s: the image %.2f and CRIU %.2f beside "
            "GPU memory %.2f, then the driver %.2f",
            owner->options->lineage, self->generation, end - start, self->image_seconds,
            self->criu_seconds, filling.seconds, end - authenticated);
    else
        owner->options->note("resumed %s@%" PRIu64 " in %.2f s", owner->options->lineage,
                             self->generation, end - start);
    return FLASHSTORE_OK;
}

flashstore_status supervisor_resume(supervisor *owner, const flashstore_snapshot *snapshot)
{
    resumer self = {.owner = owner,
                    .lock = -1,
                    .generation = flashstore_snapshot_describe(snapshot)->generation,
                    .restoring = {.progress = allow_progress, .context = &self}};
    kept_failure failure = {0};
    failure_keep(&failure, resume(&self, snapshot));
    criu_abandon(&self.criu);
    shared_memory_discard(&self.staging);
    shared_memory_unlock(&self.lock, false);
    image_close(&self.image, NULL);
    json_decref(self.description);
    if (failure.status == FLASHSTORE_OK)
        return FLASHSTORE_OK;
    return FAIL(failure.status, "cannot resume %s@%" PRIu64 ": %s", owner->options->lineage,
                self.generation, failure.message);
}
