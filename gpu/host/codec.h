/* Encodes and decodes one page in host memory, to the same bytes as a GPU. Every buffer is aligned
 * to PAGE_ALIGNMENT, and has room up to a multiple of that. Thread-safe. */
#ifndef GPU_HOST_CODEC_H
#define GPU_HOST_CODEC_H

#include "gpu/math/deltas.h"
#include "gpu/math/floats.h"

/* The work on a page's whole groups, as gpu/math/ has it, in some instruction set. */
typedef struct group_codec {
    /* Writes the rows, the planes and the escapes. Returns where those end, or 0 as soon as the
     * page would not shrink. */
    uint32_t (*split)(uint32_t encoding, const uint8_t *page, uint32_t length, uint32_t window,
                      uint8_t *coded);
    /* `coded_bytes` reach at least to the escapes. Returns whether they end with them. */
    bool (*join)(uint32_t encoding, const uint8_t *coded, uint32_t coded_bytes, uint32_t window,
                 uint8_t *page, uint32_t length);
    /* Fills `changes` with a word for each of so many whole groups, and returns the sum of their
     * bits. */
    uint32_t (*compare)(uint32_t element_bytes, const uint8_t *page, const uint8_t *base,
                        uint32_t groups, uint32_t *changes);
} group_codec;

/* In a function that is FLATTENED, this gives each shape a loop of its own, which unrolls. */
#define FLATTENED __attribute__((flatten))
#define WITH_CONSTANT_SHAPE(function, encoding, ...)                                               \
    ((encoding) == ENCODING_FLOAT32   ? function(float_shape_of(ENCODING_FLOAT32), __VA_ARGS__)    \
     : (encoding) == ENCODING_FLOAT16 ? function(float_shape_of(ENCODING_FLOAT16), __VA_ARGS__)    \
                                      : function(float_shape_of(ENCODING_BFLOAT16), __VA_ARGS__))

extern const group_codec codec_portable;

/* NULL if the processor lacks AVX2. */
const group_codec *codec_avx2(void);

const group_codec *codec_best(void);

/* `coded` has room for `length` bytes. Returns how many it used, or 0 if that would not shrink the
 * page. */
uint32_t codec_encode_floats(const group_codec *codec, uint32_t encoding, const uint8_t *page,
                             uint32_t length, uint8_t *coded);

/* The first step to a delta. `changes` has room for a word for each group. */
delta_layout codec_compare(const group_codec *codec, uint32_t encoding, const uint8_t *page,
                           const uint8_t *base, uint32_t length, uint32_t *changes);

void codec_write_delta(delta_layout layout, const uint8_t *page, const uint32_t *changes,
                       uint8_t *delta);

/* Decodes any bytes, of any encoding, to `page`, which for a delta holds the base. Returns false if
 * they are malformed. */
bool codec_decode(const group_codec *codec, uint32_t encoding, const uint8_t *coded,
                  uint32_t coded_bytes, uint8_t *page, uint32_t length);

#endif
