/* Values for the seeds of the format's targets, and their encodings. */
#ifndef TESTS_FUZZ_FORMAT_SAMPLES_H
#define TESTS_FUZZ_FORMAT_SAMPLES_H

#include "format/object.h"
#include "tests/fuzz/fuzz.h"

static inline object_reference sample_reference(uint8_t number)
{
    return (object_reference){{{1}, number, {number}}, 48, 300, {number}};
}

static inline decoder decoder_of(fuzz_bytes bytes)
{
    return (decoder){.next = bytes.data, .left = bytes.size};
}

/* Empties the encoder into bytes that last as long as the input. */
static inline fuzz_bytes encoded(encoder *out)
{
    require_ok(encode_finish(out));
    fuzz_bytes bytes = {memcpy(fuzz_allocate(out->size), out->bytes, out->size), out->size};
    free(out->bytes);
    *out = (encoder){0};
    return bytes;
}

static inline void require_encoded(encoder *out, fuzz_bytes expected)
{
    require(fuzz_equal(encoded(out), expected.data, expected.size));
}

static inline void seed_encoded(encoder *out)
{
    fuzz_bytes bytes = encoded(out);
    fuzz_seed(bytes.data, bytes.size);
}

#endif
