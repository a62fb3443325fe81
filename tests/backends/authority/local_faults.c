/* The local authority under races, failures and kills. Its one record is a counter. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/authority/local/local_authority.h"
#include "backends/authority/local/record_lock.h"
#include "tests/backends/child.h"
#include "tests/backends/faults.h"
#include "tests/backends/scratch_files.h"

enum {
    PROCESSES = 4,
    THREADS = 3,
    INCREMENTS = 25,
    READ_STEPS = 1 /* it syncs the folder */
};

/* 0 while there is no record. */
static uint64_t read_counter(const char *directory, uint64_t *version)
{
    flashstore_authority authority;
    assert_ok(local_authority_open(directory, &authority));
    uint64_t record[FLASHSTORE_MAX_RECORD_BYTES / sizeof(uint64_t)];
    size_t size;
    record[0] = *version = 0;
    flashstore_status status = authority.read(authority.context, "counter", record, &size, version);
    if (status != FLASHSTORE_NOT_FOUND)
        assert_ok(status);
    authority.close(authority.context);
    return record[0];
}

static uint64_t counter(const char *directory)
{
    uint64_t version;
    return read_counter(directory, &version);
}

static flashstore_status increment(const char *directory)
{
    uint64_t version, next = read_counter(directory, &version) + 1;
    flashstore_authority authority;
    assert_ok(local_authority_open(directory, &authority));
    flashstore_status status =
        authority.swap(authority.context, "counter", version, &next, sizeof next);
    authority.close(authority.context);
    return status;
}

static void increment_once(void *directory)
{
    assert_ok(increment(directory));
}

static void *increment_often(void *directory)
{
    for (int done = 0; done < INCREMENTS;) {
        flashstore_status status = increment(directory);
        if (status != FLASHSTORE_CONFLICT)
            assert_ok(status);
        done += status == FLASHSTORE_OK;
    }
    return NULL;
}

static void increment_on_threads(void *directory)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, increment_often, directory) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void racing_processes_and_threads_lose_no_swap(void **state)
{
    char *directory = (char *)path_in(*state, "not/yet/made");
    pid_t children[PROCESSES];
    for (size_t i = 0; i < PROCESSES; i++)
        children[i] = child_start(increment_on_threads, directory);
    for (size_t i = 0; i < PROCESSES; i++)
        child_expect_success(children[i]);
    assert_int_equal(counter(directory), PROCESSES * THREADS * INCREMENTS);
}

static void a_record_is_durable_before_its_name_and_that_before_success(void **state)
{
    assert_ok(increment(path_in(*state, "new/state")));
    const char *lock_and_two_new_folders = "create sync-folder sync-folder ";
    assert_memory_equal(faults.trace, lock_and_two_new_folders, strlen(lock_and_two_new_folders));
    faults = (fault_plan){.stutter = true};
    assert_ok(increment(path_in(*state, "new/state")));
    assert_string_equal(faults.trace,
                        "sync-folder create create write sync close name sync-folder ");
    assert_int_equal(counter(path_in(*state, "new/state")), 2);
}

static void a_failure_is_certain_before_the_rename_and_unknown_after(void **state)
{
    const int steps = 7;
    assert_ok(increment(*state));
    for (int step = 1; step <= steps; step++) {
        faults = (fault_plan){.failing_step = READ_STEPS + step, .error = ENOSPC};
        assert_fails(increment(*state),
                     step < steps ? FLASHSTORE_NO_SPACE : FLASHSTORE_OUTCOME_UNKNOWN, *state);
        assert_int_equal(counter(*state), step < steps ? 1 : 2);
        assert_int_equal(count_files(*state), 2);
    }
}

static void a_killed_swap_leaves_a_whole_record_and_no_lock(void **state)
{
    const int steps = 7;
    assert_ok(increment(*state));
    for (int step = 1; step <= steps; step++) {
        uint64_t before = counter(*state);
        faults = (fault_plan){.failing_step = READ_STEPS + step, .signal = SIGKILL};
        assert_true(child_was_killed(child_start(increment_once, *state)));
        faults = (fault_plan){0};
        assert_int_equal(counter(*state), before + (step == steps));
        assert_ok(increment(*state));
        assert_int_equal(count_files(*state), 2);
    }
}

static void a_stopped_swap_lets_reads_by_and_is_named_to_swaps(void **state)
{
    assert_ok(increment(*state));
    faults = (fault_plan){.failing_step = READ_STEPS + 3, .signal = SIGSTOP};
    pid_t child = child_start(increment_once, *state);
    require(waitpid(child, NULL, WUNTRACED) == child);

    faults = (fault_plan){.no_sleep = true};
    assert_int_equal(counter(*state), 1);
    char words[32];
    snprintf(words, sizeof words, "process %d holds", child);
    assert_fails(increment(*state), FLASHSTORE_IO, words);
    kill(child, SIGCONT);
    child_expect_success(child);
    assert_int_equal(counter(*state), 2);
}

static int until_the_test_ends[2];

static void take_fork_and_die(void *path)
{
    int lock;
    assert_ok(record_lock_take(path, &lock));
    if (fork() != 0)
        raise(SIGKILL);
    char none;
    close(until_the_test_ends[1]);
    require(read(until_the_test_ends[0], &none, 1) == 0);
}

static void take_and_release(void *path)
{
    int lock;
    assert_ok(record_lock_take(path, &lock));
    record_lock_release(lock);
}

static void a_forked_child_does_not_keep_the_lock_alive(void **state)
{
    char *path = (char *)path_in(*state, "lock");
    require(pipe(until_the_test_ends) == 0);
    assert_true(child_was_killed(child_start(take_fork_and_die, path)));
    take_and_release(path);
    close(until_the_test_ends[0]);
    close(until_the_test_ends[1]);
}

static void a_child_forked_during_a_swap_can_lock_afterwards(void **state)
{
    char *path = (char *)path_in(*state, "lock");
    int lock;
    assert_ok(record_lock_take(path, &lock));
    pid_t child = child_start(take_and_release, path);
    record_lock_release(lock);
    child_expect_success(child);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(racing_processes_and_threads_lose_no_swap),
        scratch_test(a_record_is_durable_before_its_name_and_that_before_success),
        scratch_test(a_failure_is_certain_before_the_rename_and_unknown_after),
        scratch_test(a_killed_swap_leaves_a_whole_record_and_no_lock),
        scratch_test(a_stopped_swap_lets_reads_by_and_is_named_to_swaps),
        scratch_test(a_forked_child_does_not_keep_the_lock_alive),
        scratch_test(a_child_forked_during_a_swap_can_lock_afterwards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
