/* The benchmark `chain`: whether a long lineage is as quick as a short one. */
#ifndef BENCH_CHAIN_CHAIN_H
#define BENCH_CHAIN_CHAIN_H

#include "benchmark.h"
#include "changing_state.h"

extern const benchmark chain_benchmark;

/* restore-cold and restore-ready: the last generation beside the first, from the finished store. */
void measure_restores(bench *self, const changing_state *record);

#endif
