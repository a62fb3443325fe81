/* A pool of threads that runs the numbered steps of jobs, oldest job first. Thread-safe. */
#ifndef SUPPORT_WORKERS_H
#define SUPPORT_WORKERS_H

#include "support/error.h"

typedef struct workers workers;

/* `worker` is below workers_limit(), and differs between steps of a job that run at once. */
typedef flashstore_status job_step_fn(void *context, size_t step, uint32_t worker);

typedef struct worker_job {
    job_step_fn *run;
    void *context;
    size_t steps;
    struct cancel_scope *scope; /* optional: the steps run in this scope */
    /* The rest is the pool's. */
    struct worker_job *next;
    size_t started;
    size_t running;
    kept_error error;
} worker_job;

/* Threads start as work needs them, up to `limit`. */
MUST_CHECK flashstore_status workers_create(uint32_t limit, workers **pool);

/* No job may be under way. NULL is fine. */
void workers_destroy(workers *pool);

uint32_t workers_limit(const workers *pool);

/* Queues a job, which must stay in place until workers_wait() has returned for it. The first step
 * that fails cancels those that have not begun. */
void workers_start(workers *pool, worker_job *work);

bool workers_finished(workers *pool, const worker_job *work);

/* Returns the job's first failure, once none of its steps is running. */
MUST_CHECK flashstore_status workers_wait(workers *pool, worker_job *work);

/* Starts a job, in this thread's cancel scope, and waits for it. If there is only one step, or
 * `pool` is NULL, this thread runs the steps itself as worker 0. */
MUST_CHECK flashstore_status workers_run(workers *pool, size_t steps, job_step_fn *run,
                                         void *context);

/* One of `count` equal shares of some work. */
typedef struct work_share {
    size_t number;
    size_t count;
} work_share;

/* Of any `items` items, a share has those from share_start() until before share_end(). */
static inline uint64_t share_start(work_share share, uint64_t items)
{
    return items * share.number / share.count;
}

static inline uint64_t share_end(work_share share, uint64_t items)
{
    return items * (share.number + 1) / share.count;
}

typedef void share_fn(void *context, work_share share);

/* Divides work on `items` small items, such as lookups, among as many threads as it is worth. */
MUST_CHECK flashstore_status workers_divide(workers *pool, uint64_t items, share_fn *run,
                                            void *context);

#endif
