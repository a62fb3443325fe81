/* The one way in which bytes are parsed and written. Integers are little-endian.
 *
 * Failure is sticky: reading past the end yields zeros and writing without memory does nothing, so
 * a caller checks once, at the end or before it acts on a value. */
#ifndef FORMAT_CURSOR_H
#define FORMAT_CURSOR_H

#include "support/error.h"

typedef struct decoder {
    const uint8_t *next;
    size_t left;
    bool failed;
} decoder;

void decode_bytes(decoder *in, void *bytes, size_t size);

/* Skips `size` bytes, and returns where they are, or NULL on a failure. */
const void *decode_span(decoder *in, size_t size);

uint8_t decode_u8(decoder *in);
uint16_t decode_u16(decoder *in);
uint32_t decode_u32(decoder *in);
uint64_t decode_u64(decoder *in);

/* A count of items that follow, each `item_bytes` or more. Fails, and gives 0, if they cannot all
 * be there, so it is safe to allocate by it. */
uint32_t decode_count(decoder *in, size_t item_bytes);

/* A name of 1 to `room` - 1 bytes, none of them zero. */
void decode_name(decoder *in, char *name, size_t room);

/* Fails the decoder unless `condition` holds. Returns whether it is still good. */
bool decode_require(decoder *in, bool condition);

/* FLASHSTORE_DAMAGED unless every read succeeded and nothing is left. */
MUST_CHECK flashstore_status decode_finish(const decoder *in);

/* Zeroed, it is empty. `bytes` is from malloc(), and the caller's to free. */
typedef struct encoder {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
    bool failed;
} encoder;

/* Makes room for `more` bytes. Do that before encoding a key: growing would leave a copy behind. */
void encode_reserve(encoder *out, size_t more);

void encode_bytes(encoder *out, const void *bytes, size_t size);
void encode_u8(encoder *out, uint8_t value);
void encode_u16(encoder *out, uint16_t value);
void encode_u32(encoder *out, uint32_t value);
void encode_u64(encoder *out, uint64_t value);
void encode_name(encoder *out, const char *name);

/* Replaces the u32 that was encoded when `out->size` was `position`. */
void encode_u32_at(encoder *out, size_t position, uint32_t value);

/* For an encoder that has held keys: wipes its bytes and frees them. */
void encoder_wipe_and_free(encoder *out);

/* FLASHSTORE_NO_MEMORY unless every write succeeded. */
MUST_CHECK flashstore_status encode_finish(const encoder *out);

#endif
