/* Bytes as hexadecimal digits. They may be a key's, so both ways take the same time and touch the
 * same memory for any bytes. */
#ifndef FORMAT_HEX_H
#define FORMAT_HEX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Writes 2 * `size` lower-case digits and a terminator. */
void hex_text(char *text, const uint8_t *bytes, size_t size);

/* Reads 2 * `size` digits of either case, all of which must be there to read. False if one is no
 * digit. */
bool hex_parse(uint8_t *bytes, const char *text, size_t size);

#endif
