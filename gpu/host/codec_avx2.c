/* A vector holds one byte of each of a group's 32 elements, so a row is a vector and a plane is a
 * vector's mask. */
#include "gpu/host/codec.h"

#ifdef __x86_64__

#include <immintrin.h>

#define VECTOR_CODE __attribute__((target("avx2,popcnt")))

enum {
    USUAL_ESCAPES = 3
};

_Static_assert((int)USUAL_ESCAPES <= PAGE_ALIGNMENT, "a coded page leaves that much room");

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

/* A group has few escapes, and nobody can predict how many. So this writes USUAL_ESCAPES bytes in
 * any case. */
VECTOR_CODE static inline void list_escapes(__m256i exponents, uint32_t escapes, uint8_t *list)
{
    uint8_t each[GROUP_ELEMENTS];
    store(each, 0, exponents);
    UNROLLED
    for (int i = 0; i < USUAL_ESCAPES; i++, escapes &= escapes - 1)
        *list++ = each[lowest_bit(escapes | 1U << (GROUP_ELEMENTS - 1))];
    for (; escapes; escapes &= escapes - 1)
        *list++ = each[lowest_bit(escapes)];
}

VECTOR_CODE static inline uint32_t split_as(float_shape shape, const uint8_t *page, uint32_t length,
                                            uint32_t window, uint8_t *coded)
{
    const float_layout layout = float_layout_of(shape, length);
    uint32_t coded_bytes = layout.escapes;
    for (size_t i = 0; i < layout.groups; i++, page += float_group_bytes(shape)) {
        uint8_t *rows = coded + i * float_row_bytes(shape);
        uint8_t *planes = coded + layout.planes + i * float_plane_bytes(shape);
        __m256i top = shape.bytes == 2 ? split_halves(page, rows) : split_words(page, rows);
        if (shape.spare_bits) {
            write_planes(top, planes + sizeof(uint32_t[CODE_BITS]));
            top = _mm256_srli_epi16(top, 3) & _mm256_set1_epi8(31);
        }
        write_planes(_mm256_min_epu8(_mm256_sub_epi8(top, _mm256_set1_epi8((char)window)),
                                     _mm256_set1_epi8(ESCAPE_CODE)),
                     planes);
        uint32_t escapes = floats_escapes_in(planes), first = coded_bytes;
        coded_bytes += count_bits(escapes);
        if (!floats_are_smaller(coded_bytes, length))
            return 0;
        list_escapes(top, escapes, coded + first);
    }
    return coded_bytes;
}

VECTOR_CODE FLATTENED static uint32_t split(uint32_t encoding, const uint8_t *page, uint32_t length,
                                            uint32_t window, uint8_t *coded)
{
    return WITH_CONSTANT_SHAPE(split_as, encoding, page, length, window, coded);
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

/* Takes the list's bytes to the places of the escapes, without a branch. It reads GROUP_ELEMENTS of
 * them. Each half of the vector counts its own escapes. */
VECTOR_CODE static inline __m256i spread_escapes(__m256i is_escape, uint32_t escapes,
                                                 const uint8_t *list)
{
    __m256i sums = _mm256_add_epi8(is_escape, _mm256_slli_si256(is_escape, 1));
    sums = _mm256_add_epi8(sums, _mm256_slli_si256(sums, 2));
    sums = _mm256_add_epi8(sums, _mm256_slli_si256(sums, 4));
    sums = _mm256_add_epi8(sums, _mm256_slli_si256(sums, 8));
    const uint8_t *upper = list + count_bits(escapes & UINT16_MAX);
    /* An escape counts as -1, so the complement of its sum is its number. */
    return _mm256_shuffle_epi8(_mm256_loadu2_m128i((const __m128i *)upper, (const __m128i *)list),
                               ~sums);
}

VECTOR_CODE static inline bool join_as(float_shape shape, const uint8_t *coded,
                                       uint32_t coded_bytes, uint32_t window, uint8_t *page,
                                       uint32_t length)
{
    const float_layout layout = float_layout_of(shape, length);
    /* The last escapes are read from a copy, which has room after them. */
    uint8_t last[2 * GROUP_ELEMENTS] = {0};
    const uint32_t last_start = coded_bytes - at_most(coded_bytes, GROUP_ELEMENTS);
    memcpy(last, coded + last_start, coded_bytes - last_start);
    uint32_t listed = layout.escapes;
    for (size_t i = 0; i < layout.groups && listed <= coded_bytes; i++) {
        const uint8_t *planes = coded + layout.planes + i * float_plane_bytes(shape);
        const __m256i codes = read_planes(planes);
        const __m256i is_escape = _mm256_cmpeq_epi8(codes, _mm256_set1_epi8(ESCAPE_CODE));
        const uint32_t escapes = floats_escapes_in(planes);
        const uint8_t *list = listed < last_start ? coded + listed : last + (listed - last_start);
        __m256i top = _mm256_blendv_epi8(_mm256_add_epi8(codes, _mm256_set1_epi8((char)window)),
                                         spread_escapes(is_escape, escapes, list), is_escape);
        listed += count_bits(escapes);
        if (shape.spare_bits)
            top = _mm256_slli_epi16(top & _mm256_set1_epi8(31), 3) |
                  read_planes(planes + sizeof(uint32_t[CODE_BITS]));
        (shape.bytes == 2 ? join_halves : join_words)(coded + i * float_row_bytes(shape), top,
                                                      page + i * float_group_bytes(shape));
    }
    return listed == coded_bytes;
}

VECTOR_CODE FLATTENED static bool join(uint32_t encoding, const uint8_t *coded,
                                       uint32_t coded_bytes, uint32_t window, uint8_t *page,
                                       uint32_t length)
{
    return WITH_CONSTANT_SHAPE(join_as, encoding, coded, coded_bytes, window, page, length);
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
