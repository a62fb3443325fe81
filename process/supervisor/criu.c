#include "process/supervisor/criu.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/supervisor/descriptors.h"
#include "process/supervisor/tools.h"

#define WHERE_TO_GET                                                                               \
    "put one on the PATH or in FLASHSTORE_CRIU; the source's scripts/setup criu fetches one"

enum {
    /* Older ones cannot dump an internet socket on recent kernels. */
    MIN_MAJOR = 4,
    MIN_MINOR = 2,
    STEP_MINUTES = 15,
    MOST_ERRORS_SHOWN = 2
};

typedef struct command_line {
    char *words[48];
    size_t count;
    char helper[PATH_MAX];
    char folder[32];
} command_line;

static void add_words(command_line *line, const char *const *words)
{
    while (*words)
        line->words[line->count++] = (char *)*words++;
}

#define ADD(line, ...) add_words(line, (const char *[]){__VA_ARGS__, NULL})

static flashstore_status start(criu_run *self, child_plan *plan)
{
    int ends[2];
    *self = (criu_run){.log = memfd_create("criu.log", MFD_CLOEXEC)};
    if (self->log < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        flashstore_fail(FLASHSTORE_IO, "cannot start CRIU: %m");
        close(self->log);
        return FLASHSTORE_IO;
    }
    self->link = ends[0];
    plan->streams[STDIN_FILENO] = ends[1];
    plan->streams[STDOUT_FILENO] = plan->streams[STDERR_FILENO] = self->log;
    flashstore_status status = tools_start(plan, &self->pid);
    close(ends[1]);
    if (status != FLASHSTORE_OK) {
        close(self->link);
        close(self->log);
        self->pid = 0;
    }
    return status;
}

