/* One result: a median, beside its ceiling and its target. */
#ifndef BENCH_ROW_H
#define BENCH_ROW_H

#include <jansson.h>
#include <stdio.h>

#include "options.h"

/* A quantity, measured once in each run. */
typedef struct series {
    const char *name;
    const char *unit;
    size_t count;
    double values[MAX_RUNS];
} series;

/* For qsort(). */
int compare_doubles(const void *left, const void *right);

/* Also says so on stderr. NAN stands for "could not be measured", and is left out. */
void series_add(series *self, double value);

/* NAN if it is empty. */
double series_largest(const series *self);

typedef enum target_kind {
    NO_TARGET,
    AT_LEAST,
    AT_MOST,
    RATIO_AT_LEAST, /* of the median to the ceiling's median */
    RATIO_AT_MOST
} target_kind;

typedef enum target_scope {
    ANYWHERE,
    ON_GPU /* on the host the row has no target */
} target_scope;

typedef struct target {
    target_kind kind;
    double bound;
    target_scope scope;
} target;

typedef struct row {
    const series *measured; /* names the row */
    const series *ceiling;  /* in the same unit, or NULL */
    target target;
    uint64_t bytes;       /* of the state that was measured */
    const series *detail; /* or NULL */
} row;

json_t *row_to_json(const row *self);

/* One line. */
void row_print(const row *self, FILE *stream);

#endif
