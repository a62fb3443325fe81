#include "support/thread.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "support/cancel.h"
#include "support/clock.h"

flashstore_status thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                               void *argument)
{
    /* A thread inherits its creator's mask, so signals are blocked from its first instruction.
     * Faults stay unblocked: a blocked fault kills the process without running the application's
     * crash handler. */
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error == EAGAIN)
        return FAIL(FLASHSTORE_NO_MEMORY, "cannot start a thread: raise ulimit -u, ulimit -v or "
                                          "the container's limit on processes");
    if (error)
        return fail_errno(error, "cannot start a thread");
    pthread_setname_np(*thread, name);
    return FLASHSTORE_OK;
}

typedef struct scoped_call {
    void *(*run)(void *);
    void *argument;
    cancel_scope *scope;
} scoped_call;

static void *run_in_scope(void *argument)
{
    const scoped_call *call = argument;
    cancel_bind((cancel_binding){.scope = call->scope});
    return call->run(call->argument);
}

flashstore_status thread_run(const char *name, void *(*run)(void *), void *argument)
{
    scoped_call call = {run, argument, cancel_current()};
    pthread_t thread;
    TRY(thread_start(&thread, name, run_in_scope, &call));
    thread_join(thread);
    return FLASHSTORE_OK;
}

void thread_join(pthread_t thread)
{
    for (;; cancel_poll()) {
        struct timespec deadline = timespec_of(clock_wall_ns() + CANCEL_POLL_MS * MILLISECOND_NS);
        if (pthread_timedjoin_np(thread, NULL, &deadline) != ETIMEDOUT)
            return;
    }
}

uint32_t usable_cores(void)
{
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    return cores > 0 ? (uint32_t)cores : 1;
}
