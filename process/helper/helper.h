/* The helper program, which the supervisor starts in these roles. It has no keys.
 *
 *     helper init LINK ROOT [PRELOAD COMMAND...]
 *
 * is the ancestor of all the program's processes. With a ROOT other than 0 it is process 1 of new
 * PID and mount namespaces. It starts the root, with that id, or else waits for CRIU to restore
 * one. The root starts COMMAND and adopts its orphans, so that CRIU finds them all in one tree.
 * PRELOAD is added to LD_PRELOAD.
 *
 * On the socket LINK it sends one int: 0 when it is ready, or an errno. It then reads ints, which
 * are signals for COMMAND or, if negative, for its process group. It ends with COMMAND's exit
 * status, or when LINK is closed, and leaves no process behind. Signals that are sent to init
 * itself stay pending, where the supervisor can see them.
 *
 *     helper trace ROOT BARRIER
 *
 * traces the program for CRIU's dump, in the program's namespaces. Its standard output is the
 * seccomp listener at which CRIU's calls arrive. If CRIU ends with threads still traced, it undoes
 * what CRIU did to them, and holds them until its standard input is closed. BARRIER is the
 * page copier's socket, at which it waits before each write to the program's memory.
 *
 *     helper
 *
 * is CRIU's action script. It writes the action's name to the socket that is CRIU's standard input,
 * and succeeds once it reads a byte there. */
#ifndef PROCESS_HELPER_HELPER_H
#define PROCESS_HELPER_HELPER_H

#include <stdbool.h>
#include <sys/types.h>

enum {
    TRACER_LOST_THREAD = 3 /* its exit status if it killed CRIU, since a traced thread had ended */
};

/* `command` starts with PRELOAD, or is empty. */
int be_init(int link, pid_t root, char **command);

int be_tracer(pid_t root, int barrier);

/* Makes `id` the next that this PID namespace gives out, if it is free. */
bool set_next_pid(pid_t id);

#endif
