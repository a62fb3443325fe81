#include "process/image/entries.h"

#include <string.h>

enum {
    MAGIC_BYTES = 8,
    SIZED_HEAD_BYTES = 5,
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

static size_t size_of(byte_range range)
{
    return (size_t)(range.end - range.start);
}

/* It always takes SIZED_HEAD_BYTES, for a field number below 16. */
static void write_sized_head(FILE *to, unsigned field_number, size_t size)
{
    fputc((int)(field_number << 3 | WIRE_SIZED), to);
    for (int left = SIZED_HEAD_BYTES - 1; left > 0; left--, size >>= 7)
        fputc((int)(size % MORE) | (left > 1 ? MORE : 0), to);
}

void entry_write(FILE *to, byte_range entry)
{
    fwrite(entry.start - sizeof(uint32_t), sizeof(uint32_t) + size_of(entry), 1, to);
}

void entry_write_with(FILE *to, byte_range entry, unsigned outer, unsigned inner, const char *text)
{
    entry_field message = entry_find(entry, outer);
    const byte_range before = {entry.start, message.tag}, after = {message.bytes.end, entry.end};
    size_t message_size = size_of(message.bytes) + SIZED_HEAD_BYTES + strlen(text);
    uint32_t size = (uint32_t)(size_of(before) + SIZED_HEAD_BYTES + message_size + size_of(after));
    fwrite(&size, sizeof size, 1, to);
    fwrite(before.start, size_of(before), 1, to);
    write_sized_head(to, outer, message_size);
    fwrite(message.bytes.start, size_of(message.bytes), 1, to);
    write_sized_head(to, inner, strlen(text));
    fputs(text, to);
    fwrite(after.start, size_of(after), 1, to);
}
