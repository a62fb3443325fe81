#include <pthread.h>
#include <stdatomic.h>

#include "support/workers.h"
#include "tests/harness/harness.h"

enum {
    LIMIT = 4,
    STEPS = 1000,
    JOBS = 5
};

typedef struct tally {
    size_t failing_step;
    atomic_int runs[STEPS];
} tally;

static flashstore_status count_step(void *context, size_t step, uint32_t worker)
{
    static atomic_bool taken[LIMIT];
    tally *counts = context;
    if (worker >= LIMIT || atomic_exchange(&taken[worker], true))
        return FAIL(FLASHSTORE_INVALID, "worker %u is not this step's alone", worker);
    counts->runs[step]++;
    sched_yield();
    taken[worker] = false;
    return step == counts->failing_step ? FAIL(FLASHSTORE_DAMAGED, "step %zu", step)
                                        : FLASHSTORE_OK;
}

static void every_step_of_every_job_runs_once(void **state)
{
    (void)state;
    static tally counts[JOBS];
    static worker_job jobs[JOBS];
    workers *pool;
    assert_ok(workers_create(LIMIT, &pool));
    for (size_t i = 0; i < JOBS; i++) {
        counts[i].failing_step = STEPS;
        jobs[i] = (worker_job){.run = count_step, .context = &counts[i], .steps = i * STEPS / JOBS};
        workers_start(pool, &jobs[i]);
    }
    for (size_t i = 0; i < JOBS; i++) {
        assert_ok(workers_wait(pool, &jobs[i]));
        assert_true(workers_finished(pool, &jobs[i]));
        for (size_t step = 0; step < STEPS; step++)
            assert_int_equal(counts[i].runs[step], step < jobs[i].steps);
    }
    workers_destroy(pool);
}

static void a_failure_cancels_the_rest_of_its_own_job(void **state)
{
    (void)state;
    static tally failing = {.failing_step = 10}, next = {.failing_step = STEPS};
    workers *pool;
    assert_ok(workers_create(1, &pool));
    worker_job first = {.run = count_step, .context = &failing, .steps = STEPS};
    workers_start(pool, &first);
    assert_ok(workers_run(pool, 20, count_step, &next));
    assert_fails(workers_wait(pool, &first), FLASHSTORE_DAMAGED, "step 10");
    assert_int_equal(failing.runs[11], 0);
    assert_int_equal(next.runs[19], 1);
    workers_destroy(pool);
}

static flashstore_status meet(void *barrier, size_t step, uint32_t worker)
{
    (void)step, (void)worker;
    pthread_barrier_wait(barrier);
    return FLASHSTORE_OK;
}

static void steps_run_at_once_while_the_caller_goes_on(void **state)
{
    (void)state;
    pthread_barrier_t everyone;
    pthread_barrier_init(&everyone, NULL, LIMIT + 1);
    workers *pool;
    assert_ok(workers_create(LIMIT, &pool));
    worker_job work = {.run = meet, .context = &everyone, .steps = LIMIT};
    workers_start(pool, &work);
    assert_false(workers_finished(pool, &work));
    pthread_barrier_wait(&everyone);
    assert_ok(workers_wait(pool, &work));
    workers_destroy(pool);
    pthread_barrier_destroy(&everyone);
}

static flashstore_status note_thread(void *threads, size_t step, uint32_t worker)
{
    ((pthread_t *)threads)[step] = pthread_self();
    return step == 1 ? FAIL(FLASHSTORE_DAMAGED, "worker %u", worker) : FLASHSTORE_OK;
}

static void the_caller_runs_a_lone_step_and_a_job_without_a_pool(void **state)
{
    (void)state;
    pthread_t threads[3] = {0};
    workers *pool;
    assert_ok(workers_create(LIMIT, &pool));
    assert_ok(workers_run(pool, 1, note_thread, threads));
    assert_true(pthread_equal(threads[0], pthread_self()));
    assert_fails(workers_run(NULL, 3, note_thread, threads), FLASHSTORE_DAMAGED, "worker 0");
    assert_true(pthread_equal(threads[1], pthread_self()));
    assert_false(pthread_equal(threads[2], pthread_self()));
    workers_destroy(pool);
}

static void count_share(void *context, work_share share)
{
    tally *counts = context;
    for (uint64_t i = share_start(share, STEPS - 1); i < share_end(share, STEPS - 1); i++)
        counts->runs[i] += (int)share.count;
}

static void shares_take_each_item_once(void **state)
{
    (void)state;
    static tally few, many;
    workers *pool;
    assert_ok(workers_create(LIMIT, &pool));
    assert_ok(workers_divide(pool, STEPS, count_share, &few));
    assert_ok(workers_divide(pool, UINT32_MAX, count_share, &many));
    for (size_t i = 0; i < STEPS; i++) {
        assert_int_equal(few.runs[i], i < STEPS - 1);
        assert_int_equal(many.runs[i], i < STEPS - 1 ? LIMIT : 0);
    }
    workers_destroy(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_step_of_every_job_runs_once),
        cmocka_unit_test(a_failure_cancels_the_rest_of_its_own_job),
        cmocka_unit_test(steps_run_at_once_while_the_caller_goes_on),
        cmocka_unit_test(the_caller_runs_a_lone_step_and_a_job_without_a_pool),
        cmocka_unit_test(shares_take_each_item_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
