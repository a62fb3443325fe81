#include "backends/http/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/array.h"
#include "support/secret.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    MAX_FILE_BYTES = 16 << 20
};

static bool is_space(char character)
{
    return character == ' ' || (character >= '\t' && character <= '\r');
}

static bool is_control(char character)
{
    return (uint8_t)character < ' ' || character == '\x7f';
}

text text_trimmed(const char *start, size_t length)
{
    if (!start)
        return (text){"", 0};
    const char *end = start + length;
    if (length >= strlen(BYTE_ORDER_MARK) &&
        memcmp(start, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        start += strlen(BYTE_ORDER_MARK);
    while (start < end && is_space(*start))
        start++;
    while (start < end && is_space(end[-1]))
        end--;
    return (text){start, (size_t)(end - start)};
}

text text_of(const char *string)
{
    return text_trimmed(string, string ? strlen(string) : 0);
}

text text_of_variable(const char *name)
{
    return text_of(secure_getenv(name));
}

bool text_is(text some, const char *string)
{
    return some.length == strlen(string) &&
           (some.length == 0 || memcmp(some.start, string, some.length) == 0);
}

bool text_is_word(text some, const char *word)
{
    return some.length == strlen(word) &&
           (some.length == 0 || strncasecmp(some.start, word, some.length) == 0);
}

text text_split(text *rest, char separator)
{
    text first = *rest;
    const char *found = rest->length ? memchr(rest->start, separator, rest->length) : NULL;
    if (found)
        first.length = (size_t)(found - rest->start);
    *rest = found ? (text){found + 1, rest->length - first.length - 1} : (text){"", 0};
    return first;
}

flashstore_status text_copy(char *string, size_t room, text some, const char *what)
{
    if (some.length >= room)
        return FAIL(FLASHSTORE_INVALID, "%s is over %zu bytes long", what, room - 1);
    if (some.length > 0)
        memmove(string, some.start, some.length);
    string[some.length] = '\0';
    return FLASHSTORE_OK;
}

void text_show(char *string, size_t room, text some)
{
    size_t length = min_u64(some.length, room - 1);
    for (size_t i = 0; i < length; i++)
        string[i] = (char)(is_control(some.start[i]) ? ' ' : some.start[i]);
    string[length] = '\0';
}

bool text_fits_header(text some)
{
    for (size_t i = 0; i < some.length; i++)
        if (is_control(some.start[i]))
            return false;
    return true;
}

flashstore_status text_file_read_open(int descriptor, const char *name, text_file *file)
{
    *file = (text_file){0};
    struct stat about;
    if (fstat(descriptor, &about) != 0)
        return fail_errno(errno, "cannot read %s", name);
    /* /dev/null is the usual way to name no file. */
    if (S_ISCHR(about.st_mode))
        return FLASHSTORE_OK;
    if (!S_ISREG(about.st_mode) || about.st_size > MAX_FILE_BYTES)
        return FAIL(FLASHSTORE_INVALID, "%s is not a regular file of at most 16 MiB", name);
    size_t size = (size_t)about.st_size, filled = 0;
    if (!(file->memory = secret_allocate(file->memory_bytes = size + 1)))
        return FAIL_NO_MEMORY();
    for (ssize_t got = 1; got != 0 && filled < size;) {
        got = pread(descriptor, (char *)file->memory + filled, size - filled, (off_t)filled);
        if (got >= 0) {
            filled += (size_t)got;
        } else if (errno != EINTR) {
            flashstore_status status = fail_errno(errno, "cannot read %s", name);
            text_file_free(file);
            return status;
        }
    }
    file->contents = text_trimmed(file->memory, filled);
    return FLASHSTORE_OK;
}

flashstore_status text_file_read(const char *path, text_file *file)
{
    *file = (text_file){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0) {
        bool missing = errno == ENOENT || errno == ENOTDIR || errno == EACCES;
        flashstore_status status = fail_errno(errno, "cannot read %s", path);
        return missing ? FLASHSTORE_NOT_FOUND : status;
    }
    flashstore_status status = text_file_read_open(descriptor, path, file);
    close(descriptor);
    return status;
}

void text_file_free(text_file *file)
{
    secret_free(file->memory, file->memory_bytes);
    *file = (text_file){0};
}
