/* What restore and export share: they take STORE LINEAGE[@GENERATION] DIR, write one generation's
 * files aside, and then give them their names. */
#ifndef CLI_COMMANDS_RESTORE_JOB_H
#define CLI_COMMANDS_RESTORE_JOB_H

#include "commands/command.h"
#include "output/progress.h"
#include "restore/destination.h"

typedef struct restore_job restore_job;

typedef struct restore_method {
    const char *doing, *done, *was_done; /* "Restoring", "Restored" and "restored" */
    /* Fills the job's plan, calls restore_job_open_destination(), and writes the files. It is
     * called again if the newest snapshot is forgotten meanwhile. */
    flashstore_status (*write)(restore_job *job);
} restore_method;

struct restore_job {
    const cli_invocation *invocation;
    flashstore *store;
    snapshot_name name; /* its generation is a number */
    file_tree plan;
    restore_destination *destination;
    progress_bar bar;
};

MUST_CHECK flashstore_status restore_job_open_destination(restore_job *job);

/* Does the whole command, from opening the store to the report. */
MUST_CHECK flashstore_status restore_job_run(cli_invocation *invocation,
                                             const restore_method *method);

#endif
