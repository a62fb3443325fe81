/* CRIU's files other than pages: two magic words, and then entries, each a protocol buffer with its
 * size in front. Bytes that do not parse end the walk. */
#ifndef PROCESS_IMAGE_ENTRIES_H
#define PROCESS_IMAGE_ENTRIES_H

#include <stdio.h>

#include "process/image/file.h"

typedef struct byte_range {
    uint8_t *start;
    uint8_t *end;
} byte_range;

typedef struct entry_field {
    uint8_t *tag;     /* NULL if the message has no such field, and the rest is then zero */
    byte_range bytes; /* of a string or a message, or in which a number is written */
    uint64_t number;
} entry_field;

byte_range entries_of(const image_file *file);

/* Takes the next entry off the front of `entries`. */
bool entries_next(byte_range *entries, byte_range *entry);

entry_field entry_find(byte_range message, unsigned field_number);

/* Changes a number in place, to one below 128. */
void entry_set(entry_field field, uint8_t number);

/* Writes the entry with a string added to its message `outer`, as that one's field `inner`. A
 * reader takes the last of two fields of one number. */
void entry_write_with(FILE *to, byte_range entry, unsigned outer, unsigned inner, const char *text);

/* Writes the entry as it is. */
void entry_write(FILE *to, byte_range entry);

#endif
