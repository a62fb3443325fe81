/* A vector holds one byte of each of a group's 32 elements, so a row is a vector and a plane is a
 * vector's mask. */
#include "gpu/host/codec.h"

#ifdef __x86_64__

#include <immintrin.h>

#define VECTOR_CODE __attribute__((target("avx2,popcnt")))

VECTOR_CODE static inline __m256i load(const uint8_t *vectors, size_t number)
{
    return _mm256_loadu_si256((const __m256i *)vectors + number);
}

VECTOR_CODE static inline void store(uint8_t *vectors, size_t number, __m256i vector)
{
    _mm256_storeu_si256((__m256i *)vectors + number, vector);
}

/* Packing works within each half of a vector. These two put its result in order. */
VECTOR_CODE static inline __m256i order_two(__m256i packed)
{
    return _mm256_permute4x64_epi64(packed, 0xd8);
}

VECTOR_CODE static inline __m256i order_four(__m256i packed)
{
    return _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

/* These two write the rows of a group's rotated elements, and return their top bytes. */
VECTOR_CODE static inline __m256i split_halves(const uint8_t *group, uint8_t *rows)
{
    __m256i low[2], top[2];
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        __m256i elements = load(group, i);
        __m256i rotated = _mm256_slli_epi16(elements, 1) | _mm256_srli_epi16(elements, 15);
        low[i] = rotated & _mm256_set1_epi16(255);
        top[i] = _mm256_srli_epi16(rotated, 8);
    }
    store(rows, 0, order_two(_mm256_packus_epi16(low[0], low[1])));
    return order_two(_mm256_packus_epi16(top[0], top[1]));
}

VECTOR_CODE static inline __m256i split_words(const uint8_t *group, uint8_t *rows)
{
    __m256i rotated[4], row;
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        rotated[i] = _mm256_slli_epi32(load(group, i), 1) | _mm256_srli_epi32(load(group, i), 31);
    UNROLLED
    for (int byte = 0; byte < 4; byte++) {
        __m256i part[4];
        UNROLLED
        for (size_t i = 0; i < 4; i++)
            part[i] = _mm256_srli_epi32(rotated[i], 8 * byte) & _mm256_set1_epi32(255);
        row = order_four(_mm256_packus_epi16(_mm256_packus_epi32(part[0], part[1]),
                                             _mm256_packus_epi32(part[2], part[3])));
        if (byte < 3)
            store(rows, (size_t)byte, row);
    }
    return row;
}

/* Writes the three lowest bits of each byte as three planes. */
VECTOR_CODE static inline void write_planes(__m256i bytes, uint8_t *planes)
{
    UNROLLED
    for (int bit = 0; bit < CODE_BITS; bit++)
        element_set(planes, (uint32_t)bit, 4,
                    (uint32_t)_mm256_movemask_epi8(_mm256_slli_epi16(bytes, 7 - bit)));
}

VECTOR_CODE static inline __m256i read_planes(const uint8_t *planes)
{
    const __m256i byte_of_place =
        _mm256_setr_epi64x(0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303);
    const __m256i bit_of_place = _mm256_set1_epi64x((long long)0x8040201008040201);
    __m256i bytes = _mm256_setzero_si256();
    UNROLLED
    for (uint32_t bit = 0; bit < CODE_BITS; bit++) {
        __m256i plane = _mm256_set1_epi32((int)element_at(planes, bit, 4));
        __m256i is_set = _mm256_cmpeq_epi8(_mm256_shuffle_epi8(plane, byte_of_place) & bit_of_place,
                                           bit_of_place);
        bytes |= is_set & _mm256_set1_epi8((char)(1 << bit));
    }
    return bytes;
}

VECTOR_CODE static void split(float_shape shape, const uint8_t *group, uint32_t window,
                              uint8_t *rows, uint8_t *planes)
{
    __m256i top = shape.bytes == 2 ? split_halves(group, rows) : split_words(group, rows);
    if (shape.spare_bits) {
        write_planes(top, planes + sizeof(uint32_t[CODE_BITS]));
        top = _mm256_srli_epi16(top, 3) & _mm256_set1_epi8(31);
    }
    write_planes(_mm256_min_epu8(_mm256_sub_epi8(top, _mm256_set1_epi8((char)window)),
                                 _mm256_set1_epi8(ESCAPE_CODE)),
                 planes);
}

