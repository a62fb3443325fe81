#include "support/workers.h"

#include <stdlib.h>

#include "support/array.h"
#include "support/cancel.h"
#include "support/thread.h"

enum {
    ITEMS_WORTH_A_THREAD = 4096
};

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t job_queued;
    pthread_cond_t job_finished;
    worker_job *queue; /* the jobs that have steps not yet begun */
    bool stopping;
    uint32_t limit;
    uint32_t thread_count;
    uint32_t numbered; /* threads that have taken their number */
    uint32_t busy;
    pthread_t threads[];
};

static bool finished(const worker_job *work)
{
    return work->started == work->steps && work->running == 0;
}

static void run_next_step(workers *pool, uint32_t worker)
{
    worker_job *work = pool->queue;
    size_t step = work->started++;
    if (work->started == work->steps)
        pool->queue = work->next;
    work->running++;
    pool->busy++;

    pthread_mutex_unlock(&pool->lock);
    cancel_bind((cancel_binding){.scope = work->scope});
    flashstore_status status = work->run(work->context, step, worker);
    pthread_mutex_lock(&pool->lock);

    pool->busy--;
    work->running--;
    error_keep(&work->error, status);
    if (status != FLASHSTORE_OK && pool->queue == work) {
        work->started = work->steps;
        pool->queue = work->next;
    }
    if (finished(work))
        pthread_cond_broadcast(&pool->job_finished);
}

static void *serve(void *argument)
{
    workers *pool = argument;
    pthread_mutex_lock(&pool->lock);
    uint32_t worker = pool->numbered++;
    while (!pool->stopping) {
        if (pool->queue)
            run_next_step(pool, worker);
        else
            pthread_cond_wait(&pool->job_queued, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

flashstore_status workers_create(uint32_t limit, workers **pool)
{
    *pool = calloc(1, sizeof **pool + limit * sizeof(pthread_t));
    if (!*pool)
        return FAIL_NO_MEMORY();
    pthread_mutex_init(&(*pool)->lock, NULL);
    pthread_cond_init(&(*pool)->job_queued, NULL);
    pthread_cond_init(&(*pool)->job_finished, NULL);
    (*pool)->limit = limit;
    return FLASHSTORE_OK;
}

void workers_destroy(workers *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->job_queued);
    pthread_mutex_unlock(&pool->lock);
    for (uint32_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->job_finished);
    pthread_cond_destroy(&pool->job_queued);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

uint32_t workers_limit(const workers *pool)
{
    return pool->limit;
}

/* Fewer threads than wanted are only slower, so this fails only if there is none at all. */
static flashstore_status add_threads(workers *pool, size_t steps)
{
    for (const worker_job *queued = pool->queue; queued && steps < pool->limit;
         queued = queued->next)
        steps += queued->steps - queued->started;
    while (pool->thread_count < pool->limit && pool->thread_count - pool->busy < steps) {
        flashstore_status status =
            thread_start(&pool->threads[pool->thread_count], "flashstore-work", serve, pool);
        if (status != FLASHSTORE_OK)
            return pool->thread_count ? FLASHSTORE_OK : status;
        pool->thread_count++;
    }
    return FLASHSTORE_OK;
}

void workers_start(workers *pool, worker_job *work)
{
    work->next = NULL;
    work->started = work->running = 0;
    work->error.status = FLASHSTORE_OK;
    if (work->steps == 0)
        return;

    pthread_mutex_lock(&pool->lock);
    error_keep(&work->error, add_threads(pool, work->steps));
    if (work->error.status == FLASHSTORE_OK) {
        worker_job **end = &pool->queue;
        while (*end)
            end = &(*end)->next;
        *end = work;
        pthread_cond_broadcast(&pool->job_queued);
    } else {
        work->started = work->steps;
    }
    pthread_mutex_unlock(&pool->lock);
}

bool workers_finished(workers *pool, const worker_job *work)
{
    pthread_mutex_lock(&pool->lock);
    bool result = finished(work);
    pthread_mutex_unlock(&pool->lock);
    return result;
}

flashstore_status workers_wait(workers *pool, worker_job *work)
{
    pthread_mutex_lock(&pool->lock);
    while (!finished(work))
        cancel_wait(&pool->job_finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    return error_raise(&work->error);
}

flashstore_status workers_run(workers *pool, size_t steps, job_step_fn *run, void *context)
{
    if (!pool || steps == 1) {
        for (size_t step = 0; step < steps; step++)
            TRY(run(context, step, 0));
        return FLASHSTORE_OK;
    }
    worker_job work = {.run = run, .context = context, .steps = steps, .scope = cancel_current()};
    workers_start(pool, &work);
    return workers_wait(pool, &work);
}

typedef struct divided_work {
    share_fn *run;
    void *context;
    size_t share_count;
} divided_work;

static flashstore_status run_share(void *context, size_t step, uint32_t worker)
{
    (void)worker;
    const divided_work *work = context;
    work->run(work->context, (work_share){step, work->share_count});
    return FLASHSTORE_OK;
}

flashstore_status workers_divide(workers *pool, uint64_t items, share_fn *run, void *context)
{
    divided_work work = {run, context, min_u64(pool->limit, items / ITEMS_WORTH_A_THREAD + 1)};
    return workers_run(pool, work.share_count, run_share, &work);
}
