/* Numbers as people type them. Each function returns false for anything else, or on overflow. */
#ifndef CLI_INPUT_NUMBERS_H
#define CLI_INPUT_NUMBERS_H

#include <stdbool.h>
#include <stdint.h>

#define DECIMAL_DIGITS "0123456789"

/* Decimal digits alone. */
bool parse_count(const char *text, uint64_t *count);

/* "4096", "64k", "64 KiB", "1.5G", "2gb". Units are powers of 1,024, however they are spelled. */
bool parse_size(const char *text, uint64_t *bytes);

/* "90s", "30m", "1.5h", "7 days", "1h30m", "2w". The unit is not optional. */
bool parse_duration(const char *text, uint64_t *seconds);

#endif
