#include "output/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <time.h>

size_t text_decode(const char *text, uint32_t *code_point)
{
    static const uint32_t smallest_of_length[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;

    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    bool is_surrogate = value >= 0xd800 && value <= 0xdfff;
    if (value < smallest_of_length[length] || value > 0x10ffff || is_surrogate)
        return 0;
    *code_point = value;
    return length;
}

static bool is_harmless(uint32_t code_point)
{
    bool controls = code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0);
    bool breaks_or_reorders = (code_point >= 0x2028 && code_point <= 0x202e) ||
                              (code_point >= 0x2066 && code_point <= 0x2069);
    return !controls && !breaks_or_reorders;
}

static void write_escaped(FILE *stream, const char *text)
{
    while (*text) {
        uint32_t code_point;
        size_t length = text_decode(text, &code_point);
        if (length > 0 && is_harmless(code_point)) {
            fwrite(text, 1, length, stream);
            text += length;
        } else {
            fprintf(stream, "\\x%02x", (uint8_t)*text++);
        }
    }
}

static void write_line(FILE *stream, const char *format, va_list arguments)
{
    /* Room for the longest message, name or labels, with the columns before them. */
    char line[10240];
    vsnprintf(line, sizeof line, format, arguments);
    write_escaped(stream, line);
    fputc('\n', stream);
}

void text_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(stdout, format, arguments);
    va_end(arguments);
}

void text_note(const char *format, ...)
{
    fputs("flashstore: ", stderr);
    va_list arguments;
    va_start(arguments, format);
    write_line(stderr, format, arguments);
    va_end(arguments);
}

short_text size_text(uint64_t bytes)
{
    short_text result;
    if (bytes < 1024) {
        snprintf(result.text, sizeof result.text, "%" PRIu64 " B", bytes);
        return result;
    }
    const char *prefix = "KMGTPE";
    double value = (double)bytes / 1024;
    for (; value >= 1023.95; prefix++)
        value /= 1024;
    snprintf(result.text, sizeof result.text, "%.1f %ciB", value, *prefix);
    return result;
}

short_text count_text(uint64_t count, const char *noun)
{
    short_text result;
    snprintf(result.text, sizeof result.text, "%" PRIu64 " %s%s", count, noun,
             count == 1 ? "" : "s");
    return result;
}

short_text time_text(int64_t seconds)
{
    short_text result;
    time_t time = seconds;
    struct tm parts;
    if (!gmtime_r(&time, &parts) || !strftime(result.text, sizeof result.text, "%FT%TZ", &parts))
        snprintf(result.text, sizeof result.text, "@%" PRId64, seconds);
    return result;
}
