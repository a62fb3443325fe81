#include "process/helper/remote_call.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

enum {
    CALL_AND_TRAP = 0xcc050f, /* syscall; int3 */
    CODE_BYTES = 3
};

/* The start of the process's first private code, or 0. */
static uint64_t find_code(pid_t thread)
{
    char path[32], *line = NULL;
    snprintf(path, sizeof path, "/proc/%d/maps", thread);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return 0;
    uint64_t start = 0;
    for (size_t room = 0; !start && getline(&line, &room, maps) > 0;)
        if (strncmp(strchrnul(line, ' ') + 3, "xp", 2) == 0)
            start = strtoull(line, NULL, 16);
    free(line);
    fclose(maps);
    return start;
}

/* The end of a process's first thread is reported only after those of its others. */
static bool await_stop(pid_t thread, int *status)
{
    pid_t changed;
    while ((changed = waitpid(-1, status, __WALL)) > 0 && changed != thread)
        continue;
    return changed == thread && WIFSTOPPED(*status);
}

/* A SIGSTOP is passed on, and takes effect once the thread is no longer traced. */
static bool run_until(pid_t thread, uint64_t address)
{
    for (long passed = 0;;) {
        int status;
        struct user_regs_struct now;
        if (ptrace(PTRACE_CONT, thread, NULL, passed) != 0 || !await_stop(thread, &status) ||
            ptrace(PTRACE_GETREGS, thread, NULL, &now) != 0)
            return false;
        int signal = status >> 16 ? 0 : WSTOPSIG(status);
        if (signal == SIGTRAP && now.rip == address)
            return (int64_t)now.rax >= 0;
        if (signal && signal != SIGTRAP && signal != SIGSTOP)
            return false;
        passed = signal == SIGSTOP ? SIGSTOP : 0;
    }
}

bool remote_call(pid_t thread, long number, uint64_t first, uint64_t second, uint64_t third)
{
    struct user_regs_struct own;
    uint64_t own_mask, code = find_code(thread);
    if (!code || ptrace(PTRACE_GETREGS, thread, NULL, &own) != 0 ||
        ptrace(PTRACE_GETSIGMASK, thread, sizeof own_mask, &own_mask) != 0)
        return false;
    struct user_regs_struct call = own;
    call.rip = code;
    call.orig_rax = UINT64_MAX; /* or the kernel would restart the call that was interrupted */
    call.rax = (uint64_t)number;
    call.rdi = first;
    call.rsi = second;
    call.rdx = third;
    long own_code = ptrace(PTRACE_PEEKDATA, thread, code, NULL);
    bool is_done =
        ptrace(PTRACE_POKEDATA, thread, code, (long)CALL_AND_TRAP) == 0 &&
        ptrace(PTRACE_SETSIGMASK, thread, sizeof own_mask, &(uint64_t){ONLY_TRAPS}) == 0 &&
        ptrace(PTRACE_SETREGS, thread, NULL, &call) == 0 && run_until(thread, code + CODE_BYTES);
    ptrace(PTRACE_POKEDATA, thread, code, own_code);
    ptrace(PTRACE_SETREGS, thread, NULL, &own);
    ptrace(PTRACE_SETSIGMASK, thread, sizeof own_mask, &own_mask);
    return is_done;
}
