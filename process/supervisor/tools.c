#include "process/supervisor/tools.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "process/task.h"

flashstore_status tools_find(const char *name, char path[PATH_MAX])
{
    Dl_info library;
    char wanted[PATH_MAX];
    const char *slash =
        dladdr(flashstore_version(), &library) ? strrchr(library.dli_fname, '/') : NULL;
    if (!slash)
        return FAIL(FLASHSTORE_NOT_FOUND, "cannot tell where libflashstore is installed");
    snprintf(wanted, sizeof wanted, "%.*s/flashstore/%s", (int)(slash - library.dli_fname),
             library.dli_fname, name);
    if (!realpath(wanted, path))
        return FAIL(FLASHSTORE_NOT_FOUND, "the installation lacks %s: %m", wanted);
    return FLASHSTORE_OK;
}

static bool join_namespaces(pid_t member)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/ns/pid", member);
    int pids = open(path, O_RDONLY | O_CLOEXEC);
    snprintf(path, sizeof path, "/proc/%d/ns/mnt", member);
    int mounts = open(path, O_RDONLY | O_CLOEXEC);
    bool has_joined = pids >= 0 && mounts >= 0 && unshare(CLONE_FS) == 0 &&
                      setns(pids, CLONE_NEWPID) == 0 && setns(mounts, CLONE_NEWNS) == 0;
    int error = errno;
    close(pids);
    close(mounts);
    errno = error;
    return has_joined;
}

static int spawn(const child_plan *plan, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = 0;
    for (int stream = 0; stream < 3 && !error; stream++)
        error = posix_spawn_file_actions_adddup2(&actions, plan->streams[stream], stream);
    for (size_t i = 0; i < sizeof plan->passed / sizeof(int) && !error; i++)
        if (plan->passed[i] > 0)
            error = posix_spawn_file_actions_adddup2(&actions, plan->passed[i], plan->passed[i]);

    sigset_t blocked, ignored;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGHUP);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    /* The command line ignores these two. */
    sigemptyset(&ignored);
    sigaddset(&ignored, SIGPIPE);
    sigaddset(&ignored, SIGXFSZ);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setsigdefault(&attributes, &ignored);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);
    if (!error)
        error =
            posix_spawn(child, *plan->arguments, &actions, &attributes, plan->arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

typedef struct starter {
    const child_plan *plan;
    pid_t *child;
    pthread_t caller;
} starter;

/* A thread cannot always return to its namespaces, so this runs on one of its own. */
static flashstore_status start(void *context)
{
    const starter *self = context;
    pid_t namespaces = self->plan->namespaces;
    if (pthread_equal(pthread_self(), self->caller))
        return FAIL(FLASHSTORE_NO_MEMORY, "cannot start a thread");
    if (namespaces == NEW_NAMESPACES && unshare(CLONE_NEWPID | CLONE_NEWNS) != 0)
        return FAIL(FLASHSTORE_UNSUPPORTED,
                    "it takes root, or a privileged container, to make a PID namespace (%m)");
    if (namespaces > 0 && !join_namespaces(namespaces))
        return FAIL(FLASHSTORE_UNSUPPORTED, "cannot join the program's namespaces: %m");
    if ((self->plan->prepare && !self->plan->prepare(self->plan->context)) ||
        (errno = spawn(self->plan, self->child)) != 0)
        return FAIL(FLASHSTORE_IO, "cannot run %s: %m", *self->plan->arguments);
    return FLASHSTORE_OK;
}

flashstore_status tools_start(const child_plan *plan, pid_t *child)
{
    task starting;
    starter self = {plan, child, pthread_self()};
    task_start(&starting, start, &self);
    return task_finish(&starting);
}
