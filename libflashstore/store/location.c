#include "libflashstore/store/location.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "backends/storage/s3/s3_storage.h"
#include "support/array.h"

#define ROCKSDB_SCHEME "rocksdb://"

static flashstore_status fail_too_long(const char *text)
{
    return FAIL(FLASHSTORE_INVALID, "'%.60s...' is over %d bytes long", text, PATH_MAX - 1);
}

static flashstore_status add_spelling(location *parsed, const char *text)
{
    char *spelling;
    if (asprintf(&spelling, "%s%s", parsed->kind == LOCATION_ROCKSDB ? ROCKSDB_SCHEME : "", text) <
        0)
        return FAIL_NO_MEMORY();
    if (parsed->count == MAX_SPELLINGS ||
        (parsed->count > 0 && strcmp(location_real(parsed), spelling) == 0))
        free(parsed->spellings[--parsed->count]);
    parsed->spellings[parsed->count++] = spelling;
    return FLASHSTORE_OK;
}

/* `path` is absolute, and here the root is "". */
static void resolve_links(char path[PATH_MAX])
{
    char real[PATH_MAX];
    if (*path && realpath(path, real))
        snprintf(path, PATH_MAX, "%s", real[1] ? real : "");
}

/* Appends the components of `rest` to `path`, resolving "." and "..". */
static flashstore_status append_parts(char path[PATH_MAX], const char *rest)
{
    for (const char *part = rest; *part; part += *part == '/') {
        size_t length = strcspn(part, "/"), used = strlen(path);
        if (length == 2 && strncmp(part, "..", 2) == 0) {
            /* As the kernel does it: up from where a link leads, not from the link. */
            resolve_links(path);
            if (*path)
                *strrchr(path, '/') = '\0';
        } else if (length > 1 || (length == 1 && *part != '.')) {
            if (used + 1 + length >= PATH_MAX)
                return fail_too_long(rest);
            snprintf(path + used, PATH_MAX - used, "/%.*s", (int)length, part);
        }
        part += length;
    }
    return FLASHSTORE_OK;
}

static flashstore_status make_absolute(const char *text, char path[PATH_MAX])
{
    char start[PATH_MAX] = "";
    /* Neither the shell, in --authority=~/keys, nor a configuration file expands the tilde. */
    const char *home = text[0] == '~' && (!text[1] || text[1] == '/') ? getenv("HOME") : NULL;
    if (home && *home == '/') {
        snprintf(start, sizeof start, "%s", home);
        text++;
    } else if (*text != '/' && !getcwd(start, sizeof start)) {
        return fail_errno(errno, "cannot tell where '%s' is, for want of a working directory",
                          text);
    }
    *path = '\0';
    TRY(append_parts(path, start));
    return append_parts(path, text);
}

static flashstore_status parse_path(const char *text, location *parsed)
{
    char typed[PATH_MAX] = "", head[PATH_MAX], spelling[PATH_MAX];
    TRY(make_absolute(text, typed));
    TRY(add_spelling(parsed, *typed ? typed : "/"));
    for (const char *rest = typed; *rest;) {
        rest += 1 + strcspn(rest + 1, "/");
        snprintf(head, sizeof head, "%.*s", (int)(rest - typed), typed);
        resolve_links(head);
        if (snprintf(spelling, sizeof spelling, "%s%s", head, rest) >= (int)sizeof spelling)
            return fail_too_long(text);
        TRY(add_spelling(parsed, *spelling ? spelling : "/"));
    }
    return FLASHSTORE_OK;
}

/* `rest` follows "file://". A '%' that starts no escape is itself, as in a path pasted in. */
static flashstore_status parse_file_url(const char *url, const char *rest, location *parsed)
{
    if (strncasecmp(rest, "localhost/", strlen("localhost/")) == 0)
        rest += strlen("localhost");
    if (*rest != '/' && *rest != '.' && *rest != '~')
        return FAIL(FLASHSTORE_INVALID, "'%s' names a host or nothing: write file:///PATH", url);
    char path[PATH_MAX] = "", *end = path;
    for (; *rest; rest++) {
        if (*rest == '%' && isxdigit((uint8_t)rest[1]) && isxdigit((uint8_t)rest[2])) {
            *end = (char)strtol((char[]){rest[1], rest[2], '\0'}, NULL, 16);
            rest += 2;
        } else {
            *end = *rest;
        }
        if (!*end++)
            return FAIL(FLASHSTORE_INVALID, "'%s' has a zero byte in its path", url);
    }
    *end = '\0';
    return parse_path(path, parsed);
}

/* Everything after the scheme is the path, with no escapes. */
static flashstore_status parse_rocksdb_url(const char *path, location *parsed)
{
    parsed->kind = LOCATION_ROCKSDB;
    return *path ? parse_path(path, parsed)
                 : FAIL(FLASHSTORE_INVALID, "rocksdb:// names no folder: write rocksdb://PATH");
}

static flashstore_status parse_s3_url(const char *url, location *parsed)
{
    parsed->kind = LOCATION_S3;
    TRY(s3_canonical_location(url, &parsed->spellings[0]));
    parsed->count = 1;
    return FLASHSTORE_OK;
}

