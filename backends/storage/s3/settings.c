#include "backends/storage/s3/settings.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support/array.h"

enum {
    DEFAULT_TIMEOUT_SECONDS = 30,
    MAX_LABEL_BYTES = 63
};

typedef struct setting {
    const char *what;
    text value;
} setting;

static setting variable(const char *name)
{
    return (setting){name, text_of_variable(name)};
}

static setting either(setting first, setting second)
{
    return first.value.length ? first : second;
}

static flashstore_status apply(setting found, s3_url *url,
                               flashstore_status (*set)(s3_url *, const char *, const char *))
{
    char value[sizeof url->endpoint];
    TRY(text_copy(value, sizeof value, found.value, found.what));
    return *value ? set(url, found.what, value) : FLASHSTORE_OK;
}

static flashstore_status read_region(const profile *chosen, s3_url *url)
{
    setting in_profile = {"the AWS profile's region", profile_find(chosen, "region")};
    setting found = either(either(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION")),
                           either(in_profile, (setting){"", text_of("us-east-1")}));
    return apply(found, url, s3_url_set_region);
}

static bool is_on(const profile *chosen, const char *name, const char *key)
{
    return text_is_word(profile_setting(chosen, name, key), "true");
}

static setting find_endpoint(const profile *chosen, const char *own_variable, const char *own_key)
{
    const char *what = "the AWS profile's endpoint_url";
    if (is_on(chosen, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls"))
        return (setting){what, text_of(NULL)};
    return either(either(variable(own_variable), variable("AWS_ENDPOINT_URL")),
                  either((setting){what, profile_find_in_services(chosen, own_key)},
                         (setting){what, profile_find(chosen, "endpoint_url")}));
}

static const char *domain_of(const char *region)
{
    static const struct {
        const char *start, *domain;
    } partitions[] = {{"cn-", "amazonaws.com.cn"},    {"eusc-", "amazonaws.eu"},
                      {"eu-isoe-", "cloud.adc-e.uk"}, {"us-iso-", "c2s.ic.gov"},
                      {"us-isob-", "sc2s.sgov.gov"},  {"us-isof-", "csp.hci.ic.gov"}};
    for (size_t i = 0; i < COUNT_OF(partitions); i++)
        if (strncmp(region, partitions[i].start, strlen(partitions[i].start)) == 0)
            return partitions[i].domain;
    return "amazonaws.com";
}

static flashstore_status name_aws_endpoint(const profile *chosen, const char *service,
                                           const char *region, http_url *url)
{
    if (is_on(chosen, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint"))
        return FAIL(FLASHSTORE_UNSUPPORTED,
                    "flashstore does not choose FIPS endpoints: name that of %s in "
                    "AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL_STS",
                    service);
    char host[128];
    snprintf(host, sizeof host, "%s.%s.%s", service, region, domain_of(region));
    return http_url_parse("AWS's endpoint", host, url);
}

/* The server's wildcard certificate does not cover a bucket's name that has a dot. */
static bool is_host_label(const char *bucket)
{
    return strlen(bucket) <= MAX_LABEL_BYTES &&
           !bucket[strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-")];
}

static flashstore_status read_endpoint(const profile *chosen, s3_url *url)
{
    if (!*url->endpoint.host)
        TRY(apply(find_endpoint(chosen, "AWS_ENDPOINT_URL_S3", "s3.endpoint_url"), url,
                  s3_url_set_endpoint));
    if (url->addressing == S3_ADDRESSING_AUTO)
        TRY(apply((setting){"the AWS profile's addressing_style",
                            profile_find(chosen, "s3.addressing_style")},
                  url, s3_url_set_addressing));
    bool is_aws = !*url->endpoint.host;
    if (url->addressing == S3_ADDRESSING_AUTO)
        url->addressing =
            is_aws && is_host_label(url->bucket) ? S3_ADDRESSING_VIRTUAL : S3_ADDRESSING_PATH;
    return is_aws ? name_aws_endpoint(chosen, "s3", url->region, &url->endpoint) : FLASHSTORE_OK;
}

static flashstore_status place_bucket(const s3_url *url, http_url *server)
{
    const http_url *endpoint = &url->endpoint;
    bool in_host = url->addressing == S3_ADDRESSING_VIRTUAL;
    if (in_host && http_host_is_address(endpoint->host))
        return FAIL(FLASHSTORE_INVALID,
                    "virtual-host addressing needs a name, which %s is not: use addressing=path",
                    endpoint->host);
    char whole[sizeof *endpoint + sizeof url->bucket];
    snprintf(whole, sizeof whole, "%s://%s%s%s%s%s%s", http_url_scheme(endpoint),
             in_host ? url->bucket : "", in_host ? "." : "", endpoint->authority, endpoint->path,
             in_host ? "" : "/", in_host ? "" : url->bucket);
    return http_url_parse("the bucket's address", whole, server);
}

static flashstore_status read_ca_file(const profile *chosen, s3_settings *settings)
{
    setting in_profile = {"the AWS profile's ca_bundle", profile_find(chosen, "ca_bundle")};
    setting found = either(variable("AWS_CA_BUNDLE"), in_profile);
    TRY(path_from_setting(settings->ca_file, found.value, found.what));
    if (*settings->ca_file && settings->server.tls && access(settings->ca_file, R_OK) != 0)
        return fail_errno(errno, "cannot read %s, %s", found.what, settings->ca_file);
    return FLASHSTORE_OK;
}

flashstore_status s3_settings_read(const s3_url *url, const profile *chosen, s3_settings *settings)
{
    *settings = (s3_settings){.url = *url};
    if (url->timeout_seconds == 0)
        settings->url.timeout_seconds = DEFAULT_TIMEOUT_SECONDS;
    if (!*url->region)
        TRY(read_region(chosen, &settings->url));
    TRY(read_endpoint(chosen, &settings->url));
    TRY(place_bucket(&settings->url, &settings->server));
    /* TLS has checks of its own. */
    settings->url.checksum |=
        !settings->server.tls ||
        text_is_word(profile_setting(chosen, "AWS_REQUEST_CHECKSUM_CALCULATION",
                                     "request_checksum_calculation"),
                     "when_supported");
    return read_ca_file(chosen, settings);
}

flashstore_status s3_settings_find_sts(const s3_settings *settings, const profile *chosen,
                                       http_url *sts)
{
    s3_url scratch = {0};
    TRY(apply(find_endpoint(chosen, "AWS_ENDPOINT_URL_STS", "sts.endpoint_url"), &scratch,
              s3_url_set_endpoint));
    *sts = scratch.endpoint;
    return *sts->host ? FLASHSTORE_OK : name_aws_endpoint(chosen, "sts", settings->url.region, sts);
}
