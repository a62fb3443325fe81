/* Threads that turn blocking code into an asynchronous storage: each takes the oldest request, runs
 * it from start to end, and reports the outcome. Thread-safe. */
#ifndef BACKENDS_STORAGE_REQUEST_POOL_H
#define BACKENDS_STORAGE_REQUEST_POOL_H

#include <flashstore/sys/storage.h>

#include "support/error.h"

typedef struct request_pool request_pool;

/* What a request knows of the thread that runs it. */
typedef struct request_thread {
    void *kept;     /* NULL at first; what a request leaves here, the thread's next one finds */
    uint32_t cores; /* its share of the cores among the requests in flight; at least 1 */
} request_thread;

typedef flashstore_status request_fn(void *context, flashstore_request *request,
                                     request_thread *thread);

/* How many things that each hold this many descriptors a storage may have, between 2 and `most`. It
 * takes at most a quarter of the process's. */
uint32_t affordable_count(uint32_t descriptors_each, uint32_t most);

/* Threads start as requests need them, up to `limit`. One that has idled for a second, or ends,
 * gives what it has kept to `release`, which may be NULL if nothing is ever kept. */
MUST_CHECK flashstore_status request_pool_create(uint32_t limit, void *context,
                                                 void (*release)(void *kept), request_pool **pool);

/* No request may be in flight. In a forked child it does nothing. */
void request_pool_destroy(request_pool *pool);

/* Ends the request with what `run` returns, or with the reason why it cannot be run. One that is
 * cancelled while it waits for a thread ends soon, and is not run. */
void request_pool_submit(request_pool *pool, request_fn *run, flashstore_request *request);

#endif