VECTOR_CODE static inline void join_halves(const uint8_t *rows, __m256i top, uint8_t *group)
{
    __m256i low = order_two(load(rows, 0)), high = order_two(top);
    __m256i rotated[2] = {_mm256_unpacklo_epi8(low, high), _mm256_unpackhi_epi8(low, high)};
    UNROLLED
    for (size_t i = 0; i < 2; i++)
        store(group, i, _mm256_srli_epi16(rotated[i], 1) | _mm256_slli_epi16(rotated[i], 15));
}

VECTOR_CODE static inline void join_words(const uint8_t *rows, __m256i top, uint8_t *group)
{
    __m256i row[4] = {load(rows, 0), load(rows, 1), load(rows, 2), top};
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        row[i] = _mm256_permutevar8x32_epi32(row[i], _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
    __m256i low[2] = {_mm256_unpacklo_epi8(row[0], row[1]), _mm256_unpackhi_epi8(row[0], row[1])};
    __m256i high[2] = {_mm256_unpacklo_epi8(row[2], row[3]), _mm256_unpackhi_epi8(row[2], row[3])};
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        __m256i rotated = i % 2 ? _mm256_unpackhi_epi16(low[i / 2], high[i / 2])
                                : _mm256_unpacklo_epi16(low[i / 2], high[i / 2]);
        store(group, i, _mm256_srli_epi32(rotated, 1) | _mm256_slli_epi32(rotated, 31));
    }
}

VECTOR_CODE static void join(float_shape shape, const uint8_t *rows, const uint8_t *planes,
                             uint32_t window, uint8_t *group)
{
    __m256i codes = read_planes(planes);
    __m256i top = _mm256_andnot_si256(_mm256_cmpeq_epi8(codes, _mm256_set1_epi8(ESCAPE_CODE)),
                                      _mm256_add_epi8(codes, _mm256_set1_epi8((char)window)));
    if (shape.spare_bits)
        top = _mm256_slli_epi16(top, 3) | read_planes(planes + sizeof(uint32_t[CODE_BITS]));
    if (shape.bytes == 2)
        join_halves(rows, top, group);
    else
        join_words(rows, top, group);
}

/* A byte of ones for each element of the group that is the same in both. */
VECTOR_CODE static inline __m256i find_equal(uint32_t element_bytes, const uint8_t *page,
                                             const uint8_t *base)
{
    if (element_bytes == 1)
        return _mm256_cmpeq_epi8(load(page, 0), load(base, 0));
    if (element_bytes == 2)
        return order_two(_mm256_packs_epi16(_mm256_cmpeq_epi16(load(page, 0), load(base, 0)),
                                            _mm256_cmpeq_epi16(load(page, 1), load(base, 1))));
    __m256i equal[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        equal[i] = _mm256_cmpeq_epi32(load(page, i), load(base, i));
    return order_four(_mm256_packs_epi16(_mm256_packs_epi32(equal[0], equal[1]),
                                         _mm256_packs_epi32(equal[2], equal[3])));
}

VECTOR_CODE static uint32_t compare(uint32_t element_bytes, const uint8_t *page,
                                    const uint8_t *base, uint32_t groups, uint32_t *changes)
{
    uint32_t count = 0;
    for (size_t i = 0; i < groups; i++) {
        size_t start = i * GROUP_ELEMENTS * element_bytes;
        changes[i] =
            ~(uint32_t)_mm256_movemask_epi8(find_equal(element_bytes, page + start, base + start));
        count += count_bits(changes[i]);
    }
    return count;
}

const group_codec *codec_avx2(void)
{
    static const group_codec codec = {split, join, compare};
    return __builtin_cpu_supports("avx2") ? &codec : NULL;
}

#else

const group_codec *codec_avx2(void)
{
    return NULL;
}

#endif
