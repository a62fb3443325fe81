/* Freeing the program's GPU memory, and bringing it back. The blocks go to the store, and the
 * contexts into the program's own memory. */
#include "process/supervisor/internal.h"

static flashstore_status save_contexts(void *context)
{
    return gpu_save_contexts(context);
}

static flashstore_status restore_contexts(void *context)
{
    return gpu_restore_contexts(context);
}

static flashstore_status save(supervisor *self, process_report *report)
{
    TRY(pause_begin(self, true, report));
    gpu_reserve_descriptors(self->gpu);
    task saving;
    task_start(&saving, save_contexts, self->gpu);
    kept_failure failure = {0};
    failure_keep(&failure, gpu_save_blocks(self->gpu, self->suspended));
    failure_keep(&failure, task_finish(&saving));
    report->step_seconds[STEP_DRIVER_CHECKPOINT] = saving.seconds;
    return failure_raise(&failure);
}

flashstore_status supervisor_suspend(supervisor *self, process_report *report)
{
    double start = seconds_now();
    if ((report->was_so_already = self->is_suspended))
        return FLASHSTORE_OK;
    TRY(pause_survey(self));
    if (!gpu_has_clients(self->gpu))
        return FAIL(FLASHSTORE_INVALID, "the program uses no GPU, so there is nothing to free");
    TRY(gpu_plan_descriptors(self->gpu));
    if (!self->suspended)
        TRY(flashstore_lineage_open(self->store, self->suspended_name, &self->suspended));
    TRY(gpu_borrow(self->gpu));
    kept_failure failure = {0};
    if (!failure_keep(&failure, save(self, report))) {
        failure_keep(&failure, pause_end(self, pause_bring_back(self)));
        return failure_raise(&failure);
    }
    gpu_free_blocks(self->gpu);
    self->is_suspended = true;
    const flashstore_stats *stats = flashstore_lineage_stats(self->suspended);
    report->generation = stats->generation;
    report->stored_bytes = stats->storage_bytes;
    report->seconds = seconds_now() - start;
    return FLASHSTORE_OK;
}

/* After a failure to get, fill or map the memory the program stays suspended, and it can be tried
 * again. The gate is closed meanwhile, so no work reads the memory before it is authenticated. */
flashstore_status supervisor_wake(supervisor *self, process_report *report)
{
    double start = seconds_now();
    if ((report->was_so_already = !self->is_suspended))
        return FLASHSTORE_OK;
    gpu_return_freed(self->gpu);
    TRY(gpu_check_descriptors(self->gpu));
    report->generation = flashstore_lineage_stats(self->suspended)->generation;
    report->gpu_bytes = gpu_bytes(self->gpu);
    kept_failure failure = {0};
    if (!failure_keep(&failure, gpu_create_blocks(self->gpu))) {
        gpu_free_blocks(self->gpu);
        return failure_raise(&failure);
    }
    task restoring;
    task_start(&restoring, restore_contexts, self->gpu);
    failure_keep(&failure, gpu_fill_blocks(self->gpu, self->suspended, report->generation,
                                           &(flashstore_restore_options){0}));
    flashstore_status restored = task_finish(&restoring);
    if (restored == FLASHSTORE_OK && failure.status == FLASHSTORE_OK &&
        !failure_keep(&failure, gpu_attach(self->gpu)))
        restored = gpu_detach(self->gpu);
    if (restored == FLASHSTORE_OK && failure.status != FLASHSTORE_OK) {
        gpu_free_blocks(self->gpu);
        gpu_reserve_descriptors(self->gpu);
        return failure_raise(&failure);
    }
    self->is_suspended = false;
    TRY(pause_end(self, restored));
    report->seconds = seconds_now() - start;
    return FLASHSTORE_OK;
}

void supervisor_forget_suspends(supervisor *self, bool keeps_newest)
{
    if (!self->suspended || flashstore_lineage_stats(self->suspended)->generation == 0)
        return;
    const flashstore_retention newest = {.keep_last = 1};
    if ((keeps_newest ? flashstore_retain(self->store, self->suspended_name, &newest, NULL)
                      : flashstore_forget(self->store, self->suspended_name,
                                          FLASHSTORE_EVERY_GENERATION, NULL)) != FLASHSTORE_OK)
        self->options->note("cannot forget '%s': %s", self->suspended_name,
                            flashstore_error_message());
}
