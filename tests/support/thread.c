#include <sched.h>
#include <signal.h>

#include "support/thread.h"
#include "tests/harness/harness.h"

static void *get_mask(void *mask)
{
    pthread_sigmask(SIG_BLOCK, NULL, mask);
    return NULL;
}

static void a_thread_takes_faults_but_no_other_signal(void **state)
{
    (void)state;
    sigset_t its, ours;
    sigemptyset(&ours);
    pthread_sigmask(SIG_SETMASK, &ours, NULL);
    assert_ok(thread_run("test", get_mask, &its));
    assert_true(sigismember(&its, SIGINT) && sigismember(&its, SIGXFSZ));
    assert_false(sigismember(&its, SIGSEGV) || sigismember(&its, SIGBUS));
    get_mask(&ours);
    assert_false(sigismember(&ours, SIGINT));
}

static void usable_cores_follow_the_affinity(void **state)
{
    (void)state;
    cpu_set_t all, one;
    require(sched_getaffinity(0, sizeof all, &all) == 0);
    assert_int_equal(usable_cores(), CPU_COUNT(&all));
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    require(sched_setaffinity(0, sizeof one, &one) == 0);
    assert_int_equal(usable_cores(), 1);
    require(sched_setaffinity(0, sizeof all, &all) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_takes_faults_but_no_other_signal),
        cmocka_unit_test(usable_cores_follow_the_affinity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
