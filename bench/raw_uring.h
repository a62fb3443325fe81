/* The ceiling for files: io_uring with nothing else to do. It moves files of 64 MiB, one request
 * each, with 32 in flight and IOSQE_ASYNC, between the page cache and the slots of a ring. */
#ifndef BENCH_RAW_URING_H
#define BENCH_RAW_URING_H

#include "benchmark.h"

typedef struct raw_rates {
    series write;
    series read; /* the files' first */
} raw_rates;

raw_rates raw_rates_empty(void);

/* Adds a run of `bytes` to both series, unless io_uring is forbidden here. Its files replace what
 * the scratch folder held. */
void raw_uring_measure(bench *self, uint64_t bytes, raw_rates *rates);

/* Writes that many bytes, from the first slots of `source`. False if io_uring is forbidden. */
bool raw_uring_write(const char *folder, span source);

/* Makes sure that the last write to the scratch folder was at least this large: a virtual machine
 * is slow to touch memory for the first time. */
void raw_uring_warm_up(bench *self, uint64_t bytes);

#endif
