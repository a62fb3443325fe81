/* How long the steps of a decode loop took, each with the library's calls before it. */
#ifndef BENCH_STEP_TIMES_H
#define BENCH_STEP_TIMES_H

#include <stddef.h>

/* Starts zeroed. */
typedef struct step_times {
    double *seconds; /* the caller frees it */
    size_t count, capacity;
} step_times;

void step_times_add(step_times *times, double seconds);

/* By nearest rank. Sorts the times. */
double percentile_milliseconds(step_times *times, unsigned percent);

#endif
