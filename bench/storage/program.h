/* Running other programs. Their words end with NULL, and the first is looked for on the PATH. */
#ifndef BENCH_STORAGE_PROGRAM_H
#define BENCH_STORAGE_PROGRAM_H

#include <sys/types.h>

#include "storage/storage.h"

typedef struct program_cost {
    double seconds;
    double cpu_seconds; /* user and system, on all threads */
} program_cost;

/* The folder that holds this program, and the command line. */
long_text program_folder(void);

bool program_is_installed(const char *name);

/* Starts it in `folder`, with these descriptors as its standard input and output. */
pid_t program_start(const char *folder, const char *const *words, int input, int output);

/* Returns the exit status, or -1 after a signal. `cpu_seconds` may be NULL. */
int program_wait(pid_t child, double *cpu_seconds);

/* Drops its standard output. Ends the process unless it succeeds. */
program_cost program_run(const char *folder, const char *const *words);

#endif
