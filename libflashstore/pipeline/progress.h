/* Tells the caller of a long call how far it has come, and hears whether to go on. */
#ifndef LIBFLASHSTORE_PIPELINE_PROGRESS_H
#define LIBFLASHSTORE_PIPELINE_PROGRESS_H

#include "support/error.h"

typedef struct progress {
    flashstore_progress_fn *callback; /* or NULL */
    void *context;
    uint64_t total_bytes;
    uint64_t done_bytes;
    uint64_t reported_bytes;
} progress;

/* Reports a figure that never falls and stays below the total. FLASHSTORE_CANCELLED if the caller
 * says so. */
MUST_CHECK flashstore_status progress_report(progress *self);

/* The same, with the total. */
MUST_CHECK flashstore_status progress_finish(progress *self);

/* A monotonic clock. */
double seconds_now(void);

#endif