/* Waits for its end, and gives the start of what it wrote. Returns whether it succeeded. */
static bool collect(criu_run *self, char *output, size_t room)
{
    close(self->link);
    int status = 1;
    while (waitpid(self->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    ssize_t length = pread(self->log, output, room - 1, self->log_start);
    output[length > 0 ? length : 0] = '\0';
    close(self->log);
    if (WIFSIGNALED(status) && self->dumped)
        descriptors_end_repair(self->dumped->init);
    bool is_whole = tracing_end(&self->tracing);
    if (!is_whole)
        snprintf(output, room, "one of the program's processes ended during the dump");
    *self = (criu_run){.was_killed = WIFSIGNALED(status) && is_whole};
    return status == 0;
}

/* Its first errors name the cause, and the later ones only what followed from it. */
static flashstore_status fail_with_log(const criu_run *self, const char *log)
{
    if (self->was_killed)
        return FAIL(FLASHSTORE_IO, "CRIU was killed");
    char errors[1024] = "";
    const char *next = log;
    for (int shown = 0; shown < MOST_ERRORS_SHOWN && (next = strstr(next, "Error (")); shown++) {
        const char *text = strstr(next, "): ");
        next = text ? text + 3 : next + 1;
        size_t used = strlen(errors);
        snprintf(errors + used, sizeof errors - used, "%s%.*s", shown ? "; " : "",
                 (int)strcspn(next, "\n"), next);
    }
    return FAIL(FLASHSTORE_IO, "CRIU failed: %.1000s", *errors ? errors : log);
}

static flashstore_status finish(criu_run *self, bool is_early)
{
    char log[32768];
    return collect(self, log, sizeof log) && !is_early ? FLASHSTORE_OK : fail_with_log(self, log);
}

void criu_abandon(criu_run *self)
{
    if (self->pid)
        collect(self, &(char){0}, 1);
}

/* Returns the length of the next action's name, or 0 if CRIU has ended. */
static ssize_t await_action(const criu_run *self, char *action, size_t room)
{
    int process = (int)syscall(SYS_pidfd_open, self->pid, 0), ready;
    struct pollfd events[] = {{self->link, POLLIN, 0}, {process, POLLIN, 0}};
    while ((ready = poll(events, 2, STEP_MINUTES * 60 * 1000)) < 0 && errno == EINTR)
        continue;
    close(process);
    if (ready <= 0)
        kill(self->pid, SIGKILL);
    return events[0].revents && !events[1].revents ? recv(self->link, action, room, 0) : 0;
}

flashstore_status criu_advance(criu_run *self, const char *point)
{
    for (;;) {
        if (self->is_held)
            send(self->link, "", 1, MSG_NOSIGNAL);
        char action[64] = "";
        self->is_held = await_action(self, action, sizeof action - 1) > 0;
        if (!self->is_held)
            return finish(self, point != NULL);
        /* As it starts, CRIU reports errors that it then does without. */
        if (strcmp(action, BEFORE_DUMP) == 0 || strcmp(action, "pre-restore") == 0)
            self->log_start = lseek(self->log, 0, SEEK_CUR);
        if (point && strcmp(action, point) == 0)
            return FLASHSTORE_OK;
    }
}

static flashstore_status begin_line(command_line *line, const char *path, const char *verb,
                                    int folder)
{
    TRY(tools_find(HELPER_NAME, line->helper));
    snprintf(line->folder, sizeof line->folder, "/proc/self/fd/%d", folder);
    ADD(line, path, verb, "--no-default-config", "-v1", "--images-dir", line->folder);
    /* That folder has no plug-ins. CRIU's own for CUDA would drive the driver a second time. */
    ADD(line, "--libdir", line->folder, "--action-script", line->helper);
    ADD(line, "--tcp-established", "--network-lock", "skip", "--file-locks");
    ADD(line, "--manage-cgroups=ignore");
    return FLASHSTORE_OK;
}

flashstore_status criu_start_dump(criu_run *self, const char *path, const program *dumped,
                                  int folder, int barrier)
{
    command_line line = {0};
    TRY(begin_line(&line, path, "dump", folder));
    char root[16];
    snprintf(root, sizeof root, "%d", dumped->root);
    ADD(&line, "--tree", root, "--leave-running", "--skip-in-flight");
    ADD(&line, "--link-remap", "--ghost-limit", "2047M");
    for (int i = 0; i < STREAM_COUNT; i++)
        if (stream_is_terminal(dumped->streams[i].name))
            ADD(&line, "--external", dumped->streams[i].name);
    int calls = -1;
    child_plan plan = {line.words, dumped->init, .passed = {folder}, .context = &calls};
#ifdef HAS_TRACER
    plan.prepare = tracing_divert;
#endif
    flashstore_status status = start(self, &plan);
    self->dumped = dumped;
    if (calls >= 0 && status == FLASHSTORE_OK)
        return tracing_start(&self->tracing, dumped, calls, barrier);
    if (calls >= 0)
        close(calls);
    return status;
}

flashstore_status criu_start_restore(criu_run *self, const char *path, const program *restored,
                                     const char *const *former, int folder)
{
    command_line line = {0};
    TRY(begin_line(&line, path, "restore", folder));
    ADD(&line, "--restore-detached");
    child_plan plan = {line.words, restored->init, .passed = {[STREAM_COUNT] = folder}};
    char inherited[STREAM_COUNT][80];
    for (int i = 0; i < STREAM_COUNT; i++) {
        plan.passed[i] = restored->streams[i].inner;
        snprintf(inherited[i], sizeof inherited[i], "fd[%d]:%s", plan.passed[i], former[i]);
        if (*former[i])
            ADD(&line, "--inherit-fd", inherited[i]);
    }
    return start(self, &plan);
}

flashstore_status criu_check(const char *path)
{
    criu_run run;
    char *words[] = {(char *)path, "check", "--no-default-config", NULL};
    TRY(start(&run, &(child_plan){.arguments = words}));
    return finish(&run, false);
}

static flashstore_status locate(char path[PATH_MAX])
{
    const char *named = getenv("FLASHSTORE_CRIU");
    if (named && *named)
        return realpath(named, path)
                   ? FLASHSTORE_OK
                   : FAIL(FLASHSTORE_NOT_FOUND, "FLASHSTORE_CRIU names %s: %m", named);
    if (tools_find("criu/criu", path) == FLASHSTORE_OK)
        return FLASHSTORE_OK;
    const char *lists[] = {getenv("PATH"), "/usr/local/sbin:/usr/sbin"};
    for (size_t i = 0; i < 2; i++) {
        for (const char *next = lists[i]; next && *next; next += strspn(next, ":")) {
            int length = (int)strcspn(next, ":");
            snprintf(path, PATH_MAX, "%.*s/criu", length, next);
            if (*next == '/' && access(path, X_OK) == 0)
                return FLASHSTORE_OK;
            next += length;
        }
    }
    return FAIL(FLASHSTORE_NOT_FOUND, "there is no CRIU: " WHERE_TO_GET);
}

flashstore_status criu_find(char path[PATH_MAX])
{
    TRY(locate(path));
    criu_run run;
    TRY(start(&run, &(child_plan){.arguments = (char *[]){path, "--version", NULL}}));
    char output[256];
    int major, minor;
    if (!collect(&run, output, sizeof output) ||
        sscanf(output, "Version: %d.%d", &major, &minor) != 2)
        return FAIL(FLASHSTORE_UNSUPPORTED, "%s is no CRIU that works: " WHERE_TO_GET, path);
    if (major < MIN_MAJOR || (major == MIN_MAJOR && minor < MIN_MINOR))
        return FAIL(FLASHSTORE_UNSUPPORTED, "%s is CRIU %d.%d, and it takes %d.%d: " WHERE_TO_GET,
                    path, major, minor, MIN_MAJOR, MIN_MINOR);
    return FLASHSTORE_OK;
}
