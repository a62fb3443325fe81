/* Does ten times the job cost more than ten times the time or the memory? */
#ifndef BENCH_SCALE_SCALE_H
#define BENCH_SCALE_SCALE_H

#include "benchmark.h"

extern const benchmark scale_benchmark;

#endif
