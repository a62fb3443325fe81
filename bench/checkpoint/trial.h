/* A save or a restore of one region, in a new process, with the store in the scratch folder. The
 * process starts CUDA and allocates the state before any clock runs. */
#ifndef BENCH_CHECKPOINT_TRIAL_H
#define BENCH_CHECKPOINT_TRIAL_H

#include "benchmark.h"

typedef struct trial_plan {
    uint64_t size_bytes;
    bool save;    /* to a new store */
    bool restore; /* over poison, on a handle of its own */
    bool prepare; /* leave opening the store and preparing the lineage out of the times */
    bool delta;   /* a second generation, with 1% of the pages changed */
    uint32_t page_bytes;
    uint64_t gpu_buffer_bytes;
    uint64_t pinned_buffer_bytes;
    uint64_t host_buffer_bytes;
} trial_plan;

typedef struct trial_result {
    double save_seconds;
    double restore_seconds;
    /* With `delta`: */
    double pass_seconds;          /* to read the state once */
    double delta_save_seconds;    /* the second save */
    double delta_restore_seconds; /* the first generation, over memory that holds the second */
    uint64_t delta_changed_bytes;
    uint64_t delta_written_bytes;
    /* What the library took, beyond the state: */
    uint64_t gpu_bytes;  /* the most after any call */
    uint64_t host_bytes; /* the peak of the resident set */
} trial_result;

/* The caller must hold no state of its own meanwhile: the GPU may have room for only one. */
trial_result trial_run(const bench *parent, trial_plan plan);

/* The new process's side. */
void trial_serve(void);

#endif
