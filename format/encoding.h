/* The forms in which a page is stored. Plain data, shared by C and CUDA. docs/format.md has their
 * bytes, and gpu/math/ the arithmetic. */
#ifndef FORMAT_ENCODING_H
#define FORMAT_ENCODING_H

#include "format/page.h"

typedef enum page_encoding {
    ENCODING_PLAIN = 0,
    ENCODING_BFLOAT16 = 1,
    ENCODING_FLOAT16 = 2,
    ENCODING_FLOAT32 = 3,
    /* The elements, of so many bits, that differ from those of another page: its base. */
    ENCODING_DELTA8 = 4,
    ENCODING_DELTA16 = 5,
    ENCODING_DELTA32 = 6,
    ENCODING_COUNT
} page_encoding;

enum {
    MAX_DELTA_DEPTH = 63,
    MAX_CHAIN_LINKS = MAX_DELTA_DEPTH + 1
};

/* How one stored page is encoded. Zeroed, it says that the page is plain. */
typedef struct page_form {
    page_id base;        /* of a delta */
    uint32_t page_bytes; /* after decoding */
    uint8_t encoding;
    /* 0 unless it is a delta. A delta can only be applied to a stored page of a lower depth, so no
     * chain of deltas is longer than this, or runs in a circle. */
    uint8_t depth;
} page_form;

static inline bool encoding_is_delta(uint32_t encoding)
{
    return encoding >= ENCODING_DELTA8;
}

#endif
