/* Starting CRIU so that the helper traces the program in its stead. See helper/tracer.c. */
#ifndef PROCESS_SUPERVISOR_TRACING_H
#define PROCESS_SUPERVISOR_TRACING_H

#include "process/supervisor/program.h"

/* Zeroed, there is none. */
typedef struct tracing {
    pid_t tracer;
    int link;
} tracing;

/* A child_plan's `prepare`, which diverts the child's tracing calls. Its context is an int, in
 * which it leaves the descriptor at which they arrive. */
bool tracing_divert(void *calls);

/* Takes that descriptor, also on a failure. `barrier` is the page copier's. */
MUST_CHECK flashstore_status tracing_start(tracing *self, const program *traced, int calls,
                                           int barrier);

/* Once CRIU has ended, lets the program go on. False if the tracer killed CRIU, since one of the
 * program's processes had ended. */
bool tracing_end(tracing *self);

#endif
