#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/helper/helper.h"
#include "process/helper/remote_call.h"

/* CRIU restores a daemon that has lost the leader of its session under a stand-in, which then ends.
 * The root must adopt orphans by then, and CRIU would see to that only later. */
static bool make_root_adopt(pid_t root)
{
#ifdef HAS_TRACER
    return ptrace(PTRACE_SEIZE, root, NULL, NULL) == 0 &&
           ptrace(PTRACE_INTERRUPT, root, NULL, NULL) == 0 && waitpid(root, NULL, __WALL) == root &&
           remote_call(root, SYS_prctl, PR_SET_CHILD_SUBREAPER, 1, 0) &&
           ptrace(PTRACE_DETACH, root, NULL, NULL) == 0;
#else
    return root > 0;
#endif
}

static int report_action(const char *action)
{
    /* The low ids stay free for CRIU's own processes at the next restore. */
    const char *root = getenv("CRTOOLS_INIT_PID");
    if (root && strcmp(action, "post-restore") == 0 && !set_next_pid(atoi(root)))
        return EXIT_FAILURE;
    if (root && strcmp(action, "post-setup-namespaces") == 0 && !make_root_adopt(atoi(root)))
        return EXIT_FAILURE;
    /* CRIU passes on none of its descriptors. */
    int criu = (int)syscall(SYS_pidfd_open, getppid(), 0);
    int link = (int)syscall(SYS_pidfd_getfd, criu, STDIN_FILENO, 0);
    char answer;
    return write(link, action, strlen(action)) > 0 && read(link, &answer, 1) == 1 ? EXIT_SUCCESS
                                                                                  : EXIT_FAILURE;
}

int main(int count, char **arguments)
{
    const char *action = getenv("CRTOOLS_SCRIPT_ACTION");
    if (count == 1 && action)
        return report_action(action);
    if (count >= 4 && strcmp(arguments[1], "init") == 0)
        return be_init(atoi(arguments[2]), atoi(arguments[3]), arguments + 4);
#ifdef HAS_TRACER
    if (count == 4 && strcmp(arguments[1], "trace") == 0)
        return be_tracer(atoi(arguments[2]), atoi(arguments[3]));
#endif
    fputs("This program is a part of `flashstore run`, and has no use of its own.\n", stderr);
    return 2;
}
