#include "process/helper/tracees.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "process/helper/remote_call.h"
#include "process/helper/undo.h"

typedef struct tracee {
    struct tracee *next;
    pid_t id;
    int status; /* from waitpid(), unless it is running */
    bool is_running;
    bool has_news;       /* CRIU is yet to be told of the status */
    bool is_interrupted; /* CRIU waits for that */
    bool was_changed;    /* so a trap that it stands at is CRIU's */
    int resumed_by;      /* the kind of request */
    undo_record *undo;
} tracee;

static tracee *tracees;

/* Requests come in runs for one thread, so that one moves to the front. */
static tracee *find(pid_t id)
{
    tracee **link = &tracees;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    tracee *found = *link;
    if (found) {
        *link = found->next;
        found->next = tracees;
        tracees = found;
    }
    return found;
}

static void forget(pid_t id)
{
    tracee *found = find(id);
    tracees = found->next;
    undo_free(found->undo);
    free(found);
}

bool tracees_have(pid_t thread)
{
    return find(thread);
}

static long seize(const ptrace_request *request)
{
    tracee *added = malloc(sizeof *added);
    long result = added ? request_forward(request) : -ENOMEM;
    if (result != 0) {
        free(added);
        return result;
    }
    *added = (tracee){.next = tracees, .id = request->thread, .is_running = true};
    tracees = added;
    return 0;
}

/* CRIU lets threads go before it has changed any, or after it has put all back. The program may run
 * from then on, so nothing can be undone any more. */
static long detach(const ptrace_request *request)
{
    long result = request_forward(request);
    if (result != 0)
        return result;
    bool is_first = find(request->thread)->undo;
    forget(request->thread);
    for (tracee *each = tracees; each && is_first; each = each->next) {
        undo_free(each->undo);
        each->undo = NULL;
    }
    return 0;
}

static bool prepare_change(tracee *self, const ptrace_request *request)
{
    long kind = request->kind;
    if (kind != PTRACE_POKEDATA && kind != PTRACE_SETSIGMASK && kind != PTRACE_SETREGSET)
        return true;
    if (!self->was_changed && !(self->undo = undo_begin(self->id)))
        return false;
    self->was_changed = true;
    return kind != PTRACE_POKEDATA || !self->undo || undo_keep_word(self->undo, request->address);
}

long tracees_forward(const ptrace_request *request)
{
    if (request->kind == PTRACE_SEIZE)
        return seize(request);
    if (request->kind == PTRACE_DETACH)
        return detach(request);
    tracee *self = find(request->thread);
    if (!prepare_change(self, request))
        return -EIO;
    ptrace_request made = *request;
    /* Were this process killed, a thread would go on in CRIU's code. */
    if (made.kind == PTRACE_SETOPTIONS)
        made.data |= PTRACE_O_EXITKILL;
    long result = request_forward(&made);
    if (result == 0 && made.kind == PTRACE_INTERRUPT)
        self->is_interrupted = true;
    if (result == 0 && (made.kind == PTRACE_CONT || made.kind == PTRACE_SYSCALL)) {
        self->is_running = true;
        self->resumed_by = (int)made.kind;
    }
    return result;
}

/* The signal that a thread with that status is about to get, or 0. */
static int signal_of(int status)
{
    return WIFSTOPPED(status) && status >> 16 == 0 ? WSTOPSIG(status) : 0;
}

static bool is_trap(int signal)
{
    return (signal & ~0x80) == SIGTRAP;
}

bool tracees_note(pid_t thread, int status)
{
    tracee *self = find(thread);
    if (!self)
        return true;
    int signal = signal_of(status);
    /* Job control must not stop the parasite. The kernel stops the thread when it is released. */
    if (self->undo && WIFSTOPPED(status) &&
        (signal == SIGSTOP || (!signal && !self->is_interrupted))) {
        if (self->is_interrupted)
            ptrace(PTRACE_INTERRUPT, thread, NULL, NULL);
        ptrace(self->resumed_by, thread, NULL, (long)signal);
        return true;
    }
    self->status = status;
    self->has_news = true;
    self->is_running = self->is_interrupted = false;
    return !self->undo || (WIFSTOPPED(status) && (!signal || is_trap(signal)));
}

pid_t tracees_report(pid_t thread, int *status)
{
    tracee *self = thread > 0 ? find(thread) : tracees;
    while (thread < 0 && self && !self->has_news)
        self = self->next;
    if (!self || !self->has_news)
        return 0;
    self->has_news = false;
    *status = self->status;
    thread = self->id;
    if (!WIFSTOPPED(*status))
        forget(thread);
    return thread;
}

bool tracees_are_changed(void)
{
    const tracee *each = tracees;
    while (each && !each->undo)
        each = each->next;
    return each;
}

static void stop(tracee *self)
{
    if (self->is_running && ptrace(PTRACE_INTERRUPT, self->id, NULL, NULL) == 0)
        self->is_interrupted = true;
    int status;
    for (pid_t changed; self->is_running && (changed = waitpid(-1, &status, __WALL)) > 0;)
        tracees_note(changed, status);
}

/* A parasite that loses its connection cleans up, and returns to the thread's own code. */
static bool has_returned(const tracee *self)
{
    uint64_t mask;
    return self->has_news && self->resumed_by == PTRACE_CONT &&
           ptrace(PTRACE_GETSIGMASK, self->id, sizeof mask, &mask) == 0 && mask != ONLY_TRAPS;
}

void tracees_put_back(void)
{
    /* Stopping one changes the order of the list. */
    for (tracee *each = tracees; each;) {
        bool must_stop = each->undo && each->is_running;
        if (must_stop)
            stop(each);
        each = must_stop && !each->is_running ? tracees : each->next;
    }
    for (tracee *each = tracees; each; each = each->next) {
        if (!each->undo || !WIFSTOPPED(each->status))
            continue;
        if (has_returned(each))
            each->was_changed = false;
        else if (!undo_apply(each->undo))
            kill(each->id, SIGKILL);
    }
}

/* The kernel releases those that never stopped, when this process ends. */
void tracees_release(void)
{
    for (const tracee *each = tracees; each; each = each->next)
        ptrace(PTRACE_DETACH, each->id, NULL,
               each->was_changed || each->is_running ? 0L : (long)signal_of(each->status));
}
