/* XXH3-128, with no seed, of a whole number of rounds of 1 KiB, as many threads compute it.
 *
 * A round adds 16 stripes of 64 bytes to 8 accumulators. Only the pairs of accumulators that share
 * a quad ever meet before the end, and within a round the order of adding is free. */
#ifndef GPU_MATH_XXH3_H
#define GPU_MATH_XXH3_H

#include "gpu/math/portable.h"

enum {
    XXH3_PAIRS = 4,
    XXH3_ROUND_QUADS = 64,
    XXH3_ROUND_BYTES = XXH3_ROUND_QUADS * QUAD_BYTES,
    /* Offsets in the secret. */
    XXH3_SCRAMBLE_SECRET = 128,
    XXH3_LAST_STRIPE_SECRET = 121,
    XXH3_LOW_SECRET = 11,
    XXH3_HIGH_SECRET = 117
};

#define XXH3_PRIME32_1 0x9E3779B1U
#define XXH3_PRIME64_1 0x9E3779B185EBCA87U
#define XXH3_PRIME64_2 0xC2B2AE3D27D4EB4FU

typedef struct xxh3_pair {
    uint64_t first;
    uint64_t second;
} xxh3_pair;

/* The specification's default secret, which is public, and its first accumulators. */
MATH_TABLE uint64_t xxh3_secret_words[24] = {
    0xbe4ba423396cfeb8, 0x1cad21f72c81017c, 0xdb979083e96dd4de, 0x1f67b3b7a4a44072,
    0x78e5c0cc4ee679cb, 0x2172ffcc7dd05a82, 0x8e2443f7744608b8, 0x4c263a81e69035e0,
    0xcb00c391bb52283c, 0xa32e531b8b65d088, 0x4ef90da297486471, 0xd8acdea946ef1938,
    0x3f349ce33f76faa8, 0x1d4f0bc7c7bbdcf9, 0x3159b4cd4be0518a, 0x647378d9c97e9fc8,
    0xc3ebd33483acc5ea, 0xeb6313faffa081c5, 0x49daf0b751dd0d17, 0x9e68d429265516d3,
    0xfca1477d58be162b, 0xce31d07ad1b8f88f, 0x280416958f3acb45, 0x7e404bbbcafbd7af};
MATH_TABLE xxh3_pair xxh3_start[XXH3_PAIRS] = {{0xC2B2AE3D, XXH3_PRIME64_1},
                                               {XXH3_PRIME64_2, 0x165667B19E3779F9},
                                               {0x85EBCA77C2B2AE63, 0x85EBCA77},
                                               {0x27D4EB2F165667C5, XXH3_PRIME32_1}};

MATH_FUNCTION uint64_t xxh3_secret_word(uint32_t offset)
{
    const uint64_t *words = &xxh3_secret_words[offset / 8];
    uint32_t shift = offset % 8 * 8;
    return shift ? words[0] >> shift | words[1] << (64 - shift) : words[0];
}

/* The part of the secret from `offset` on that goes with one pair. */
MATH_FUNCTION xxh3_pair xxh3_secret(uint32_t offset, uint32_t pair)
{
    offset += pair * QUAD_BYTES;
    xxh3_pair secret = {xxh3_secret_word(offset), xxh3_secret_word(offset + 8)};
    return secret;
}

/* The secret for a round's quad number `place`, which belongs to pair `place` % XXH3_PAIRS. */
MATH_FUNCTION xxh3_pair xxh3_quad_secret(uint32_t place, bool last_round)
{
    bool last_stripe = last_round && place >= XXH3_ROUND_QUADS - XXH3_PAIRS;
    return xxh3_secret(last_stripe ? (uint32_t)XXH3_LAST_STRIPE_SECRET : place / XXH3_PAIRS * 8,
                       place % XXH3_PAIRS);
}

MATH_FUNCTION xxh3_pair xxh3_add(xxh3_pair a, xxh3_pair b)
{
    a.first += b.first;
    a.second += b.second;
    return a;
}

/* What a quad adds to its pair. */
MATH_FUNCTION xxh3_pair xxh3_term(quad data, xxh3_pair secret)
{
    uint64_t first = (uint64_t)data.words[1] << 32 | data.words[0];
    uint64_t second = (uint64_t)data.words[3] << 32 | data.words[2];
    secret.first ^= first;
    secret.second ^= second;
    xxh3_pair term = {second + (secret.first >> 32) * (uint32_t)secret.first,
                      first + (secret.second >> 32) * (uint32_t)secret.second};
    return term;
}

/* Ends every round but the last. */
MATH_FUNCTION xxh3_pair xxh3_scramble(xxh3_pair sums, uint32_t pair)
{
    xxh3_pair secret = xxh3_secret(XXH3_SCRAMBLE_SECRET, pair);
    sums.first = (sums.first ^ sums.first >> 47 ^ secret.first) * XXH3_PRIME32_1;
    sums.second = (sums.second ^ sums.second >> 47 ^ secret.second) * XXH3_PRIME32_1;
    return sums;
}

MATH_FUNCTION uint64_t xxh3_fold(xxh3_pair sums, xxh3_pair secret)
{
    __uint128_t product = (__uint128_t)(sums.first ^ secret.first) * (sums.second ^ secret.second);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* What a finished pair adds to the low and the high half of the hash. */
MATH_FUNCTION xxh3_pair xxh3_merge(xxh3_pair sums, uint32_t pair)
{
    xxh3_pair halves = {xxh3_fold(sums, xxh3_secret(XXH3_LOW_SECRET, pair)),
                        xxh3_fold(sums, xxh3_secret(XXH3_HIGH_SECRET, pair))};
    return halves;
}

MATH_FUNCTION uint64_t xxh3_avalanche(uint64_t half)
{
    half = (half ^ half >> 37) * 0x165667919E3779F9U;
    return half ^ half >> 32;
}

/* The hash in its canonical form, from the sum of what xxh3_merge() gave for all pairs. */
MATH_FUNCTION quad xxh3_finish(xxh3_pair halves, uint64_t length)
{
    uint64_t low = xxh3_avalanche(halves.first + length * XXH3_PRIME64_1);
    uint64_t high = xxh3_avalanche(halves.second + ~(length * XXH3_PRIME64_2));
    quad hash = {{swap_bytes((uint32_t)(high >> 32)), swap_bytes((uint32_t)high),
                  swap_bytes((uint32_t)(low >> 32)), swap_bytes((uint32_t)low)}};
    return hash;
}

#endif
