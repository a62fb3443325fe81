#include "format/cursor.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "support/array.h"
#include "support/secret.h"

bool decode_require(decoder *in, bool condition)
{
    if (!condition)
        in->failed = true;
    return !in->failed;
}

const void *decode_span(decoder *in, size_t size)
{
    if (!decode_require(in, size <= in->left))
        return NULL;
    in->next += size;
    in->left -= size;
    return in->next - size;
}

void decode_bytes(decoder *in, void *bytes, size_t size)
{
    const void *source = decode_span(in, size);
    if (source)
        memcpy(bytes, source, size);
    else
        memset(bytes, 0, size);
}

static uint64_t decode_integer(decoder *in, size_t size)
{
    uint64_t value = 0;
    decode_bytes(in, &value, size);
    return le64toh(value);
}

uint8_t decode_u8(decoder *in)
{
    return (uint8_t)decode_integer(in, 1);
}

uint16_t decode_u16(decoder *in)
{
    return (uint16_t)decode_integer(in, 2);
}

uint32_t decode_u32(decoder *in)
{
    return (uint32_t)decode_integer(in, 4);
}

uint64_t decode_u64(decoder *in)
{
    return decode_integer(in, 8);
}

uint32_t decode_count(decoder *in, size_t item_bytes)
{
    uint32_t count = decode_u32(in);
    return decode_require(in, item_bytes == 0 || count <= in->left / item_bytes) ? count : 0;
}

void decode_name(decoder *in, char *name, size_t room)
{
    size_t length = decode_u16(in);
    if (!decode_require(in, length > 0 && length < room))
        length = 0;
    decode_bytes(in, name, length);
    name[length] = '\0';
    decode_require(in, strlen(name) == length);
}

flashstore_status decode_finish(const decoder *in)
{
    return in->failed || in->left ? FAIL(FLASHSTORE_DAMAGED, "its contents are malformed")
                                  : FLASHSTORE_OK;
}

void encode_reserve(encoder *out, size_t more)
{
    if (more > out->capacity - out->size &&
        ARRAY_RESERVE(out->bytes, out->capacity, out->size + more) != FLASHSTORE_OK)
        out->failed = true;
}

void encode_bytes(encoder *out, const void *bytes, size_t size)
{
    encode_reserve(out, size);
    if (out->failed || size == 0)
        return;
    memcpy(out->bytes + out->size, bytes, size);
    out->size += size;
}

static void encode_integer(encoder *out, uint64_t value, size_t size)
{
    value = htole64(value);
    encode_bytes(out, &value, size);
}

void encode_u8(encoder *out, uint8_t value)
{
    encode_integer(out, value, 1);
}

void encode_u16(encoder *out, uint16_t value)
{
    encode_integer(out, value, 2);
}

void encode_u32(encoder *out, uint32_t value)
{
    encode_integer(out, value, 4);
}

void encode_u64(encoder *out, uint64_t value)
{
    encode_integer(out, value, 8);
}

void encode_name(encoder *out, const char *name)
{
    size_t length = strlen(name);
    encode_u16(out, (uint16_t)length);
    encode_bytes(out, name, length);
}

void encode_u32_at(encoder *out, size_t position, uint32_t value)
{
    value = htole32(value);
    if (!out->failed)
        memcpy(out->bytes + position, &value, sizeof value);
}

void encoder_wipe_and_free(encoder *out)
{
    if (out->bytes)
        secret_wipe(out->bytes, out->size);
    free(out->bytes);
}

flashstore_status encode_finish(const encoder *out)
{
    return out->failed ? FAIL_NO_MEMORY() : FLASHSTORE_OK;
}
