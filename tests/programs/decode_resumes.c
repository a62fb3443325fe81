/* `decode_resumes PROGRAM` tests examples/decode.cu: killed and started again, it goes on as if
 * nothing had happened. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/harness.h"

#define STEPS 512
#define LINE_BYTES 128
#define COMMITS_BEFORE_KILL 3
#define NEVER 0

/* Less than the example prints after that commit, so it cannot end before it is killed. */
#define PIPE_BYTES 4096

typedef struct transcript {
    char lines[STEPS][LINE_BYTES];
    unsigned first_step, end_step;
    int status;
} transcript;

static char *program;

static FILE *start(const char *folder, const char *store_name, pid_t *child)
{
    char store[PATH_MAX];
    snprintf(store, sizeof store, "%s/%s", folder, store_name);
    int ends[2];
    require(pipe2(ends, O_CLOEXEC) == 0);
    require(fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES) >= 0);
    posix_spawn_file_actions_t actions;
    require(posix_spawn_file_actions_init(&actions) == 0);
    require(posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) == 0);
    require(posix_spawn(child, program, &actions, NULL, (char *[]){program, store, NULL},
                        environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *output = fdopen(ends[0], "r");
    require(output && setvbuf(output, NULL, _IONBF, 0) == 0);
    return output;
}

static void add_step(transcript *self, const char line[LINE_BYTES])
{
    unsigned step = (unsigned)strtoul(line, NULL, 10);
    if (self->end_step == 0)
        self->first_step = self->end_step = step;
    require(step == self->end_step && step < STEPS);
    memcpy(self->lines[self->end_step++], line, LINE_BYTES);
}

static void run(const char *folder, const char *store_name, unsigned kill_at_commit,
                transcript *into)
{
    pid_t child;
    FILE *output = start(folder, store_name, &child);
    unsigned commits = 0;
    for (char line[LINE_BYTES] = ""; fgets(line, sizeof line, output);) {
        if (line[0] != '#')
            add_step(into, line);
        else if (strstr(line, "committed") && ++commits == kill_at_commit)
            require(kill(child, SIGKILL) == 0);
    }
    fclose(output);
    require(waitpid(child, &into->status, 0) == child);
}

static void assert_same_steps(const transcript *part, const transcript *whole)
{
    for (unsigned step = part->first_step; step < part->end_step; step++)
        assert_string_equal(part->lines[step], whole->lines[step]);
}

static void a_killed_decode_loop_resumes_with_the_same_output(void **state)
{
    (void)state;
    static transcript whole, killed, resumed;
    char *folder = scratch_create(NULL), authority[PATH_MAX];
    snprintf(authority, sizeof authority, "%s/authority", folder);
    require(setenv("FLASHSTORE_AUTHORITY", authority, 1) == 0);
    run(folder, "whole", NEVER, &whole);
    run(folder, "killed", COMMITS_BEFORE_KILL, &killed);
    run(folder, "killed", NEVER, &resumed);
    scratch_remove(folder);

    require(whole.status == 0 && whole.first_step == 0 && whole.end_step == STEPS);
    /* Tokens that never changed would be the same after any restore. */
    for (unsigned step = 1; step < STEPS; step++)
        assert_string_not_equal(strchr(whole.lines[step], ':'), strchr(whole.lines[step - 1], ':'));
    require(WIFSIGNALED(killed.status) && WTERMSIG(killed.status) == SIGKILL);
    require(resumed.status == 0 && resumed.end_step == STEPS);
    require(resumed.first_step > 0 && resumed.first_step <= killed.end_step);
    assert_same_steps(&killed, &whole);
    assert_same_steps(&resumed, &whole);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("Usage: decode_resumes PROGRAM\n", stderr);
        return EXIT_FAILURE;
    }
    program = argv[1];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_killed_decode_loop_resumes_with_the_same_output),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
