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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_step_of_every_job_runs_once),
        cmocka_unit_test(a_failure_cancels_the_rest_of_its_own_job),
        cmocka_unit_test(steps_run_at_once_while_the_caller_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
