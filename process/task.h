/* A step that runs beside the caller's, and the clock that steps are timed by. */
#ifndef PROCESS_TASK_H
#define PROCESS_TASK_H

#include <pthread.h>

#include "process/failure.h"

typedef struct task {
    flashstore_status (*function)(void *context);
    void *context;
    pthread_t thread;
    bool has_thread;
    double seconds; /* that it took */
    kept_failure failure;
} task;

/* If there is no thread to be had, the function runs before this returns. */
void task_start(task *self, flashstore_status (*function)(void *), void *context);

/* Waits, and returns the function's outcome. It may be called again. */
MUST_CHECK flashstore_status task_finish(task *self);

double seconds_now(void);

#endif
