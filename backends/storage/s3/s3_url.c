#include "backends/storage/s3/s3_url.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "backends/storage/s3/s3_storage.h"
#include "support/array.h"

#define SCHEME "s3://"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

enum {
    MAX_TIMEOUT_SECONDS = 86400
};

flashstore_status s3_url_set_endpoint(s3_url *url, const char *what, const char *value)
{
    TRY(http_url_parse(what, value, &url->endpoint));
    char *path = url->endpoint.path;
    for (size_t length = strlen(path); length > 0 && path[length - 1] == '/';)
        path[--length] = '\0';
    if (strchr(path, '?'))
        return FAIL(FLASHSTORE_INVALID, "%s has a '?' in it: join settings with '&'", what);
    return FLASHSTORE_OK;
}

flashstore_status s3_url_set_region(s3_url *url, const char *what, const char *value)
{
    if (!*value || value[strspn(value, NAME_CHARACTERS)] || strlen(value) >= sizeof url->region)
        return FAIL(FLASHSTORE_INVALID, "%s is '%.100s', not a region such as us-east-1", what,
                    value);
    snprintf(url->region, sizeof url->region, "%s", value);
    return FLASHSTORE_OK;
}

flashstore_status s3_url_set_addressing(s3_url *url, const char *what, const char *value)
{
    static const char *const words[] = {[S3_ADDRESSING_AUTO] = "auto",
                                        [S3_ADDRESSING_PATH] = "path",
                                        [S3_ADDRESSING_VIRTUAL] = "virtual"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(value, words[i]) == 0) {
            url->addressing = (s3_addressing)i;
            return FLASHSTORE_OK;
        }
    }
    return FAIL(FLASHSTORE_INVALID, "%s is '%.100s': choose auto, path or virtual", what, value);
}

static flashstore_status set_client(s3_url *url, const char *what, const char *value)
{
    url->libs3 = strcasecmp(value, "libs3") == 0;
    if (!url->libs3 && strcasecmp(value, "curl") != 0 && strcasecmp(value, "libcurl") != 0)
        return FAIL(FLASHSTORE_INVALID, "%s is '%.100s': choose curl or libs3", what, value);
    return FLASHSTORE_OK;
}

static flashstore_status set_profile(s3_url *url, const char *what, const char *value)
{
    if (!*value || strlen(value) >= sizeof url->profile)
        return FAIL(FLASHSTORE_INVALID, "%s must have 1 to %zu bytes", what,
                    sizeof url->profile - 1);
    snprintf(url->profile, sizeof url->profile, "%s", value);
    return FLASHSTORE_OK;
}

static flashstore_status set_timeout(s3_url *url, const char *what, const char *value)
{
    char *unit;
    long seconds = strtol(value, &unit, 10);
    if (seconds < 1 || seconds > MAX_TIMEOUT_SECONDS || (*unit && strcmp(unit, "s") != 0))
        return FAIL(FLASHSTORE_INVALID, "%s is '%.100s': give 1 to %d seconds", what, value,
                    MAX_TIMEOUT_SECONDS);
    url->timeout_seconds = (uint32_t)seconds;
    return FLASHSTORE_OK;
}

static flashstore_status set_flag(bool *flag, const char *what, const char *value)
{
    *flag = strcasecmp(value, "true") == 0;
    if (!*flag && strcasecmp(value, "false") != 0)
        return FAIL(FLASHSTORE_INVALID, "%s is '%.100s': choose true or false", what, value);
    return FLASHSTORE_OK;
}

static flashstore_status set_checksum(s3_url *url, const char *what, const char *value)
{
    return set_flag(&url->checksum, what, value);
}

static flashstore_status set_requester_pays(s3_url *url, const char *what, const char *value)
{
    return set_flag(&url->requester_pays, what, value);
}

static flashstore_status parse_setting(char *setting, s3_url *url)
{
    static const struct {
        const char *name;
        flashstore_status (*set)(s3_url *url, const char *what, const char *value);
    } known[] = {{"addressing", s3_url_set_addressing},
                 {"checksum", set_checksum},
                 {"client", set_client},
                 {"endpoint", s3_url_set_endpoint},
                 {"profile", set_profile},
                 {"region", s3_url_set_region},
                 {"requester_pays", set_requester_pays},
                 {"timeout", set_timeout}};
    const char *name = strsep(&setting, "=");
    if (setting)
        url_unescape(setting);
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        char what[64];
        snprintf(what, sizeof what, "the s3:// URL's %s", known[i].name);
        if (strcasecmp(name, known[i].name) == 0)
            return known[i].set(url, what, setting ? setting : "");
    }
    return FAIL(FLASHSTORE_INVALID,
                "an s3:// URL has no setting '%.60s': there are addressing, checksum, client, "
                "endpoint, profile, region, requester_pays and timeout",
                name);
}

