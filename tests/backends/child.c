#include "tests/backends/child.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t child_start(void (*body)(void *), void *argument)
{
    fflush(NULL);
    pid_t child = fork();
    require(child >= 0);
    if (child > 0)
        return child;
    /* Otherwise cmocka would go on to the next test, in the child. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    signal(SIGSEGV, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body(argument);
    _exit(0);
}

bool child_was_killed(pid_t child)
{
    int status;
    require(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        return true;
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
        skip();
    assert_int_equal(status, 0);
    return false;
}

void child_expect_success(pid_t child)
{
    assert_false(child_was_killed(child));
}

void in_a_child(void (*body)(void *), void *argument)
{
    child_expect_success(child_start(body, argument));
}

void give_up_root(void)
{
    const uid_t nobody = 65534;
    if (geteuid() == 0 && (setgid(nobody) != 0 || setuid(nobody) != 0))
        _exit(EXIT_SKIPPED);
}
