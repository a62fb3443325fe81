/* Sums whole checksum blocks, a warp each. */
#include "gpu/cuda/kernels/warps.h"
#include "gpu/math/xxh3.h"

enum {
    ROUNDS = (int)CHECKSUM_BLOCK_BYTES / XXH3_ROUND_BYTES
};

/* Adds up the threads that differ only in the bits from `nearest` to below `limit`. */
MATH_FUNCTION xxh3_pair add_threads(xxh3_pair own, int nearest, int limit)
{
    UNROLLED
    for (int distance = nearest; distance < limit; distance *= 2) {
        xxh3_pair other = {__shfl_xor_sync(WHOLE_WARP, own.first, distance),
                           __shfl_xor_sync(WHOLE_WARP, own.second, distance)};
        own = xxh3_add(own, other);
    }
    return own;
}

MATH_FUNCTION xxh3_pair sum_round(const quad *quads, bool last)
{
    uint32_t early = thread_in_warp();
    uint32_t late = early + WARP_THREADS;
    xxh3_pair terms = xxh3_add(xxh3_term(quads[early], xxh3_quad_secret(early, last)),
                               xxh3_term(quads[late], xxh3_quad_secret(late, last)));
    return add_threads(terms, XXH3_PAIRS, WARP_THREADS);
}

KERNEL(CHECKSUM_THREADS, 4) sum_blocks(checksum_arguments arguments)
{
    uint32_t pair = thread_in_warp() % XXH3_PAIRS;
    FOR_EACH_WARP(block, arguments.block_count)
    {
        const quad *quads = arguments.buffer + (size_t)block * ROUNDS * XXH3_ROUND_QUADS;
        xxh3_pair sums = xxh3_start[pair];
        UNROLLED_BY(7)
        for (int round = 0; round < ROUNDS - 1; round++, quads += XXH3_ROUND_QUADS)
            sums = xxh3_scramble(xxh3_add(sums, sum_round(quads, false)), pair);
        sums = xxh3_add(sums, sum_round(quads, true));

        xxh3_pair halves = add_threads(xxh3_merge(sums, pair), 1, XXH3_PAIRS);
        if (thread_in_warp() == 0)
            arguments.checksums[block] = xxh3_finish(halves, CHECKSUM_BLOCK_BYTES);
    }
}
