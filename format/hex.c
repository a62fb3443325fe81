#include "format/hex.h"

/* All ones if `value` is from `least` to `most`, and otherwise 0. */
static unsigned mask_within(unsigned value, unsigned least, unsigned most)
{
    return (((value - least) | (most - value)) >> 31) - 1;
}

void hex_text(char *text, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < 2 * size; i++) {
        unsigned digit = (unsigned)bytes[i / 2] >> (i % 2 ? 0 : 4) & 15;
        *text++ = (char)('0' + digit + (mask_within(digit, 10, 15) & ('a' - '0' - 10)));
    }
    *text = '\0';
}

bool hex_parse(uint8_t *bytes, const char *text, size_t size)
{
    unsigned valid = 1, value = 0;
    for (size_t i = 0; i < 2 * size; i++) {
        unsigned typed = (uint8_t)text[i], lower = typed | 0x20;
        unsigned is_number = mask_within(typed, '0', '9'), is_letter = mask_within(lower, 'a', 'f');
        valid &= is_number | is_letter;
        value = value << 4 | (is_number & (typed - '0')) | (is_letter & (lower - 'a' + 10));
        bytes[i / 2] = (uint8_t)value;
    }
    return valid;
}
