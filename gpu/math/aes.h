/* AES-256 encryption by tables in a GPU's shared memory. Each thread of a warp has a copy of its
 * own, all in one bank, so no key or data can change how long a lookup takes. That does not hold in
 * a processor's cache: there this is for tests alone. */
#ifndef GPU_MATH_AES_H
#define GPU_MATH_AES_H

#include "gpu/math/portable.h"

enum {
    AES_ROUNDS = 14,
    AES_TABLE_ROWS = 2 * 256
};

/* Row 2x holds the column that byte x adds from row 0 of the state, and row 2x + 1 from row 2. The
 * other two are these turned by a byte; tables for them too would not fit on every GPU. */
typedef struct aes_tables {
    uint32_t rows[AES_TABLE_ROWS][WARP_THREADS];
} aes_tables;

/* One thread's view of the tables. */
typedef struct aes_view {
    const aes_tables *tables;
    uint32_t bank_offset;
} aes_view;

typedef struct aes_schedule {
    quad round_keys[AES_ROUNDS + 1];
} aes_schedule;

MATH_FUNCTION uint32_t aes_double(uint32_t byte)
{
    return byte << 1 ^ (byte >> 7) * 0x11b;
}

MATH_FUNCTION uint32_t aes_multiply(uint32_t a, uint32_t b)
{
    uint32_t product = 0;
    for (int bit = 7; bit >= 0; bit--)
        product = aes_double(product) ^ (b >> bit & 1) * a;
    return product;
}

/* The S-box: the inverse, which is the 254th power, and then an affine map. */
MATH_FUNCTION uint32_t aes_substitute(uint32_t byte)
{
    uint32_t inverse = 1;
    NOT_UNROLLED
    for (int i = 0; i < 7; i++) {
        byte = aes_multiply(byte, byte);
        inverse = aes_multiply(inverse, byte);
    }
    uint32_t twice = inverse * 0x101;
    return (inverse ^ twice >> 4 ^ twice >> 5 ^ twice >> 6 ^ twice >> 7 ^ 0x63) & 0xff;
}

MATH_FUNCTION void aes_fill_row(aes_tables *tables, uint32_t row)
{
    uint32_t once = aes_substitute(row / 2);
    uint32_t column = once * 0x01010100 ^ aes_double(once) * 0x01000001;
    /* Threads that fill neighbouring rows start in different banks. */
    for (uint32_t i = 0; i < WARP_THREADS; i++)
        tables->rows[row][(row + i) % WARP_THREADS] = row % 2 ? rotate_right(column, 16) : column;
}

MATH_FUNCTION aes_view aes_view_for(const aes_tables *tables, uint32_t thread)
{
    aes_view view = {tables, thread * 4};
    return view;
}

/* Looks up byte number `byte` of `word` in the even rows or, with `odd` 1, in the odd ones. */
MATH_FUNCTION uint32_t aes_look_up(aes_view aes, uint32_t word, uint32_t byte, uint32_t odd)
{
    /* A pair of rows takes 256 bytes, so one instruction can build the offset. */
#ifdef __CUDACC__
    uint32_t offset = __byte_perm(aes.bank_offset, word, 0x3240 + 0x10 * byte);
#else
    uint32_t offset = (word >> 8 * byte & 0xff) << 8 | aes.bank_offset;
#endif
    return *(const uint32_t *)((const uint8_t *)aes.tables->rows[odd] + offset);
}

/* Substitutes and mixes byte 0 of `a`, 1 of `b`, 2 of `c` and 3 of `d`. */
MATH_FUNCTION uint32_t aes_mixed_column(aes_view aes, uint32_t a, uint32_t b, uint32_t c,
                                        uint32_t d)
{
    return aes_look_up(aes, a, 0, 0) ^ aes_look_up(aes, c, 2, 1) ^
           rotate_right(aes_look_up(aes, b, 1, 0) ^ aes_look_up(aes, d, 3, 1), 24);
}

/* The same without mixing: each byte of a column is the plain S-box in one of the two rows. */
MATH_FUNCTION uint32_t aes_plain_column(aes_view aes, uint32_t a, uint32_t b, uint32_t c,
                                        uint32_t d)
{
    return select_bits(0xffff,
                       select_bits(0xff, aes_look_up(aes, a, 0, 1), aes_look_up(aes, b, 1, 0)),
                       select_bits(0xff0000, aes_look_up(aes, c, 2, 0), aes_look_up(aes, d, 3, 1)));
}

MATH_FUNCTION void aes_expand_key(aes_view aes, const quad key[2], aes_schedule *schedule)
{
    quad *keys = schedule->round_keys;
    keys[0] = key[0];
    keys[1] = key[1];
    UNROLLED
    for (int round = 2; round <= AES_ROUNDS; round++) {
        uint32_t word = keys[round - 1].words[3];
        word = aes_plain_column(aes, word, word, word, word);
        if (round % 2 == 0)
            word = rotate_right(word, 8) ^ 1U << (round / 2 - 1);
        UNROLLED
        for (int i = 0; i < 4; i++) {
            word ^= keys[round - 2].words[i];
            keys[round].words[i] = word;
        }
    }
}

MATH_FUNCTION quad aes_encrypt(aes_view aes, const aes_schedule *schedule, quad block)
{
    block = quad_xor(block, schedule->round_keys[0]);
    UNROLLED
    for (int round = 1; round <= AES_ROUNDS; round++) {
        quad next;
        UNROLLED
        for (int i = 0; i < 4; i++) {
            uint32_t a = block.words[i];
            uint32_t b = block.words[(i + 1) % 4];
            uint32_t c = block.words[(i + 2) % 4];
            uint32_t d = block.words[(i + 3) % 4];
            next.words[i] = round < AES_ROUNDS ? aes_mixed_column(aes, a, b, c, d)
                                               : aes_plain_column(aes, a, b, c, d);
        }
        block = quad_xor(next, schedule->round_keys[round]);
    }
    return block;
}

#endif
