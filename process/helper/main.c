#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process/helper/helper.h"

static int report_action(const char *action)
{
    /* The low ids stay free for CRIU's own processes at the next restore. */
    const char *root = getenv("CRTOOLS_INIT_PID");
    if (root && strcmp(action, "post-restore") == 0 && !set_next_pid(atoi(root)))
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
    fputs("This program is a part of `flashstore run`, and has no use of its own.\n", stderr);
    return 2;
}
