/* `with_gpu PROGRAM ARGUMENT...` runs the program, or is skipped with the reason if there is no
 * GPU. The programs themselves would fail, or fall back to the host and seem to pass. */
#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/harness.h"

/* In a child: under compute-sanitizer, CUDA hangs in a process that used it before an exec(). */
static int run(char **command)
{
    pid_t child;
    int status;
    errno = posix_spawn(&child, command[0], NULL, NULL, command, environ);
    if (errno || waitpid(child, &status, 0) < 0) {
        perror("cannot run the program");
        return EXIT_FAILURE;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int main(int argc, char **argv)
{
    flashstore_system_info system = {.struct_size = sizeof system};
    if (flashstore_describe_system(&system) != FLASHSTORE_OK) {
        fprintf(stderr, "%s\n", flashstore_error_message());
        return EXIT_FAILURE;
    }
    if (system.gpu_count == 0) {
        printf("no GPU: %s\n", system.gpu_problem);
        return EXIT_SKIPPED;
    }
    return argc > 1 ? run(argv + 1) : EXIT_FAILURE;
}