static bool has_scheme(const char *text, size_t length, const char *scheme)
{
    return length == strlen(scheme) && strncasecmp(text, scheme, length) == 0;
}

static flashstore_status check_length(const char *text)
{
    if (!*text)
        return FAIL(FLASHSTORE_INVALID, "a location is empty");
    return strlen(text) < PATH_MAX ? FLASHSTORE_OK : fail_too_long(text);
}

static bool is_url(const char *text)
{
    size_t length = strcspn(text, ":/");
    return length > 0 && strncmp(text + length, "://", 3) == 0;
}

flashstore_status location_parse_own(const char *text, location *parsed)
{
    *parsed = (location){.kind = LOCATION_DIRECTORY};
    TRY(check_length(text));
    if (!is_url(text))
        return parse_path(text, parsed);
    size_t length = strcspn(text, ":");
    if (has_scheme(text, length, "file"))
        return parse_file_url(text, text + length + 3, parsed);
    if (has_scheme(text, length, "s3"))
        return parse_s3_url(text, parsed);
    if (has_scheme(text, length, "rocksdb"))
        return parse_rocksdb_url(text + length + 3, parsed);
    if (has_scheme(text, length, "memory")) {
        parsed->kind = LOCATION_MEMORY;
        return add_spelling(parsed, "memory://");
    }
    if (has_scheme(text, length, "vault"))
        return FAIL(FLASHSTORE_INVALID,
                    "vault:// keeps keys, not stores: name it as the authority");
    if (has_scheme(text, length, "secret"))
        return FAIL(FLASHSTORE_INVALID,
                    "secret:// wraps keys, not stores: name it as the authority");
    /* Only the scheme is quoted: the rest of a URL can hold a password. */
    return FAIL(FLASHSTORE_UNSUPPORTED,
                "flashstore has no %.*s:// storage: use a path, file://, s3://, rocksdb:// or "
                "memory://",
                (int)length, text);
}

/* Whether a path component is what remains of "SCHEME://". A single letter is a drive. As the last
 * component, only one of flashstore's own schemes counts. */
static bool was_scheme(const char *part, size_t length, bool is_last)
{
    static const char *const ours[] = {"file:", "memory:", "rocksdb:", "s3:", "secret:", "vault:"};
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        if (has_scheme(part, length, ours[i]))
            return true;
    if (is_last || length < 3 || part[length - 1] != ':' || !isalpha((uint8_t)*part))
        return false;
    for (size_t i = 0; i < length; i++)
        if (!isalnum((uint8_t)part[i]) && !strchr("+-.:", part[i]))
            return false;
    return true;
}

static flashstore_status refuse_former_url(const char *path)
{
    for (const char *part = path; *part;) {
        size_t length = strcspn(part, "/");
        const char *next = part + length + strspn(part + length, "/");
        if (was_scheme(part, length, !*next))
            return FAIL(FLASHSTORE_INVALID,
                        "a location has a folder named '%.*s', which is what pathlib and abspath() "
                        "make of a URL: pass %.*s//... as a plain string; or, to use such a folder "
                        "that exists, write file:// before its absolute path",
                        (int)length, part, (int)length, part);
        part = next;
    }
    return FLASHSTORE_OK;
}

/* Such as rclone's "s3:bucket/x". */
static flashstore_status refuse_url_without_slashes(const char *path)
{
    static const char *const schemes[] = {"rocksdb:", "s3:", "secret:", "vault:"};
    size_t length = strcspn(path, ":") + 1;
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (has_scheme(path, length, schemes[i]))
            return FAIL(FLASHSTORE_INVALID,
                        "a location starts with %s and no slashes: write %s// for a URL, or put ./ "
                        "before a folder's name",
                        schemes[i], schemes[i]);
    return FLASHSTORE_OK;
}

flashstore_status location_parse_name(const char *text, location *parsed)
{
    TRY(location_parse_own(text, parsed));
    if (is_url(text))
        return FLASHSTORE_OK;
    TRY(refuse_former_url(text));
    return refuse_url_without_slashes(text);
}

flashstore_status location_parse(const char *text, location *parsed)
{
    TRY(location_parse_name(text, parsed));
    /* Path.as_uri() writes file:// too. */
    const char *folder = is_url(text) ? location_folder(parsed) : NULL;
    return folder && access(folder, F_OK) != 0 ? refuse_former_url(folder) : FLASHSTORE_OK;
}

flashstore_status location_of_plug_in(const char *name, location *parsed)
{
    *parsed = (location){.kind = LOCATION_CUSTOM};
    TRY(check_length(name));
    return add_spelling(parsed, name);
}

void location_free(location *parsed)
{
    while (parsed->count > 0)
        free(parsed->spellings[--parsed->count]);
}

const char *location_folder(const location *parsed)
{
    if (parsed->kind == LOCATION_ROCKSDB)
        return location_real(parsed) + strlen(ROCKSDB_SCHEME);
    return parsed->kind == LOCATION_DIRECTORY ? location_real(parsed) : NULL;
}

bool location_contains(const location *outer, const location *inner)
{
    const char *folder = location_folder(outer), *path = location_folder(inner);
    if (!folder || !path)
        return false;
    size_t length = folder[1] ? strlen(folder) : 0;
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}
