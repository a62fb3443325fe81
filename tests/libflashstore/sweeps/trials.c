#include "tests/libflashstore/sweeps/trials.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "support/array.h"

enum {
    MOST_TESTS = 64,
    TIMEOUT_SECONDS = 120
};

static char current[512];
static long trials;
static bool has_passed;

void trial_begin(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current, sizeof current, format, arguments);
    va_end(arguments);
    trials++;
    alarm(TIMEOUT_SECONDS);
}

bool is_thorough(void)
{
    return getenv("FLASHSTORE_TEST_THOROUGH") != NULL;
}

size_t trial_stride(size_t count, size_t most)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    most = divide_up(most, 12);
#endif
    return is_thorough() ? 1 : max_u64(1, divide_up(count, most));
}

static void report_hang(int signal_number)
{
    (void)signal_number;
    static const char words[] = "it hangs: ";
    if (write(STDERR_FILENO, words, sizeof words - 1) > 0)
        (void)!write(STDERR_FILENO, current, strlen(current));
    abort();
}

static void run_one(void **state)
{
    const struct CMUnitTest *test = *state;
    void *own_state = test->initial_state;
    has_passed = false;
    trials = 0;
    test->test_func(&own_state);
    require(trials > 0);
    has_passed = true;
}

/* A trial that failed has left its threads and its failure behind, so no other may follow. */
static int end_one(void **state)
{
    alarm(0);
    if (has_passed) {
        print_message("%ld trials\n", trials);
        return 0;
    }
    print_error("%s: failed in the trial: %s\n", ((const struct CMUnitTest *)*state)->name,
                current);
    _exit(1);
}

int run_trials(const struct CMUnitTest *tests, size_t count, char **arguments)
{
    /* Clearing buffers that are hardly used would take longer than all the rest. */
    mallopt(M_MMAP_THRESHOLD, 160 << 10);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    signal(SIGALRM, report_hang);
    if (arguments[1])
        cmocka_set_test_filter(arguments[1]);
    struct CMUnitTest wrapped[MOST_TESTS];
    require(count <= MOST_TESTS);
    for (size_t i = 0; i < count; i++)
        wrapped[i] = (struct CMUnitTest){tests[i].name, run_one, NULL, end_one, (void *)&tests[i]};
    return _cmocka_run_group_tests(arguments[0], wrapped, count, NULL, NULL);
}

int run_for_operations(CMUnitTestFunction test, bool (*is_wanted)(const operation *),
                       char **arguments)
{
    struct CMUnitTest tests[MOST_TESTS];
    size_t count = 0;
    for (size_t i = 0; i < operation_count; i++)
        if (!is_wanted || is_wanted(&operations[i]))
            tests[count++] = (struct CMUnitTest){operations[i].name, test,
                                                 .initial_state = (void *)&operations[i]};
    return run_trials(tests, count, arguments);
}
