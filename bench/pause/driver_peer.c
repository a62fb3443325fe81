/* The driver's own checkpoint, which moves all of a process's GPU memory to the host. One run. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "parts.h"
#include "pause/pause.h"
#include "units.h"

#define ROW "driver-checkpoint"

/* Declared here because cuda.h has these only from CUDA 12.8 on. Both steps take 64 bytes of
 * arguments, in which zeros are the defaults. */
typedef int step_fn(int process, uint64_t arguments[8]);
typedef int error_name_fn(int result, const char **name);

static const char *const step_names[] = {"cuCheckpointProcessLock",
                                         "cuCheckpointProcessCheckpoint"};

void hold_state_for_driver(bench *self)
{
    if (!self->platform->is_gpu) {
        bench_skip(self, ROW, "it needs a GPU");
        return;
    }
    scratch_start_afresh(&self->scratch);
    scratch_free_space(&self->scratch);
    self->platform->fill(self->platform->allocate(self->options.size_bytes), 1);
    /* The signal ends this process, and the caller dies with its parent. */
    alarm(DRIVER_LIMIT_SECONDS);
    /* A locked process hangs in its next CUDA call, and exit handlers make some. */
    _exit(parts_call(self, DRIVER_CALLER_PART) ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* Returns false, with the reason, if the driver lacks the step or refuses it. */
static bool take_step(void *driver, const char *name, char *reason, size_t reason_size)
{
    step_fn *step = (step_fn *)dlsym(driver, name);
    if (!step) {
        snprintf(reason, reason_size, "the driver has no %s; it came with version 570", name);
        return false;
    }
    int result = step(getppid(), (uint64_t[8]){0});
    if (result == 0)
        return true;
    error_name_fn *error_name = (error_name_fn *)dlsym(driver, "cuGetErrorName");
    const char *cause;
    if (!error_name || error_name(result, &cause) != 0)
        cause = "an unknown error";
    snprintf(reason, reason_size, "%s failed with %s (%d)", name, cause, result);
    return false;
}

void call_driver(bench *self)
{
    /* The platform has started the driver already. */
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver) {
        bench_skip(self, ROW, dlerror());
        return;
    }
    char reason[200];
    double start = now_seconds();
    for (size_t i = 0; i < sizeof step_names / sizeof *step_names; i++) {
        if (!take_step(driver, step_names[i], reason, sizeof reason)) {
            bench_skip(self, ROW, reason);
            return;
        }
    }
    const series pause = {ROW, "ms", 1, {(now_seconds() - start) * 1e3}};
    bench_report(self, (row){.measured = &pause, .bytes = self->options.size_bytes});
}
