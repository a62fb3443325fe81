/* The supervisor's start, its loop and its end. */
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xxhash.h>

#include "process/supervisor/control.h"
#include "process/supervisor/internal.h"

enum {
    POLL_MS = 200
};

static uint32_t hash_command(char *const *command)
{
    uint32_t hash = 0;
    for (; *command; command++)
        hash = XXH32(*command, strlen(*command) + 1, hash);
    return hash;
}

/* The supervisor keeps a descriptor for each block. The program keeps the limit that it was given.
 */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* Without a PID namespace, a program can still be suspended. */
static flashstore_status start_afresh(supervisor *self, bool needs_checkpoints)
{
    char *const *command = self->options->command;
    TRY(streams_open(self->program.streams, NULL));
    flashstore_status status = program_start(&self->program, program_choose_root(), command);
    if (status == FLASHSTORE_UNSUPPORTED && !needs_checkpoints) {
        failure_keep(&self->unsaveable, status);
        status = program_start(&self->program, 0, command);
    }
    raise_descriptor_limit();
    return status;
}

static flashstore_status start(supervisor *self)
{
    const process_options *options = self->options;
    bool needs_checkpoints = options->resumes || options->every_seconds;
    if (needs_checkpoints)
        TRY(criu_find(self->criu));
    flashstore_status status =
        options->resumes
            ? flashstore_latest_generation(self->store, options->lineage, &(uint64_t){0})
            : FLASHSTORE_NOT_FOUND;
    if (status == FLASHSTORE_NOT_FOUND && options->resumes)
        options->note("%s has no snapshot, so the command starts afresh", options->lineage);
    if (status == FLASHSTORE_NOT_FOUND)
        return start_afresh(self, needs_checkpoints);
    TRY(status);
    flashstore_snapshot *snapshot;
    TRY(flashstore_snapshot_open(self->store, options->lineage, FLASHSTORE_LATEST, &snapshot));
    raise_descriptor_limit();
    status = supervisor_resume(self, snapshot);
    flashstore_snapshot_close(snapshot);
    return status;
}

static void checkpoint_unasked(supervisor *self)
{
    process_report report = {0};
    if (supervisor_checkpoint(self, &report) == FLASHSTORE_OK)
        self->options->note("saved %s@%" PRIu64 ", with a pause of %.2f s", self->options->lineage,
                            report.generation, report.pause_seconds);
    else if (!program_has_ended(&self->program))
        self->options->note("cannot checkpoint %s: %s", self->options->lineage,
                            flashstore_error_message());
}

/* A program that is to end, and cannot be woken, would wait for ever. */
static void wake_or_kill(supervisor *self)
{
    if (supervisor_wake(self, &(process_report){0}) != FLASHSTORE_OK && self->is_suspended)
        failure_keep(&(kept_failure){0}, pause_end(self, FLASHSTORE_GPU));
}

static void terminate(supervisor *self)
{
    wake_or_kill(self);
    if (!self->is_suspended && !self->is_ending)
        checkpoint_unasked(self);
    signals_pass_on(self);
    self->is_terminating = false;
    self->is_ending = true;
    program_signal(&self->program, SIGTERM, false);
}

static void answer(supervisor *self, const control *listener)
{
    static const struct {
        const char *verb;
        flashstore_status (*function)(supervisor *, process_report *);
    } requests[] = {[PROCESS_CHECKPOINT] = {"checkpoint", supervisor_checkpoint},
                    [PROCESS_SUSPEND] = {"suspend", supervisor_suspend},
                    [PROCESS_WAKE] = {"wake", supervisor_wake}};
    process_request request;
    int link = control_accept(listener, &request);
    if (link < 0)
        return;
    process_report report = {0};
    flashstore_status status = requests[request].function(self, &report);
    if (status != FLASHSTORE_OK)
        flashstore_fail(status, "cannot %s %s: %s", requests[request].verb, self->options->lineage,
                        flashstore_error_message());
    control_answer(link, status, &report);
    if (status == FLASHSTORE_OK && request == PROCESS_WAKE && !report.was_so_already)
        supervisor_forget_suspends(self, true);
}

static void supervise(supervisor *self, const control *listener)
{
    double every = (double)self->options->every_seconds, last = seconds_now();
    while (!program_has_ended(&self->program)) {
        struct pollfd events[] = {{listener->admitted[0], POLLIN, 0},
                                  {self->signals, POLLIN, 0},
                                  {self->program.link, POLLIN, 0},
                                  {gpu_recall_descriptor(self->gpu), POLLIN, 0}};
        poll(events, sizeof events / sizeof *events, self->is_terminating ? 0 : POLL_MS);
        gpu_return_freed(self->gpu);
        signals_pass_on(self);
        if (self->is_terminating) {
            terminate(self);
        } else if (self->is_interrupted) {
            self->is_interrupted = false;
            wake_or_kill(self);
        } else if (every > 0 && seconds_now() >= last + every && !self->is_suspended) {
            if (self->is_ending)
                self->options->note("no timed checkpoint, since the program was told to end");
            else
                checkpoint_unasked(self);
            last = seconds_now();
        } else if (events[0].revents) {
            answer(self, listener);
        }
    }
}

static flashstore_status prepare(supervisor *self, control *listener)
{
    const process_options *options = self->options;
    flashstore_store_info store = {0};
    TRY(flashstore_stat(self->store, &store));
    self->page_bytes = store.page_bytes;
    TRY(flashstore_lineage_open(self->store, options->lineage, &self->lineage));
    TRY(flashstore_lineage_retain(self->lineage, &options->retention));
    snprintf(self->suspended_name, sizeof self->suspended_name, "%s" SUSPENDED_SUFFIX,
             options->lineage);
    TRY(control_listen(listener, options->location, options->lineage));
    TRY(gpu_open(self->lineage, &self->gpu));
    return signals_catch(self);
}

flashstore_status process_run(flashstore *store, const process_options *options, int *exit_status)
{
    supervisor self = {.options = options,
                       .store = store,
                       .command_hash = hash_command(options->command),
                       .signals = -1};
    control listener = CONTROL_CLOSED;
    kept_failure failure = {0};
    if (failure_keep(&failure, prepare(&self, &listener)) && failure_keep(&failure, start(&self))) {
        streams_hand_over(self.program.streams);
        supervise(&self, &listener);
    }
    signals_release(&self);
    *exit_status = program_end(&self.program);
    failure_keep(&failure, streams_outcome());
    supervisor_forget_suspends(&self, false);
    flashstore_lineage_close(self.suspended);
    flashstore_lineage_close(self.lineage);
    gpu_close(self.gpu);
    libraries_free(&self.libraries);
    process_tree_free(&self.tree);
    close(self.signals);
    control_close(&listener);
    return failure_raise(&failure);
}
