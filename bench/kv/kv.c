#include "kv/kv.h"

#include "kv/blocks.h"
#include "parts.h"

#define LARGE_ROWS "put-4m", "get-4m", "both-4m", "index-4m"
#define SMALL_ROWS "put-1m", "get-1m", "both-1m", "index-1m"
#define LATENCY_ROWS                                                                               \
    "latency-whole", "latency-bands", "latency-first", "latency-block", "calls-put", "calls-get",  \
        "calls-bands", "calls-block"
#define PEER_ROWS "peer-put-4m", "peer-get-4m", "peer-put-1m", "peer-get-1m", "peer-openssl"
#define DECODE_ROWS "decode-loss", "decode-p99", "decode-p99-gets"
#define TIER_ROWS "tier-get", "tier-write", "index-tier"
#define TRACE_ROWS "trace-1000", "trace-10000", "trace-50000", "trace-unlimited"

static const char *const rows[] = {LARGE_ROWS,  SMALL_ROWS, LATENCY_ROWS, PEER_ROWS,
                                   DECODE_ROWS, TIER_ROWS,  TRACE_ROWS,   NULL};

static const part parts[] = {
    {.measure = measure_large_blocks, .rows = {LARGE_ROWS}},
    {.measure = measure_small_blocks, .rows = {SMALL_ROWS}},
    {.measure = measure_latency, .rows = {LATENCY_ROWS}},
    {.measure = measure_kv_peers, .rows = {PEER_ROWS}},
    {.measure = measure_kv_decode, .rows = {DECODE_ROWS}},
    {.measure = measure_tier, .rows = {TIER_ROWS}},
    {0},
};

static void run(bench *self)
{
    if (self->options.size_bytes < LEAST_POOL_BYTES)
        fatal("kv needs a --size of 128MiB or more");
    parts_run(self, parts);
    replay_trace(self);
}

static void serve_call(void)
{
    parts_serve(parts);
}

const benchmark kv_benchmark = {
    .name = "kv",
    .summary = "offload KV blocks to a pool of that size, and to a tier, and prove each get",
    .rows = rows,
    .gpu_size_bytes = 16 * GIB,
    .host_size_bytes = GIB,
    .runs = 7,
    .run = run,
    .serve_call = serve_call,
};
