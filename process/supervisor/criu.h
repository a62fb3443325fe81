/* Running CRIU inside the program's namespaces, one step at a time. */
#ifndef PROCESS_SUPERVISOR_CRIU_H
#define PROCESS_SUPERVISOR_CRIU_H

#include <limits.h>

#include "process/supervisor/tracing.h"

/* CRIU's names for the points at which it can be held. */
#define BEFORE_DUMP "pre-dump"       /* it has not touched the program */
#define AFTER_DUMP "post-dump"       /* the image is whole, and the program still frozen */
#define AFTER_RESTORE "post-restore" /* the program is back, and has not run */

/* Zeroed, it is not running. */
typedef struct criu_run {
    pid_t pid;
    int link;
    int log;
    off_t log_start; /* of what can explain a failure */
    bool is_held;
    bool was_killed;
    const program *dumped;
    tracing tracing;
} criu_run;

/* Looks in $FLASHSTORE_CRIU, where scripts/setup puts one, and on the PATH. Refuses an old one. */
MUST_CHECK flashstore_status criu_find(char path[PATH_MAX]);

/* Fails if CRIU finds this kernel or its own rights wanting. */
MUST_CHECK flashstore_status criu_check(const char *path);

/* The program goes on after the dump, also after one in which CRIU is killed. CRIU waits at the
 * page copier's `barrier` before it writes to the program. */
MUST_CHECK flashstore_status criu_start_dump(criu_run *self, const char *path,
                                             const program *dumped, int folder, int barrier);

/* The program's streams replace those named in `former`. */
MUST_CHECK flashstore_status criu_start_restore(criu_run *self, const char *path,
                                                const program *restored, const char *const *former,
                                                int folder);

/* Lets CRIU go on until that point, or with NULL to its end. After a failure it has ended. */
MUST_CHECK flashstore_status criu_advance(criu_run *self, const char *point);

/* Makes a CRIU that has not ended give up, and waits for it. */
void criu_abandon(criu_run *self);

#endif
