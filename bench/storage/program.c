#include "storage/program.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fatal.h"
#include "units.h"

long_text program_folder(void)
{
    char path[PATH_MAX];
    if (!realpath("/proc/self/exe", path))
        fatal("/proc/self/exe: %m");
    return text_of("%s", dirname(path));
}

pid_t program_start(const char *folder, const char *const *words, int input, int output)
{
    posix_spawn_file_actions_t actions;
    pid_t child;
    if ((errno = posix_spawn_file_actions_init(&actions)) ||
        (errno = posix_spawn_file_actions_addchdir_np(&actions, folder)) ||
        (errno = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO)) ||
        (errno = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO)) ||
        (errno = posix_spawnp(&child, words[0], &actions, NULL, (char *const *)words, environ)))
        fatal("cannot start %s: %m", words[0]);
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

int program_wait(pid_t child, double *cpu_seconds)
{
    int status;
    struct rusage used;
    if (TEMP_FAILURE_RETRY(wait4(child, &status, 0, &used)) < 0)
        fatal("wait4: %m");
    if (cpu_seconds)
        *cpu_seconds = (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
                       (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1e-6;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static int run_quietly(const char *folder, const char *const *words, program_cost *cost)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0)
        fatal("/dev/null: %m");
    double start = now_seconds();
    int status = program_wait(program_start(folder, words, nothing, nothing), &cost->cpu_seconds);
    cost->seconds = now_seconds() - start;
    close(nothing);
    return status;
}

bool program_is_installed(const char *name)
{
    const char *words[] = {"/bin/sh", "-c", "command -v \"$0\"", name, NULL};
    return run_quietly("/", words, &(program_cost){0}) == 0;
}

program_cost program_run(const char *folder, const char *const *words)
{
    program_cost cost;
    if (run_quietly(folder, words, &cost) != 0)
        fatal("%s %s failed", words[0], words[1]);
    return cost;
}
