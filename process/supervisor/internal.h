/* The state of one `flashstore run`, and what can be done with it. */
#ifndef PROCESS_SUPERVISOR_INTERNAL_H
#define PROCESS_SUPERVISOR_INTERNAL_H

#include "process/gpu/gpu.h"
#include "process/image/libraries.h"
#include "process/process.h"
#include "process/supervisor/criu.h"
#include "process/task.h"

/* A snapshot's one blob, in JSON. docs/run.md lists what it holds. */
#define DESCRIPTION_NAME "process"

enum {
    SNAPSHOT_FORMAT = 1
};

typedef struct supervisor {
    const process_options *options;
    flashstore *store;
    uint32_t page_bytes;
    flashstore_lineage *lineage;
    program program;
    uint32_t command_hash;   /* of the command that the program began as */
    kept_failure unsaveable; /* why the program has no PID namespace */
    char criu[PATH_MAX];     /* empty until one is found */
    process_tree tree;
    library_cache libraries;
    gpu_state *gpu;
    int signals;
    bool is_terminating; /* a SIGTERM has come, and is not yet passed on */
    char suspended_name[FLASHSTORE_MAX_LINEAGE_NAME_BYTES + sizeof SUSPENDED_SUFFIX];
    flashstore_lineage *suspended; /* NULL until the first suspend */
    bool is_suspended;
    bool is_interrupted; /* a SIGINT or SIGQUIT was passed on, and is not yet acted on */
    bool is_ending;      /* it was told to end, so its state is none to go on from */
} supervisor;

/* signals.c */

/* From now on they wait to be read. */
MUST_CHECK flashstore_status signals_catch(supervisor *self);

/* Passes on those that have come, but for SIGTERM. */
void signals_pass_on(supervisor *self);

/* Fails if the program has got a signal to end past the supervisor, and so may be shutting down. */
MUST_CHECK flashstore_status signals_check_broadcast(const supervisor *self);

/* Once the program has ended, they end the supervisor as they would any program. */
void signals_release(supervisor *self);

/* A progress function, which cancels once a signal that ends programs is waiting. */
bool signals_allow_progress(void *context, uint64_t done_bytes, uint64_t total_bytes);

/* pause.c: what checkpoints, suspends and resumes share. */

/* Lists the program's processes, and finds the GPUs' clients among them. */
MUST_CHECK flashstore_status pause_survey(supervisor *self);

/* Stops the GPUs' clients, and takes their blocks out of the driver's sight. */
MUST_CHECK flashstore_status pause_begin(supervisor *self, bool suspends, process_report *report);

/* Brings the contexts back, and maps the blocks. It is a task's function, for a supervisor. */
MUST_CHECK flashstore_status pause_bring_back(void *context);

/* Lets the program go on. If `brought_back` is a failure it cannot, and is killed. */
MUST_CHECK flashstore_status pause_end(supervisor *self, flashstore_status brought_back);

/* The rest have a file each. */

MUST_CHECK flashstore_status supervisor_checkpoint(supervisor *self, process_report *report);

/* Brings back a snapshot, as the program. */
MUST_CHECK flashstore_status supervisor_resume(supervisor *self,
                                               const flashstore_snapshot *snapshot);

MUST_CHECK flashstore_status supervisor_suspend(supervisor *self, process_report *report);
MUST_CHECK flashstore_status supervisor_wake(supervisor *self, process_report *report);

/* Forgets what suspends have saved: all of it, or all but the newest. */
void supervisor_forget_suspends(supervisor *self, bool keeps_newest);

#endif
