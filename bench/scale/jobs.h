/* Jobs whose cost lies in how many things they have, and not in their bytes. Each runs alone in a
 * process, checks what comes back, and ends the process if it fails. */
#ifndef BENCH_SCALE_JOBS_H
#define BENCH_SCALE_JOBS_H

#include "scratch.h"
#include "units.h"

#define SMALL_PAGE_BYTES (4 * KIB)

/* Plain data, so that it can be sent to a child. */
typedef struct job {
    scratch scratch;
    bool on_gpu;
    uint64_t count;
    /* Its cost, without making and checking the state. */
    double seconds;
    uint64_t host_bytes;
} job;

/* Saves one region, and restores it through a new handle. */
void job_of_pages(job *self);

/* Adds small regions of host memory, saves them, and restores them through a new handle. */
void job_of_regions(job *self);

/* Saves a changed page that often. A new handle then lists them, restores the last, forgets the
 * rest, and runs gc. */
void job_of_snapshots(job *self);

/* Writes small pages of host memory through to a tier, and gets them from there in a new cache. */
void job_of_kv_pages(job *self);

#endif
