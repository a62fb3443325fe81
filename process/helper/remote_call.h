/* Making a system call in a thread that this process traces. For x86-64. */
#ifndef PROCESS_HELPER_REMOTE_CALL_H
#define PROCESS_HELPER_REMOTE_CALL_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The signal mask of a thread while it runs a tracer's code. */
#define ONLY_TRAPS (~(UINT64_C(1) << (SIGTRAP - 1) | 1 << (SIGKILL - 1) | 1 << (SIGSTOP - 1)))

/* All threads of the process must be stopped. The thread keeps its registers and its signal mask,
 * and is left at a SIGTRAP that must not be passed on. Any SIGTRAP that it had pending is gone. */
bool remote_call(pid_t thread, long number, uint64_t first, uint64_t second, uint64_t third);

#endif
