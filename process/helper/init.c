#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/helper/helper.h"

/* As a shell has them. */
enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNALLED = 128
};

#define SIGNAL_TO_PASS_ON SIGRTMIN

bool set_next_pid(pid_t id)
{
    FILE *file = fopen("/proc/sys/kernel/ns_last_pid", "we");
    if (!file)
        return false;
    fprintf(file, "%d", id - 1);
    return fclose(file) == 0;
}

static void append(const char *variable, const char *value)
{
    const char *old = getenv(variable);
    char *joined;
    if (asprintf(&joined, "%s%s%s", old ? old : "", old && *old ? ":" : "", value) >= 0)
        setenv(variable, joined, 1);
}

/* LD_PRELOAD cannot name a path that has a space. */
static void set_preload(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash && strchr(path, ' ')) {
        *slash = '\0';
        append("LD_LIBRARY_PATH", path);
        path = slash + 1;
    }
    if (*path)
        append("LD_PRELOAD", path);
    /* AddressSanitizer would refuse to start behind any other library. */
    append("ASAN_OPTIONS", "verify_asan_link_order=0");
}

static _Noreturn void run_command(char *preload, char **command)
{
    setpgid(0, 0);
    set_preload(preload);
    /* CRIU cannot save an io_uring, and these two libraries can do without. */
    setenv("UV_USE_IO_URING", "0", 0);
    setenv("FLASHSTORE_IO_URING", "0", 0);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(command[0], command);

    int error = errno;
    fputs("flashstore: cannot run ", stderr);
    for (const char *next = command[0]; *next; next++)
        fprintf(stderr, *next >= ' ' && *next <= '~' ? "%c" : "\\x%02x", (unsigned char)*next);
    fprintf(stderr, ": %s\n", strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* Only COMMAND's processes keep the streams, so that their other ends see them close. */
static void leave_streams(void)
{
    int nothing = open("/dev/null", O_RDWR);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        dup2(nothing, stream);
    close(nothing);
}

/* Collects the children that have ended. Returns the exit status of `awaited`, or -1. */
static int reap(pid_t awaited)
{
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
        if (ended == awaited)
            return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
    return -1;
}

/* CRIU cannot save a file that was opened in another mount namespace. */
static void reopen_input(void)
{
    struct stat status;
    char path[PATH_MAX] = "";
    if (fstat(STDIN_FILENO, &status) != 0 || !S_ISREG(status.st_mode) ||
        readlink("/proc/self/fd/0", path, sizeof path - 1) < 0)
        return;
    int file = open(path, O_RDONLY);
    if (file >= 0 && lseek(file, lseek(STDIN_FILENO, 0, SEEK_CUR), SEEK_SET) >= 0)
        dup2(file, STDIN_FILENO);
}

static _Noreturn void be_root(char **command, const sigset_t *all)
{
    reopen_input();
    closefrom(STDERR_FILENO + 1);
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t child = fork();
    if (child == 0)
        run_command(command[0], command + 1);
    if (child < 0) {
        perror("flashstore: cannot start a process");
        _exit(EXIT_CANNOT_RUN);
    }
    leave_streams();
    int status;
    while ((status = reap(child)) < 0) {
        siginfo_t sent;
        if (sigwaitinfo(all, &sent) == SIGNAL_TO_PASS_ON && sent.si_code == SI_QUEUE)
            kill(sent.si_value.sival_int < 0 ? -child : child, abs(sent.si_value.sival_int));
    }
    _exit(status);
}

/* CRIU and the program must see this namespace's ids in /proc. With clocks of its own, the program
 * finds them going on from the snapshot after a resume, on any machine. */
static bool furnish_namespace(pid_t root, bool starts_root)
{
    if (getpid() != 1 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) != 0 ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) != 0)
        return false;
    if (!starts_root)
        return true;
    (void)unshare(CLONE_NEWTIME);
    return set_next_pid(root);
}

/* In a PID namespace the kernel does this. */
static void kill_descendants(void)
{
    for (bool has_killed = true; has_killed;) {
        has_killed = false;
        char line[4096] = "", *next = line;
        FILE *children = fopen("/proc/thread-self/children", "re");
        if (!children)
            return;
        if (!fgets(line, sizeof line, children))
            *line = '\0';
        fclose(children);
        for (pid_t child; (child = (pid_t)strtol(next, &next, 10)) > 0 && *next == ' ';)
            if (kill(child, SIGKILL) == 0)
                has_killed |= waitpid(child, NULL, 0) == child;
    }
}

static int watch(int link, pid_t root)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGCHLD);
    struct pollfd events[] = {{link, POLLIN, 0}, {signalfd(-1, &endings, SFD_CLOEXEC), POLLIN, 0}};
    int status, number;
    while ((status = reap(root)) < 0) {
        if (poll(events, 2, -1) < 0)
            continue;
        struct signalfd_siginfo unused;
        if (events[1].revents && read(events[1].fd, &unused, sizeof unused) < 0)
            return EXIT_FAILURE;
        if (!events[0].revents)
            continue;
        if (read(link, &number, sizeof number) != sizeof number)
            return EXIT_SIGNALLED + SIGKILL;
        sigqueue(root, SIGNAL_TO_PASS_ON, (union sigval){.sival_int = number});
    }
    return status;
}

int be_init(int link, pid_t root, char **command)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    bool has_namespace = root != 0;
    int error = has_namespace && !furnish_namespace(root, *command) ? errno : 0;
    if (!error && *command && (root = fork()) == 0)
        be_root(command, &all);
    if (root < 0)
        error = errno;
    leave_streams();
    int status = EXIT_FAILURE;
    if (write(link, &error, sizeof error) == sizeof error && !error)
        status = watch(link, root);
    if (!has_namespace)
        kill_descendants();
    return status;
}
