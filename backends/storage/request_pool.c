#include "backends/storage/request_pool.h"

#include <stdlib.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <unistd.h>

#include "backends/storage/request.h"
#include "support/array.h"
#include "support/clock.h"
#include "support/thread.h"

enum {
    IDLE_MS = 1000,
    SHARE_OF_DESCRIPTORS = 4
};

typedef struct waiting_request {
    STAILQ_ENTRY(waiting_request) link;
    request_fn *run;
    flashstore_request *request;
} waiting_request;

typedef STAILQ_HEAD(request_queue, waiting_request) request_queue;

struct request_pool {
    void *context;
    void (*release)(void *kept);
    pid_t process;
    uint32_t cores;
    uint32_t limit;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    request_queue queue;
    size_t in_flight; /* waiting or running */
    bool stopping;
    /* It ends cancelled requests while every thread is busy with others. */
    pthread_t canceller;
    bool has_canceller;
    bool is_polling;
    pthread_cond_t canceller_wanted;
    uint32_t thread_count;
    pthread_t threads[];
};

/* Called with the lock held, as are the next two. */
static void release_kept(request_pool *pool, request_thread *thread)
{
    pthread_mutex_unlock(&pool->lock);
    pool->release(thread->kept);
    thread->kept = NULL;
    pthread_mutex_lock(&pool->lock);
}

static void idle(request_pool *pool, request_thread *thread)
{
    uint64_t deadline_ns = thread->kept ? deadline_after_ms(IDLE_MS) : NO_DEADLINE;
    if (!condition_wait_until(&pool->changed, &pool->lock, deadline_ns))
        release_kept(pool, thread);
}

static void run_oldest(request_pool *pool, request_thread *thread)
{
    waiting_request *oldest = STAILQ_FIRST(&pool->queue);
    STAILQ_REMOVE_HEAD(&pool->queue, link);
    thread->cores = (uint32_t)max_u64(pool->cores / pool->in_flight, 1);
    pthread_mutex_unlock(&pool->lock);

    flashstore_status status = cancel_flag_check(oldest->request->cancelled);
    if (status == FLASHSTORE_OK)
        status = oldest->run(pool->context, oldest->request, thread);
    request_finish(oldest->request, status);
    free(oldest);

    pthread_mutex_lock(&pool->lock);
    pool->in_flight--;
}

static void *serve(void *argument)
{
    request_pool *pool = argument;
    request_thread thread = {0};
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        if (STAILQ_EMPTY(&pool->queue))
            idle(pool, &thread);
        else
            run_oldest(pool, &thread);
    }
    if (thread.kept)
        release_kept(pool, &thread);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* Called with the lock held. */
static void end_cancelled(request_pool *pool)
{
    request_queue all = STAILQ_HEAD_INITIALIZER(all), ended = STAILQ_HEAD_INITIALIZER(ended);
    STAILQ_CONCAT(&all, &pool->queue);
    for (waiting_request *each; (each = STAILQ_FIRST(&all));) {
        STAILQ_REMOVE_HEAD(&all, link);
        bool is_cancelled = cancel_flag_is_set(each->request->cancelled);
        request_queue *place = is_cancelled ? &ended : &pool->queue;
        STAILQ_INSERT_TAIL(place, each, link);
        pool->in_flight -= is_cancelled;
    }
    pthread_mutex_unlock(&pool->lock);
    for (waiting_request *each; (each = STAILQ_FIRST(&ended));) {
        STAILQ_REMOVE_HEAD(&ended, link);
        request_finish(each->request, cancel_flag_check(each->request->cancelled));
        free(each);
    }
    pthread_mutex_lock(&pool->lock);
}

static void *poll_for_cancels(void *argument)
{
    request_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        pool->is_polling = !STAILQ_EMPTY(&pool->queue);
        uint64_t deadline_ns = pool->is_polling ? deadline_after_ms(CANCEL_POLL_MS) : NO_DEADLINE;
        if (!condition_wait_until(&pool->canceller_wanted, &pool->lock, deadline_ns))
            end_cancelled(pool);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

uint32_t affordable_count(uint32_t descriptors_each, uint32_t most)
{
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    uint64_t affordable = descriptors.rlim_cur / SHARE_OF_DESCRIPTORS / descriptors_each;
    return (uint32_t)max_u64(2, min_u64(affordable, most));
}

flashstore_status request_pool_create(uint32_t limit, void *context, void (*release)(void *kept),
                                      request_pool **pool)
{
    request_pool *created = calloc(1, sizeof *created + limit * sizeof(pthread_t));
    if (!created)
        return FAIL_NO_MEMORY();
    created->context = context;
    created->release = release;
    created->process = getpid();
    created->cores = usable_cores();
    created->limit = limit;
    STAILQ_INIT(&created->queue);
    pthread_mutex_init(&created->lock, NULL);
    pthread_cond_init(&created->changed, NULL);
    pthread_cond_init(&created->canceller_wanted, NULL);
    *pool = created;
    return FLASHSTORE_OK;
}

void request_pool_destroy(request_pool *pool)
{
    if (pool->process != getpid())
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_cond_signal(&pool->canceller_wanted);
    pthread_mutex_unlock(&pool->lock);
    for (uint32_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    if (pool->has_canceller)
        pthread_join(pool->canceller, NULL);
    pthread_cond_destroy(&pool->canceller_wanted);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

/* Fewer threads than wanted are only slower, so this fails only if there is none at all. */
static flashstore_status add_thread_if_all_are_busy(request_pool *pool)
{
    if (pool->in_flight < pool->thread_count || pool->thread_count == pool->limit)
        return FLASHSTORE_OK;
    flashstore_status status =
        thread_start(&pool->threads[pool->thread_count], "flashstore-io", serve, pool);
    if (status == FLASHSTORE_OK)
        pool->thread_count++;
    return pool->thread_count ? FLASHSTORE_OK : status;
}

/* If it cannot start, a cancelled request only ends later. */
static void wake_canceller(request_pool *pool)
{
    if (!pool->has_canceller)
        pool->has_canceller = thread_start(&pool->canceller, "flashstore-io", poll_for_cancels,
                                           pool) == FLASHSTORE_OK;
    else if (!pool->is_polling)
        pthread_cond_signal(&pool->canceller_wanted);
}

static flashstore_status enqueue(request_pool *pool, request_fn *run, flashstore_request *request)
{
    if (pool->process != getpid())
        return FAIL(FLASHSTORE_INVALID, "this storage was opened before a fork: open it again");
    waiting_request *waiting = malloc(sizeof *waiting);
    if (!waiting)
        return FAIL_NO_MEMORY();
    *waiting = (waiting_request){.run = run, .request = request};

    pthread_mutex_lock(&pool->lock);
    flashstore_status status = add_thread_if_all_are_busy(pool);
    if (status == FLASHSTORE_OK) {
        STAILQ_INSERT_TAIL(&pool->queue, waiting, link);
        pool->in_flight++;
        if (pool->in_flight > pool->thread_count && request->cancelled)
            wake_canceller(pool);
        /* Under the lock, because once the request has ended the pool may be destroyed. */
        pthread_cond_signal(&pool->changed);
    } else {
        free(waiting);
    }
    pthread_mutex_unlock(&pool->lock);
    return status;
}

void request_pool_submit(request_pool *pool, request_fn *run, flashstore_request *request)
{
    flashstore_status status = enqueue(pool, run, request);
    if (status != FLASHSTORE_OK)
        request_finish(request, status);
}
