/* Reads settings as people save them, with a byte-order mark, CRLF or a last newline. Also makes a
 * server's words safe to quote in a message. */
#ifndef BACKENDS_HTTP_TEXT_H
#define BACKENDS_HTTP_TEXT_H

#include "support/error.h"

/* A stretch of someone else's memory. It need not end with a zero byte. */
typedef struct text {
    const char *start;
    size_t length;
} text;

/* These leave out a byte-order mark, and white space at both ends. NULL gives an empty text. */
text text_trimmed(const char *start, size_t length);
text text_of(const char *string);
text text_of_variable(const char *name);

bool text_is(text some, const char *string);

/* The same in capitals or not. */
bool text_is_word(text some, const char *word);

/* Returns what is before the first `separator`, and leaves in `rest` what is after it. */
text text_split(text *rest, char separator);

/* Makes a string of it. The failure, if it does not fit, names `what` and does not quote it. */
MUST_CHECK flashstore_status text_copy(char *string, size_t room, text some, const char *what);

/* Makes a string of as much as fits, with spaces for control characters. */
void text_show(char *string, size_t room, text some);

/* Whether it can be the value of a header. */
bool text_fits_header(text some);

/* What a file holds, in memory that is kept from core dumps. Zeroed, it is empty. */
typedef struct text_file {
    text contents;
    void *memory;
    size_t memory_bytes;
} text_file;

/* Reads a regular file of up to 16 MiB. FLASHSTORE_NOT_FOUND if it is missing or out of reach. */
MUST_CHECK flashstore_status text_file_read(const char *path, text_file *file);
MUST_CHECK flashstore_status text_file_read_open(int descriptor, const char *name, text_file *file);
void text_file_free(text_file *file);

#endif
