/* The benchmark's own processes. */
#ifndef BENCH_PROCESS_H
#define BENCH_PROCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "platform/platform.h"

/* Runs `work` in a forked process, and returns an exit status once that and all its children have
 * ended, so that the caller can clean up even after a crash. Passes on SIGINT, SIGTERM and SIGHUP.
 * Call it before any thread or CUDA is started. */
int process_supervise(void (*work)(void *context), void *context);

/* Runs `flashstore-bench BENCHMARK --child` with a copy of `message`, and replaces that with the
 * child's answer. Ends the process if the child fails. */
void process_call(const char *benchmark, void *message, size_t size);

/* The same, but returns whether the child succeeded. One that failed still answers with what it had
 * written by then. */
bool process_try(const char *benchmark, void *message, size_t size);

/* In the child: the message, which it answers by writing to it. */
void *process_message(size_t size);

/* In the child: the platform that its parent uses. */
const platform *process_platform(bool on_gpu);

uint64_t process_resident_bytes(void);
uint64_t process_peak_resident_bytes(void);

#endif
