/* One timed use of the database or store in the scratch folder, in a new process. */
#ifndef BENCH_STORAGE_STEP_H
#define BENCH_STORAGE_STEP_H

#include "benchmark.h"

typedef enum step_kind {
    STEP_SAVE, /* to rocksdb://, from opening the store until it is closed */
    STEP_RESTORE,
    STEP_PLAIN_PUT,
    STEP_PLAIN_GET,
    STEP_UNLOGGED_PUT,
    STEP_UNCHECKED_GET,
    STEP_OPEN /* a store in files, until its index is loaded */
} step_kind;

typedef struct step_result {
    double seconds;
    uint64_t written_bytes; /* by all system calls; 0 if the kernel does not count them */
    uint64_t host_bytes;    /* that the peak of the resident set grew by */
} step_result;

/* What a restore or a get brings back is compared. Plain RocksDB always uses host memory. */
step_result step_run(const bench *parent, step_kind kind);

/* The new process's side. */
void step_serve(void);

#endif
