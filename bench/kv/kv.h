/* KV offload, in Qwen3-32B's layout. The size is that of the pool. */
#ifndef BENCH_KV_KV_H
#define BENCH_KV_KV_H

#include "benchmark.h"

extern const benchmark kv_benchmark;

/* Its parts. */
void measure_large_blocks(bench *self);
void measure_small_blocks(bench *self);
void measure_latency(bench *self);
void measure_kv_peers(bench *self);
void measure_kv_decode(bench *self);
void measure_tier(bench *self);
void replay_trace(bench *self);

#endif
