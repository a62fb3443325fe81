/* Traces the program in CRIU's stead.
 *
 * When a tracer dies, the kernel lets its threads go on as they are: in CRIU's code, with its
 * registers, or into a SIGTRAP that kills the process. So CRIU is not their tracer. A seccomp
 * filter sends its ptrace() and wait4() calls here, and this process outlives it. */
#include <errno.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/helper/helper.h"
#include "process/helper/tracees.h"

/* From Linux 6.6, this makes a call and its answer stay on one core. */
#define SET_LISTENER_FLAGS _IOW(SECCOMP_IOC_MAGIC, 4, uint64_t)
#define WAKE_ON_THIS_CORE 1

enum {
    LINK = STDIN_FILENO,
    LISTENER = STDOUT_FILENO,
    SEIZE_TIMEOUT_MS = 11000 /* CRIU's own alarm, which cannot end a call here, is at 10 s */
};

typedef struct tracer {
    pid_t root;
    int barrier;
    pid_t criu; /* once it has begun to seize the program */
    bool has_criu_ended;
    bool has_lost_thread;
    bool is_waiting;
    struct seccomp_notif wait; /* the wait4() that is not yet answered */
} tracer;

static void answer(const struct seccomp_notif *call, long result)
{
    struct seccomp_notif_resp reply = {
        .id = call->id, .val = result, .error = result < 0 ? (int)result : 0};
    ioctl(LISTENER, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

static void leave_to_kernel(const struct seccomp_notif *call)
{
    struct seccomp_notif_resp reply = {.id = call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(LISTENER, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

static void answer_wait(tracer *self)
{
    int status;
    pid_t thread = self->is_waiting ? tracees_report((pid_t)self->wait.data.args[0], &status) : 0;
    if (!thread)
        return;
    if (self->wait.data.args[1])
        caller_write(self->criu, self->wait.data.args[1], &status, sizeof status);
    answer(&self->wait, thread);
    self->is_waiting = false;
}

/* CRIU is traced too, so that it stands still as it ends, while its descriptors are open. Their
 * closing would set the parasite off. */
static bool follow_criu(tracer *self, pid_t criu)
{
    if (ptrace(PTRACE_SEIZE, criu, NULL, (long)PTRACE_O_TRACEEXIT) != 0)
        return false;
    self->criu = criu;
    return true;
}

/* After it has passed a process's pages on, CRIU puts code of its own in one of them for a moment.
 * A copy that was made just then would keep that code. */
static void await_copies(const tracer *self)
{
    if (send(self->barrier, "", 1, MSG_NOSIGNAL) == 1)
        recv(self->barrier, &(char){0}, 1, 0);
}

/* CRIU also traces and awaits children of its own. */
static void take_call(tracer *self)
{
    struct seccomp_notif call = {0};
    if (ioctl(LISTENER, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0)
        return;
    const __u64 *words = call.data.args;
    const ptrace_request request = {(pid_t)call.pid, (long)words[0], (pid_t)words[1], words[2],
                                    words[3]};
    bool is_ptrace = call.data.nr == SYS_ptrace, seizes = is_ptrace && request.kind == PTRACE_SEIZE;
    if (seizes && !self->criu && request.thread == self->root &&
        !follow_criu(self, request.caller)) {
        answer(&call, -errno);
        return;
    }
    pid_t thread = is_ptrace ? request.thread : (pid_t)words[0];
    if (request.caller != self->criu || !(seizes || thread == -1 || tracees_have(thread))) {
        leave_to_kernel(&call);
        return;
    }
    if (is_ptrace && request.kind == PTRACE_POKEDATA)
        await_copies(self);
    self->is_waiting = !is_ptrace;
    if (is_ptrace)
        answer(&call, tracees_forward(&request));
    else
        self->wait = call;
}

static void note_criu(tracer *self, int status)
{
    int event = status >> 16;
    if (!WIFSTOPPED(status) || event == PTRACE_EVENT_EXIT)
        self->has_criu_ended = true;
    else if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP)
        ptrace(PTRACE_LISTEN, self->criu, NULL, NULL);
    else
        ptrace(PTRACE_CONT, self->criu, NULL, event ? 0L : (long)WSTOPSIG(status));
}

static void take_changes(tracer *self, int signals)
{
    (void)!read(signals, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo));
    int status;
    for (pid_t changed; (changed = waitpid(-1, &status, __WALL | WNOHANG)) > 0;) {
        if (changed == self->criu) {
            note_criu(self, status);
        } else if (!tracees_note(changed, status) && !self->has_criu_ended) {
            self->has_lost_thread = true;
            kill(self->criu, SIGKILL);
        }
    }
}

static void serve(tracer *self, int signals)
{
    struct pollfd events[] = {{LISTENER, POLLIN, 0}, {signals, POLLIN, 0}, {LINK, POLLIN, 0}};
    while (!self->has_criu_ended && !events[2].revents) {
        if (poll(events, 3, self->is_waiting ? SEIZE_TIMEOUT_MS : -1) == 0 &&
            !tracees_are_changed()) {
            answer(&self->wait, -EINTR);
            self->is_waiting = false;
        }
        if (events[1].revents)
            take_changes(self, signals);
        if (events[0].revents & POLLIN)
            take_call(self);
        else if (events[0].revents)
            events[0].fd = -1;
        answer_wait(self);
    }
}

int be_tracer(pid_t root, int barrier)
{
    sigset_t blocked;
    sigfillset(&blocked);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    int signals = signalfd(-1, &blocked, SFD_NONBLOCK);
    if (signals < 0)
        return EXIT_FAILURE;
    ioctl(LISTENER, SET_LISTENER_FLAGS, WAKE_ON_THIS_CORE);
    tracer self = {.root = root, .barrier = barrier};
    serve(&self, signals);
    tracees_put_back();
    ptrace(PTRACE_DETACH, self.criu, NULL, NULL);
    (void)!read(LINK, &(char){0}, 1);
    tracees_release();
    return self.has_lost_thread ? TRACER_LOST_THREAD : EXIT_SUCCESS;
}
