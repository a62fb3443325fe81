/* Lines for people. Every line is escaped as a whole, so a name can neither drive the terminal nor
 * pose as a second line: control characters, characters that reorder text, and bytes that are not
 * UTF-8 are written as \xNN. */
#ifndef CLI_OUTPUT_TEXT_H
#define CLI_OUTPUT_TEXT_H

#include <stdint.h>
#include <stdio.h>

/* Writes a line, and its newline, to standard output. A failure shows in ferror(stdout). */
void text_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Writes "flashstore: <line>" to standard error. */
void text_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The length in bytes of the UTF-8 character that starts `text`, or 0 if none does. */
size_t text_decode(const char *text, uint32_t *code_point);

/* Returned by value, so that `size_text(bytes).text` can be an argument. */
typedef struct short_text {
    char text[48];
} short_text;

/* "1.5 GiB" */
short_text size_text(uint64_t bytes);

/* "1 file", "2 files" */
short_text count_text(uint64_t count, const char *noun);

/* "2026-01-31T12:00:00Z" */
short_text time_text(int64_t seconds);

#endif
