#include "backends/storage/s3/s3_url.h"

#include <stdio.h>

#include "backends/storage/s3/s3_storage.h"
#include "tests/harness/harness.h"

static void assert_location(const char *url, const char *expected)
{
    char *location, *again;
    assert_ok(s3_canonical_location(url, &location));
    assert_string_equal(location, expected);
    assert_ok(s3_canonical_location(location, &again));
    assert_string_equal(again, expected);
    free(location);
    free(again);
}

static void spellings_of_a_place_give_one_location(void **state)
{
    (void)state;
    assert_location("S3://bucket/a/b/", "s3://bucket/a/b");
    assert_location("s3://bucket//a/./c/../b//", "s3://bucket/a/b");
    assert_location("s3://bucket/a/b/?client=libs3&region=eu-west-1&timeout=5s&",
                    "s3://bucket/a/b");
    assert_location("s3://bucket/?profile=x&addressing=path", "s3://bucket");
    assert_location("s3://bucket/Modèles 100%41+", "s3://bucket/Modèles 100%41+");
}

static void an_endpoint_in_the_url_is_part_of_the_location(void **state)
{
    (void)state;
    assert_location("s3://b/p?endpoint=LocalHost:443/", "s3://b/p?endpoint=https://localhost");
    assert_location("s3://b?client=libs3&endpoint=HTTP%3A%2F%2F[::1]:9000/s3/",
                    "s3://b?endpoint=http://[::1]:9000/s3");
}

static void the_name_of_a_record_set_aside_is_a_location_but_no_storage(void **state)
{
    (void)state;
    assert_location("s3://b/#00ff", "s3://b#00ff");
    assert_location("s3://b/p?endpoint=localhost#00ff", "s3://b/p?endpoint=https://localhost#00ff");
    s3_url url;
    assert_fails(s3_url_parse("s3://b/p#00ff", &url), FLASHSTORE_INVALID, "'#'");
}

static void a_bad_url_is_refused_without_quoting_a_secret(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"s3://", "s3://BUCKET/PREFIX"},
        {"s3:///prefix", "s3://BUCKET/PREFIX"},
        {"s3://localhost:9000/bucket", "AWS_ENDPOINT_URL"},
        {"s3://id:hush@bucket/p", "takes no credentials"},
        {"s3://id:hush/hush@bucket/p", "takes no credentials"},
        {"s3://b/p/../..", "out of the bucket"},
        {"s3://b/p\r", "0x0d"},
        {"s3://b?requester_pays=yes", "choose true or false"},
        {"s3://b?secret=hush", "no setting 'secret'"},
        {"s3://b?client", "curl or libs3"},
        {"s3://b?timeout=0", "1 to 86400 seconds"},
        {"s3://b?timeout=5m", "1 to 86400 seconds"},
        {"s3://b?region=a%0d%0ab", "not a region"},
        {"s3://b?addressing=dns", "auto, path or virtual"},
        {"s3://b?endpoint=ftp://localhost", "write https://HOST"},
        {"s3://b?endpoint=http://localhost:65536", "write https://HOST"},
        {"s3://b?endpoint=http://[::1", "write https://HOST"},
        {"s3://b?endpoint=http://id:hush@localhost", "password"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char *location;
        assert_fails(s3_canonical_location(cases[i][0], &location), FLASHSTORE_INVALID,
                     cases[i][1]);
        assert_null(strstr(flashstore_error_message(), "hush"));
    }
}

static void the_longest_prefix_leaves_room_for_the_longest_name(void **state)
{
    (void)state;
    char text[2000];
    s3_url url;
    snprintf(text, sizeof text, "s3://b/%0823d", 0);
    assert_ok(s3_url_parse(text, &url));
    assert_int_equal(strlen(url.prefix) + FLASHSTORE_MAX_OBJECT_NAME_BYTES, 1024);
    snprintf(text, sizeof text, "s3://b/%0824d", 0);
    assert_fails(s3_url_parse(text, &url), FLASHSTORE_INVALID, "over 823 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_of_a_place_give_one_location),
        cmocka_unit_test(an_endpoint_in_the_url_is_part_of_the_location),
        cmocka_unit_test(the_name_of_a_record_set_aside_is_a_location_but_no_storage),
        cmocka_unit_test(a_bad_url_is_refused_without_quoting_a_secret),
        cmocka_unit_test(the_longest_prefix_leaves_room_for_the_longest_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
