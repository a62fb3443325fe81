/* What users type for a store, an authority or a server. What it comes to stands for itself. */
#include "libflashstore/store/location.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "backends/authority/vault/vault_url.h"
#include "backends/http/url.h"
#include "backends/storage/s3/s3_url.h"
#include "tests/fuzz/fuzz.h"

char *__real_realpath(const char *path, char *real);

/* A simulated file system, with one link. */
char *__wrap_realpath(const char *path, char *real)
{
    if (!fuzz_is_in_target())
        return __real_realpath(path, real);
    errno = ENOENT;
    return strcmp(path, "/link") == 0 ? memcpy(real, "/real/place", sizeof "/real/place") : NULL;
}

static bool parse_location(const char *typed)
{
    location parsed, again = {0};
    bool accepted = location_parse(typed, &parsed) == FLASHSTORE_OK;
    if (accepted && strlen(location_real(&parsed)) < PATH_MAX) {
        require_ok(location_parse_own(location_real(&parsed), &again));
        require(strcmp(location_real(&parsed), location_real(&again)) == 0);
        require(!location_folder(&parsed) || location_contains(&parsed, &again));
    }
    location_free(&parsed);
    location_free(&again);
    return accepted;
}

static bool parse_vault(const char *typed)
{
    vault_url url, again;
    if (vault_url_parse(typed, &url) != FLASHSTORE_OK)
        return false;
    require_ok(vault_url_parse(url.text, &again));
    require(strcmp(url.text, again.text) == 0);
    return true;
}

static bool parse_server(const char *typed)
{
    http_url url, again;
    if (http_url_parse("it", typed, &url) != FLASHSTORE_OK)
        return false;
    char whole[sizeof url + 8];
    snprintf(whole, sizeof whole, "%s://%s%s", http_url_scheme(&url), url.authority, url.path);
    require_ok(http_url_parse("it", whole, &again));
    require(memcmp(&url, &again, sizeof url) == 0);
    require(!http_host_is_loopback(url.host) || http_host_is_address(url.host) ||
            strstr(url.host, "localhost"));
    return true;
}

bool fuzz_one(fuzz_bytes input)
{
    const char *typed = fuzz_string(input);
    char *escaped = url_escape(fuzz_allocate(ESCAPED_BYTES(strlen(typed))), typed, "/");
    url_unescape(escaped);
    require(strcmp(escaped, typed) == 0);
    int kinds = s3_url_parse(typed, &(s3_url){0}) == FLASHSTORE_OK;
    return kinds + parse_location(typed) + parse_vault(typed) + parse_server(typed) > 0;
}

void fuzz_make_seeds(void)
{
    fuzz_seed_text("/link/../a b/./c/");
    fuzz_seed_text("~/store");
    fuzz_seed_text("file:///cwd/c:/s3:bucket");
    fuzz_seed_text("file://localhost/link/a%20b");
    fuzz_seed_text("rocksdb://./db");
    fuzz_seed_text("memory://");
    fuzz_seed_text("S3://bucket/a/../b?endpoint=http%3A//127.0.0.1:9/p/&region=r&timeout=5s");
    fuzz_seed_text("s3://bucket?client=libs3&addressing=path&profile=p#aside");
    fuzz_seed_text("vault://secret//flashstore/");
    fuzz_seed_text("https://[::1]:8200/path?query");
}
