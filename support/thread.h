/* The library's own threads. */
#ifndef SUPPORT_THREAD_H
#define SUPPORT_THREAD_H

#include <pthread.h>

#include "support/error.h"

/* Starts a joinable thread that takes none of the application's signals. `name` shows in top and
 * has at most 15 bytes. */
MUST_CHECK flashstore_status thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                                          void *argument);

/* Runs a function on such a thread, in this one's cancel scope, and waits for it to end. */
MUST_CHECK flashstore_status thread_run(const char *name, void *(*run)(void *), void *argument);

/* Joins a thread that works in this one's cancel scope, and meanwhile polls for a cancel. */
void thread_join(pthread_t thread);

/* The cores that this process may run on; at least 1. */
uint32_t usable_cores(void);

#endif
