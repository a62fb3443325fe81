/* The storage against a real server: run it under tests/servers/with_s3.py. */
#include <flashstore/sys/s3.h>

#include <stdio.h>

#include "tests/backends/storage/blocking.h"

static flashstore_storage open_bucket(const char *rest)
{
    const char *bucket = getenv("FLASHSTORE_TEST_S3");
    require(bucket && getenv("AWS_ENDPOINT_URL"));
    char url[256];
    snprintf(url, sizeof url, "%s/%s", bucket, rest);
    flashstore_storage storage = {.struct_size = sizeof storage};
    assert_ok(flashstore_s3_open(url, NULL, &storage));
    return storage;
}

static void check(const char *rest)
{
    flashstore_storage storage = open_bucket(rest);
    assert_conforms(&storage);
    flashstore_storage_close(&storage);
}

static void libcurl_conforms(void **state)
{
    (void)state;
    check("curl?timeout=120");
}

static void libs3_conforms(void **state)
{
    (void)state;
    if (!HAVE_LIBS3)
        skip();
    check("libs3?client=libs3&timeout=120");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libcurl_conforms),
        cmocka_unit_test(libs3_conforms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
