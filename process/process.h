/* Snapshots of a whole, unmodified program: what the command line calls. docs/run.md has the
 * design. Failures leave their message in flashstore_error_message(). */
#ifndef PROCESS_PROCESS_H
#define PROCESS_PROCESS_H

#include <flashstore/flashstore.h>

/* `suspend` saves to a lineage with this after its name, since what it saves cannot be resumed. */
#define SUSPENDED_SUFFIX " (suspended)"

typedef struct process_options {
    const char *location; /* of the store, as it was typed */
    const char *lineage;
    char *const *command;   /* ends with NULL */
    uint64_t every_seconds; /* or 0 */
    bool resumes;
    flashstore_retention retention;
    /* Is told of each checkpoint that nobody waits for, and of the resume. */
    void (*note)(const char *format, ...) __attribute__((format(printf, 1, 2)));
} process_options;

/* Runs or resumes the program, and returns when it has ended. `*exit_status` is as a shell has it.
 */
FLASHSTORE_CHECKED flashstore_status process_run(flashstore *store, const process_options *options,
                                                 int *exit_status);

typedef enum process_request {
    PROCESS_CHECKPOINT,
    PROCESS_SUSPEND,
    PROCESS_WAKE
} process_request;

/* The steps of a checkpoint's pause. */
typedef enum pause_step {
    STEP_STOP,
    STEP_UNMAP,
    STEP_DRIVER_CHECKPOINT,
    STEP_CRIU,
    STEP_CUT,
    STEP_DRIVER_RESTORE, /* what is left of it, and of mapping, after the cut */
    STEP_COUNT
} pause_step;

typedef struct process_report {
    bool was_so_already; /* suspended, or awake */
    uint64_t generation;
    uint64_t gpu_bytes;
    uint64_t image_bytes;
    uint64_t stored_bytes;
    double seconds;
    double pause_seconds;
    double step_seconds[STEP_COUNT];
} process_report;

/* Asks the process_run() of that lineage on this machine, and waits for the outcome. */
FLASHSTORE_CHECKED flashstore_status process_ask(const char *location, const char *lineage,
                                                 process_request request, process_report *report);

/* Each is empty if nothing is lacking. */
typedef struct process_problems {
    char checkpoints[1024];
    char gpus[512]; /* for checkpoints of a program that uses one, and for suspending it */
} process_problems;

/* Starts CRIU and the CUDA driver, if they are there. */
void process_examine_machine(process_problems *problems);

#endif
