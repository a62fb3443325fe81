/* What a benchmark is, and what it is given to work with. To add one, list it in main.c. */
#ifndef BENCH_BENCHMARK_H
#define BENCH_BENCHMARK_H

#include "options.h"
#include "platform/platform.h"
#include "row.h"
#include "scratch.h"

typedef struct bench {
    options options; /* with the benchmark's defaults filled in */
    const platform *platform;
    scratch scratch;
    scratch disk; /* only with --disk */
    span ring;    /* for the ceilings: touched, not zero, and up to 32 slots */
    json_t *rows; /* so far */
    FILE *table;  /* likewise */
    bool has_failed_rows;
    void (*after_row)(const struct bench *self); /* or NULL */
} bench;

typedef struct benchmark {
    const char *name;
    const char *summary;
    const char *const *rows; /* ends with NULL */
    uint64_t gpu_size_bytes; /* the defaults */
    uint64_t host_size_bytes;
    unsigned runs;
    void (*run)(bench *self);
    void (*serve_call)(void); /* the child's side of process_call() */
} benchmark;

/* Runs the benchmark and prints its report. Returns an exit status, which is 0 even if targets
 * were missed or rows skipped. */
int benchmark_run(const benchmark *chosen, const options *given);

/* Another like `ring`, which the platform's release_ring() frees. */
span bench_allocate_ring(const bench *self);

/* Whether the user asked for the row that `measured` names. */
bool bench_wants(const bench *self, const series *measured);

/* `rows` ends with NULL. */
bool bench_wants_any(const bench *self, const char *const *rows);

/* Adds the row to the report, if it is wanted and could be measured here. */
void bench_report(bench *self, row result);

/* Each adds a row that has a reason in place of figures, if it is wanted. After a failed one the
 * benchmark goes on, and exits with status 1. */
void bench_skip(bench *self, const char *name, const char *reason);
void bench_fail(bench *self, const char *name, const char *reason);

#endif
