#include "process/image/entries.h"

#include <string.h>

enum {
    MAGIC_BYTES = 8,
    MORE = 0x80 /* in a byte of a number */
};

/* The low bits of a tag. */
enum {
    WIRE_NUMBER = 0,
    WIRE_64_BITS = 1,
    WIRE_SIZED = 2
};

static bool take(byte_range *from, uint64_t size, byte_range *taken)
{
    if (size > (uint64_t)(from->end - from->start))
        return false;
    *taken = (byte_range){from->start, from->start + size};
    from->start = taken->end;
    return true;
}

static bool take_number(byte_range *from, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 64 && from->start < from->end; shift += 7) {
        uint8_t byte = *from->start++;
        *number |= (uint64_t)(byte & ~MORE) << shift;
        if (!(byte & MORE))
            return true;
    }
    return false;
}

byte_range entries_of(const image_file *file)
{
    return file->size < MAGIC_BYTES
               ? (byte_range){NULL, NULL}
               : (byte_range){file->bytes + MAGIC_BYTES, file->bytes + file->size};
}

bool entries_next(byte_range *entries, byte_range *entry)
{
    uint32_t size;
    if (!take(entries, sizeof size, entry))
        return false;
    memcpy(&size, entry->start, sizeof size);
    return take(entries, size, entry);
}

static bool take_value(byte_range *message, uint64_t wire, entry_field *field)
{
    uint64_t size = wire == WIRE_64_BITS ? 8 : 4;
    if (wire != WIRE_NUMBER)
        return (wire != WIRE_SIZED || take_number(message, &size)) &&
               take(message, size, &field->bytes);
    field->bytes.start = message->start;
    bool is_whole = take_number(message, &field->number);
    field->bytes.end = message->start;
    return is_whole;
}

entry_field entry_find(byte_range message, unsigned field_number)
{
    for (uint64_t tag;;) {
        entry_field field = {.tag = message.start};
        if (!take_number(&message, &tag) || !take_value(&message, tag % 8, &field))
            return (entry_field){0};
        if (tag / 8 == field_number)
            return field;
    }
}

/* A number may be written in more bytes than it needs. */
void entry_set(entry_field field, uint8_t number)
{
    for (uint8_t *byte = field.bytes.start; byte < field.bytes.end; byte++, number = 0)
        *byte = byte + 1 < field.bytes.end ? number | MORE : number;
}
