#include "process/supervisor/internal.h"

flashstore_status pause_survey(supervisor *self)
{
    TRY(tree_list(&self->tree, self->program.init));
    return gpu_find_clients(self->gpu, &self->tree);
}

flashstore_status pause_begin(supervisor *self, bool suspends, process_report *report)
{
    double start = seconds_now();
    TRY(gpu_stop(self->gpu, suspends));
    TRY(gpu_borrow(self->gpu));
    double stopped = seconds_now();
    TRY(gpu_detach(self->gpu));
    report->step_seconds[STEP_STOP] = stopped - start;
    report->step_seconds[STEP_UNMAP] = seconds_now() - stopped;
    report->gpu_bytes = gpu_bytes(self->gpu);
    return FLASHSTORE_OK;
}

flashstore_status pause_bring_back(void *context)
{
    supervisor *self = context;
    TRY(gpu_restore_contexts(self->gpu));
    return gpu_attach(self->gpu);
}

flashstore_status pause_end(supervisor *self, flashstore_status brought_back)
{
    flashstore_status status = brought_back == FLASHSTORE_OK ? gpu_go(self->gpu) : brought_back;
    if (status == FLASHSTORE_OK)
        return status;
    self->options->note("the program cannot go on, and is killed: %s", flashstore_error_message());
    program_kill(&self->program);
    return status;
}
