/* Which server the settings name. No storage is opened, so nothing is sent. */
#include "backends/storage/s3/settings.h"

#include <stdio.h>

#include "backends/storage/s3/credentials/source.h"
#include "tests/harness/harness.h"

static void assert_url(const http_url *url, const char *expected)
{
    char whole[sizeof *url + 16];
    snprintf(whole, sizeof whole, "%s://%s%s", http_url_scheme(url), url->authority, url->path);
    assert_string_equal(whole, expected);
}

static void assert_servers(const char *location, const char *config, const char *bucket,
                           const char *sts)
{
    static const profile_place place = {.name = "default"};
    profile chosen = {.place = &place, .config = {.contents = text_of(config)}};
    s3_url url;
    s3_settings settings;
    http_url found;
    assert_ok(s3_url_parse(location, &url));
    assert_ok(s3_settings_read(&url, &chosen, &settings));
    assert_url(&settings.server, bucket);
    assert_ok(s3_settings_find_sts(&settings, &chosen, &found));
    assert_url(&found, sts);
}

static void without_an_endpoint_the_region_names_the_servers(void **state)
{
    (void)state;
    assert_servers("s3://b-1/p", "", "https://b-1.s3.us-east-1.amazonaws.com",
                   "https://sts.us-east-1.amazonaws.com");
    assert_servers("s3://b?region=cn-north-1", "", "https://b.s3.cn-north-1.amazonaws.com.cn",
                   "https://sts.cn-north-1.amazonaws.com.cn");
    assert_servers("s3://b?region=eusc-de-east-1", "", "https://b.s3.eusc-de-east-1.amazonaws.eu",
                   "https://sts.eusc-de-east-1.amazonaws.eu");
    assert_servers("s3://b?region=us-isob-east-1", "", "https://b.s3.us-isob-east-1.sc2s.sgov.gov",
                   "https://sts.us-isob-east-1.sc2s.sgov.gov");
}

static void a_wish_for_fips_is_not_passed_over(void **state)
{
    (void)state;
    static const profile_place place = {.name = "default"};
    profile chosen = {.place = &place,
                      .config = {.contents = text_of("[default]\nuse_fips_endpoint = True")}};
    s3_url url;
    s3_settings settings;
    assert_ok(s3_url_parse("s3://b", &url));
    assert_fails(s3_settings_read(&url, &chosen, &settings), FLASHSTORE_UNSUPPORTED, "FIPS");
    assert_ok(s3_url_parse("s3://b?endpoint=fips.localhost", &url));
    assert_ok(s3_settings_read(&url, &chosen, &settings));
}

static void a_bucket_that_is_no_host_label_goes_in_the_path(void **state)
{
    (void)state;
    const char *config = "[default]\nregion=eu-west-1",
               *sts = "https://sts.eu-west-1.amazonaws.com";
    assert_servers("s3://a.b", config, "https://s3.eu-west-1.amazonaws.com/a.b", sts);
    assert_servers("s3://Old_one", config, "https://s3.eu-west-1.amazonaws.com/Old_one", sts);
}

static void a_profile_names_an_endpoint_for_all_services_or_for_each(void **state)
{
    (void)state;
#define FOR_ALL "[default]\r\nendpoint_url = http://all.localhost\r\n"
    assert_servers("s3://b", FOR_ALL, "http://all.localhost/b", "http://all.localhost");
    assert_servers("s3://b", FOR_ALL "ignore_configured_endpoint_urls = true",
                   "https://b.s3.us-east-1.amazonaws.com", "https://sts.us-east-1.amazonaws.com");
    assert_servers("s3://b",
                   FOR_ALL "services = mine\n"
                           "[services mine]\n"
                           "s3 =\n\tendpoint_url = http://s3.localhost\n"
                           "sts =\n  endpoint_url = http://sts.localhost\n"
                           "[services other]\n"
                           "s3 =\n  endpoint_url = http://other.localhost\n",
                   "http://s3.localhost/b", "http://sts.localhost");
}

/* The source is only chosen, and never asked. */
static void assert_instance(const char *config, const char *expected)
{
    static const profile_place place = {.name = "default"};
    static credential_source source;
    source = (credential_source){0};
    profile chosen = {.place = &place, .config = {.contents = text_of(config)}};
    s3_url url;
    s3_settings settings;
    assert_ok(s3_url_parse("s3://b", &url));
    assert_ok(s3_settings_read(&url, &chosen, &settings));
    flashstore_status status = credential_source_choose(&settings, &chosen, NULL, &source);
    if (expected) {
        assert_ok(status);
        assert_url(&source.server, expected);
    } else {
        assert_fails(status, FLASHSTORE_INVALID, "AWS_EC2_METADATA_");
    }
}

static void instance_metadata_is_chosen_only_if_a_setting_asks_for_it(void **state)
{
    (void)state;
    const char *role = "[default]\nrole_arn = r\ncredential_source = Ec2InstanceMetadata";
    setenv("BOTO_CONFIG", "/dev/null", 1);
    assert_instance("", NULL);
    assert_instance(role, "http://169.254.169.254");
    assert_instance("[default]\nec2_metadata_service_endpoint_mode = IPv6",
                    "http://[fd00:ec2::254]");
    assert_instance("[default]\nec2_metadata_service_endpoint_mode = 6", NULL);
    assert_instance(
        "[default]\nimds_use_ipv6 = true\nec2_metadata_service_endpoint = http://localhost/",
        "http://localhost");
    setenv("AWS_EC2_METADATA_DISABLED", "false", 1);
    assert_instance("", "http://169.254.169.254");
    setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
    assert_instance(role, NULL);
    clearenv();
}

int main(void)
{
    clearenv();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_an_endpoint_the_region_names_the_servers),
        cmocka_unit_test(instance_metadata_is_chosen_only_if_a_setting_asks_for_it),
        cmocka_unit_test(a_wish_for_fips_is_not_passed_over),
        cmocka_unit_test(a_bucket_that_is_no_host_label_goes_in_the_path),
        cmocka_unit_test(a_profile_names_an_endpoint_for_all_services_or_for_each),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
