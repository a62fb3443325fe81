#include "input/numbers.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool parse_count(const char *text, uint64_t *count)
{
    if (!*text || text[strspn(text, DECIMAL_DIGITS)])
        return false;
    errno = 0;
    *count = strtoull(text, NULL, 10);
    return errno == 0;
}

static bool parse_unit(const char *text, uint64_t *unit_bytes)
{
    static const char prefixes[] = "kmgtp";
    const char *prefix = *text ? strchr(prefixes, tolower((unsigned char)*text)) : NULL;
    *unit_bytes = prefix ? UINT64_C(1024) << (10 * (prefix - prefixes)) : 1;
    if (prefix)
        text += tolower((unsigned char)text[1]) == 'i' ? 2 : 1;
    return !*text || strcasecmp(text, "b") == 0;
}

bool parse_size(const char *text, uint64_t *bytes)
{
    char *end;
    long double number = strtold(text, &end);
    /* strtold() also takes signs, exponents, hexadecimal and "inf". */
    if (end == text || end != text + strspn(text, DECIMAL_DIGITS "."))
        return false;

    uint64_t unit_bytes;
    if (!parse_unit(end + strspn(end, " "), &unit_bytes))
        return false;
    number *= (long double)unit_bytes;
    if (number >= 0x1p64L)
        return false;
    *bytes = (uint64_t)number;
    return true;
}
