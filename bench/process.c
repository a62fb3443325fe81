#include "process.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fatal.h"
#include "units.h"

static volatile sig_atomic_t worker;

static void pass_on(int signal_number)
{
    kill(worker, signal_number);
}

static int wait_for(pid_t child)
{
    int status;
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            fatal("waitpid: %m");
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    fprintf(stderr, "flashstore-bench: stopped by a signal: %s%s\n", strsignal(WTERMSIG(status)),
            WTERMSIG(status) == SIGKILL ? " (out of memory? Files on tmpfs take RAM too)" : "");
    return EXIT_FAILURE;
}

int process_supervise(void (*work)(void *context), void *context)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t child = fork();
    if (child < 0)
        fatal("fork: %m");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        work(context);
        exit(EXIT_SUCCESS);
    }
    worker = child;
    const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = pass_on}, NULL);
    int status = wait_for(child);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        signal(signals[i], SIG_IGN);
    while (wait(NULL) > 0)
        continue;
    return status;
}

bool process_try(const char *benchmark, void *message, size_t size)
{
    int file = memfd_create("message", MFD_CLOEXEC);
    if (file < 0 || write(file, message, size) != (ssize_t)size)
        fatal("cannot write to a child process: %m");

    char *arguments[] = {"flashstore-bench", (char *)benchmark, "--child", NULL};
    posix_spawn_file_actions_t actions;
    pid_t child;
    if ((errno = posix_spawn_file_actions_init(&actions)) ||
        (errno = posix_spawn_file_actions_adddup2(&actions, file, STDIN_FILENO)) ||
        (errno = posix_spawn(&child, "/proc/self/exe", &actions, NULL, arguments, environ)))
        fatal("cannot start a child process: %m");
    posix_spawn_file_actions_destroy(&actions);

    bool succeeded = wait_for(child) == EXIT_SUCCESS;
    if (pread(file, message, size, 0) != (ssize_t)size)
        fatal("cannot read from a child process: %m");
    close(file);
    return succeeded;
}

void process_call(const char *benchmark, void *message, size_t size)
{
    if (!process_try(benchmark, message, size))
        fatal("a measurement failed in its own process");
}

void *process_message(size_t size)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct stat file;
    if (fstat(STDIN_FILENO, &file) != 0 || (size_t)file.st_size != size)
        fatal("--child is for the benchmark's own use");
    void *message = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, STDIN_FILENO, 0);
    if (message == MAP_FAILED)
        fatal("cannot read from the parent process: %m");
    return message;
}

const platform *process_platform(bool on_gpu)
{
    const platform *on = on_gpu ? platform_gpu() : platform_host();
    if (!on)
        fatal("a second process cannot use the GPU");
    return on;
}

/* 0 if the kernel has no such field. */
static uint64_t status_bytes(const char *field)
{
    FILE *status = fopen("/proc/self/status", "re");
    if (!status)
        fatal("/proc/self/status: %m");
    uint64_t bytes = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, field, strlen(field)) == 0)
            bytes = strtoull(line + strlen(field), NULL, 10) * KIB;
    fclose(status);
    return bytes;
}

uint64_t process_resident_bytes(void)
{
    return status_bytes("VmRSS:");
}

uint64_t process_peak_resident_bytes(void)
{
    /* getrusage() would include the peak of the process that started this one. */
    return max_u64(status_bytes("VmHWM:"), process_resident_bytes());
}