static flashstore_status add_to_prefix(const char *part, s3_url *url)
{
    size_t used = strlen(url->prefix);
    if (strcmp(part, "..") == 0) {
        if (used == 0)
            return FAIL(FLASHSTORE_INVALID, "'..' leads out of the bucket %s", url->bucket);
        for (used--; used > 0 && url->prefix[used - 1] != '/';)
            used--;
        url->prefix[used] = '\0';
    } else if (*part && strcmp(part, ".") != 0) {
        if (used + strlen(part) + 1 > S3_MAX_PREFIX_BYTES)
            return FAIL(FLASHSTORE_INVALID, "the prefix in the bucket %s is over %d bytes long",
                        url->bucket, S3_MAX_PREFIX_BYTES - 1);
        snprintf(url->prefix + used, sizeof url->prefix - used, "%s/", part);
    }
    return FLASHSTORE_OK;
}

static flashstore_status set_bucket(const char *name, const char *rest, s3_url *url)
{
    /* A secret key can hold a '/', so the '@' may come later. */
    if (strchr(name, '@') || (strchr(name, ':') && rest && strchr(rest, '@')))
        return FAIL(FLASHSTORE_INVALID, "an s3:// URL takes no credentials: set AWS_ACCESS_KEY_ID "
                                        "and AWS_SECRET_ACCESS_KEY");
    if (!*name || *name == '.' || name[strspn(name, NAME_CHARACTERS ".")] ||
        strlen(name) > S3_MAX_BUCKET_BYTES)
        return FAIL(FLASHSTORE_INVALID,
                    "'%.100s' is not a bucket's name: write s3://BUCKET/PREFIX, and name the "
                    "server in AWS_ENDPOINT_URL",
                    name);
    snprintf(url->bucket, sizeof url->bucket, "%s", name);
    return FLASHSTORE_OK;
}

static flashstore_status parse_after_scheme(char *query, s3_url *url)
{
    for (const char *at = query; *at; at++) {
        if ((uint8_t)*at < ' ' || *at == '\x7f')
            return FAIL(FLASHSTORE_INVALID, "the s3:// URL holds the control character 0x%02x",
                        (unsigned)*at);
    }
    char *path = strsep(&query, "?");
    const char *bucket = strsep(&path, "/");
    TRY(set_bucket(bucket, path, url));
    while (path)
        TRY(add_to_prefix(strsep(&path, "/"), url));
    while (query) {
        char *setting = strsep(&query, "&");
        if (*setting)
            TRY(parse_setting(setting, url));
    }
    return FLASHSTORE_OK;
}

static flashstore_status parse_up_to_fragment(const char *text, s3_url *url)
{
    *url = (s3_url){0};
    if (strncasecmp(text, SCHEME, strlen(SCHEME)) != 0)
        return FAIL(FLASHSTORE_INVALID, "an S3 location starts with " SCHEME);
    text += strlen(SCHEME);
    char *copy = strndup(text, strcspn(text, "#"));
    if (!copy)
        return FAIL_NO_MEMORY();
    flashstore_status status = parse_after_scheme(copy, url);
    free(copy);
    return status;
}

flashstore_status s3_url_parse(const char *text, s3_url *url)
{
    TRY(parse_up_to_fragment(text, url));
    if (strchr(text, '#'))
        return FAIL(FLASHSTORE_INVALID, "an s3:// URL cannot hold a '#': choose another prefix");
    return FLASHSTORE_OK;
}

flashstore_status s3_canonical_location(const char *text, char **location)
{
    s3_url url;
    TRY(parse_up_to_fragment(text, &url));
    const http_url *server = &url.endpoint;
    char endpoint[sizeof *server + 32] = "";
    if (*server->host)
        snprintf(endpoint, sizeof endpoint, "?endpoint=%s://%s%s", http_url_scheme(server),
                 server->authority, server->path);
    int length = (int)strlen(url.prefix);
    /* A record that was set aside is named by its location, a '#' and its store's id. */
    if (asprintf(location, SCHEME "%s%s%.*s%s%s", url.bucket, length ? "/" : "",
                 length ? length - 1 : 0, url.prefix, endpoint, strchrnul(text, '#')) >= 0)
        return FLASHSTORE_OK;
    *location = NULL;
    return FAIL_NO_MEMORY();
}
