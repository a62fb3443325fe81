#include "process/supervisor/program.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/random.h"
#include "process/supervisor/tools.h"

enum {
    FIRST_ROOT = 1000,
    ROOT_CHOICES = 20000,
    OWN_ARGUMENTS = 5
};

/* Programs put their ids into the names of files and sockets, which the namespace does not keep
 * apart. The ids below are left for CRIU. */
pid_t program_choose_root(void)
{
    uint64_t choice;
    if (random_draw(&choice) != FLASHSTORE_OK)
        choice = (uint64_t)getpid();
    return (pid_t)(FIRST_ROOT + choice % ROOT_CHOICES);
}

static flashstore_status start_init(program *self, int link, char *const *command)
{
    char helper[PATH_MAX], preload[PATH_MAX] = "", link_text[16], root_text[16];
    TRY(tools_find(HELPER_NAME, helper));
#ifdef HAS_PRELOAD
    TRY(tools_find(PRELOAD_NAME, preload));
    if (strchr(preload, ':'))
        return FAIL(FLASHSTORE_INVALID, "%s cannot be preloaded from a path with a colon", preload);
#endif
    snprintf(link_text, sizeof link_text, "%d", link);
    snprintf(root_text, sizeof root_text, "%d", self->root);
    size_t count = 0;
    while (command && command[count])
        count++;
    char **arguments = calloc(OWN_ARGUMENTS + count + 1, sizeof *arguments);
    if (!arguments)
        return FAIL_NO_MEMORY();
    char *own[OWN_ARGUMENTS] = {helper, "init", link_text, root_text, command ? preload : NULL};
    memcpy(arguments, own, sizeof own);
    if (command)
        memcpy(arguments + OWN_ARGUMENTS, command, count * sizeof *command);
    child_plan plan = {.arguments = arguments,
                       .namespaces = self->root ? NEW_NAMESPACES : OUR_NAMESPACES,
                       .passed = {link}};
    streams_for_child(self->streams, plan.streams);
    flashstore_status status = tools_start(&plan, &self->init);
    free(arguments);
    return status;
}

static int wait_for_init(program *self)
{
    int status = 0;
    close(self->link);
    while (self->init && waitpid(self->init, &status, 0) < 0 && errno == EINTR)
        continue;
    self->init = 0;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

flashstore_status program_start(program *self, pid_t root, char *const *command)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(FLASHSTORE_IO, "cannot make a socket: %m");
    self->link = ends[0];
    self->root = root;
    flashstore_status status = start_init(self, ends[1], command);
    close(ends[1]);
    int error = ECHILD;
    if (status == FLASHSTORE_OK && (read(self->link, &error, sizeof error) < 0 || error))
        status = flashstore_fail(root ? FLASHSTORE_UNSUPPORTED : FLASHSTORE_IO, "cannot %s: %s",
                                 root ? "set up a PID namespace with its own /proc" : "fork",
                                 strerror(error));
    if (status != FLASHSTORE_OK)
        wait_for_init(self);
    return status;
}

void program_signal(const program *self, int number, bool to_group)
{
    int message = to_group ? -number : number;
    send(self->link, &message, sizeof message, MSG_NOSIGNAL);
}

bool program_has_ended(const program *self)
{
    return poll(&(struct pollfd){self->link, POLLIN, 0}, 1, 0) > 0;
}

void program_kill(const program *self)
{
    shutdown(self->link, SHUT_WR);
}

int program_end(program *self)
{
    int status = self->init ? wait_for_init(self) : 0;
    streams_close(self->streams);
    return status;
}
