/* Tells the caller of a long call how far it has come, and hears whether to go on. */
#ifndef LIBFLASHSTORE_PIPELINE_PROGRESS_H
#define LIBFLASHSTORE_PIPELINE_PROGRESS_H

#include "support/cancel.h"

typedef struct progress {
    cancel_scope scope;
    cancel_binding outer;
    flashstore_progress_fn *callback; /* or NULL */
    void *context;
    uint64_t total_bytes;
    uint64_t done_bytes;
    uint64_t reported_bytes;
} progress;

/* Between these two, the caller is also asked from wherever this thread waits, and a refusal ends
 * the requests that are in flight. It must stay in place until they have ended. */
void progress_enter(progress *self);
void progress_leave(progress *self);

/* In place of the first, for a pause: its requests can be cancelled later, but nobody is asked. */
void progress_enter_silently(progress *self);

/* Reports a figure that never falls and stays below the total. FLASHSTORE_CANCELLED if the caller
 * says so. */
MUST_CHECK flashstore_status progress_report(progress *self);

/* The same, with the total. */
MUST_CHECK flashstore_status progress_finish(progress *self);

/* A monotonic clock. */
double seconds_now(void);

#endif
