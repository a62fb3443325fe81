#include "process/supervisor/tracing.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/helper/helper.h"
#include "process/supervisor/tools.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP(value, if_equal, if_not) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, if_not)

/* From Linux 5.19, this keeps a signal from making CRIU repeat a call that was carried out. */
#define WAIT_KILLABLY (1UL << 5)

bool tracing_divert(void *calls)
{
    struct sock_filter steps[] = {LOAD(arch),
                                  SKIP(AUDIT_ARCH_X86_64, 0, 6),
                                  LOAD(nr),
                                  SKIP(SYS_ptrace, 3, 0),
                                  SKIP(SYS_wait4, 0, 3),
                                  LOAD(args[2]),
                                  SKIP(__WALL, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    const unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | WAIT_KILLABLY, &filter);
    if (listener < 0)
        listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
    *(int *)calls = (int)listener;
    return listener >= 0;
}

static flashstore_status start_tracer(tracing *self, const program *traced, int calls, int barrier)
{
    char helper[PATH_MAX], root[16], barrier_number[16];
    TRY(tools_find(HELPER_NAME, helper));
    snprintf(root, sizeof root, "%d", traced->root);
    snprintf(barrier_number, sizeof barrier_number, "%d", barrier);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(FLASHSTORE_IO, "cannot make a socket: %m");
    const child_plan plan = {.arguments = (char *[]){helper, "trace", root, barrier_number, NULL},
                             .namespaces = traced->init,
                             .streams = {ends[1], calls, STDERR_FILENO},
                             .passed = {barrier}};
    pid_t tracer;
    flashstore_status status = tools_start(&plan, &tracer);
    close(ends[1]);
    if (status == FLASHSTORE_OK)
        *self = (tracing){tracer, ends[0]};
    else
        close(ends[0]);
    return status;
}

flashstore_status tracing_start(tracing *self, const program *traced, int calls, int barrier)
{
    flashstore_status status = start_tracer(self, traced, calls, barrier);
    close(calls);
    return status;
}

bool tracing_end(tracing *self)
{
    if (!self->tracer)
        return true;
    close(self->link);
    int status = 0;
    while (waitpid(self->tracer, &status, 0) < 0 && errno == EINTR)
        continue;
    *self = (tracing){0};
    return !WIFEXITED(status) || WEXITSTATUS(status) != TRACER_LOST_THREAD;
}
