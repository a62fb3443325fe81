/* The role of an EC2 instance, from its metadata service. botocore asks that whenever nothing else
 * gives credentials. Here a setting must ask for it, so that a pod whose own identity is missing
 * fails, and does not act as its node. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/http/http.h"
#include "backends/storage/s3/credentials/fields.h"
#include "support/secret.h"

#define DISABLED "AWS_EC2_METADATA_DISABLED"
#define ENDPOINT "AWS_EC2_METADATA_SERVICE_ENDPOINT"
#define TIMEOUT "AWS_METADATA_SERVICE_TIMEOUT"
#define ATTEMPTS "AWS_METADATA_SERVICE_NUM_ATTEMPTS"
#define ROLES_PATH "latest/meta-data/iam/security-credentials/"
#define TOKEN_HEADER "x-aws-ec2-metadata-token"

enum {
    /* The service is local, so silence means that it is absent or may not answer a container. */
    SILENCE_MS = 2000,
    ROLE_BYTES = 256
};

typedef struct instance_call {
    const credential_source *source;
    const bool *cancelled;
    retry tries;
    char token_header[1024]; /* empty in version 1, which has no token */
    http_response answer;
} instance_call;

static bool lacks_answer(const http_response *answer)
{
    return answer->status != 200 || answer->body_bytes == 0;
}

static flashstore_status ask(instance_call *call, const char *method, const char *path,
                             const char *header)
{
    const http_url *server = &call->source->server;
    char target[sizeof server->path + sizeof ROLES_PATH + ESCAPED_BYTES(ROLE_BYTES)];
    snprintf(target, sizeof target, "%s/%s", server->path, path);
    http_request request = {.method = method,
                            .server = server,
                            .target = target,
                            .headers = (const char *[]){"Expect:", *header ? header : NULL, NULL},
                            .ca_file = call->source->settings->ca_file,
                            .direct = true,
                            .limits.cancelled = call->cancelled};
    http_response_free(&call->answer);
    /* As in botocore, counted tries of a GET go on after any answer that is of no use. */
    bool insists = call->tries.max_tries > 0 && strcmp(method, "GET") == 0;
    return http_fetch(&request, call->tries, insists ? lacks_answer : NULL, &call->answer);
}

static text body_of(const instance_call *call)
{
    return text_trimmed(call->answer.body, call->answer.body_bytes);
}

static flashstore_status get_token(instance_call *call)
{
    flashstore_status status =
        ask(call, "PUT", "latest/api/token", TOKEN_HEADER "-ttl-seconds: 300");
    int code = status == FLASHSTORE_OK ? call->answer.status : 0;
    bool lacks_version_2 =
        call->answer.failure == HTTP_STALLED || code == 403 || code == 404 || code == 405;
    if (lacks_version_2 && !call->source->needs_metadata_token)
        return FLASHSTORE_OK;
    TRY(status);
    if (code != 200 || !text_fits_header(body_of(call)))
        return FAIL(FLASHSTORE_IO, "it answered %d, with no token", code);
    if (call->tries.max_tries == 0)
        call->tries.limit_ms = s3_timeout_ms(call->source->settings);
    char *value = stpcpy(call->token_header, TOKEN_HEADER ": ");
    return text_copy(value, sizeof call->token_header - strlen(call->token_header), body_of(call),
                     "its token");
}

static flashstore_status get(instance_call *call, const char *path)
{
    TRY(ask(call, "GET", path, call->token_header));
    if (call->answer.status == 401 && !*call->token_header)
        return FAIL(FLASHSTORE_IO, "it demands a token, and gave none: for a container, raise the "
                                   "instance's HttpPutResponseHopLimit to 2");
    if (call->answer.status == 404)
        return FAIL(FLASHSTORE_IO, "the instance has no role: attach an instance profile");
    return call->answer.status == 200 ? FLASHSTORE_OK
                                      : FAIL(FLASHSTORE_IO, "it answered %d", call->answer.status);
}

static flashstore_status get_credentials(instance_call *call, s3_credentials *fetched)
{
    TRY(get_token(call));
    TRY(get(call, ROLES_PATH));
    char role[ROLE_BYTES], path[sizeof ROLES_PATH + ESCAPED_BYTES(ROLE_BYTES)];
    TRY(text_copy(role, sizeof role, body_of(call), "the name of its role"));
    url_escape(stpcpy(path, ROLES_PATH), role, "+=,@");
    TRY(get(call, path));
    return credentials_from_json(fetched, body_of(call));
}

static flashstore_status fetch(const credential_source *source, const bool *cancelled,
                               s3_credentials *fetched)
{
    instance_call call = {
        .source = source, .cancelled = cancelled, .tries = source->metadata_tries};
    flashstore_status status = get_credentials(&call, fetched);
    http_response_free(&call.answer);
    secret_wipe(call.token_header, sizeof call.token_header);
    return status;
}

static flashstore_status locate(text endpoint, text mode, http_url *server)
{
    if (mode.length && !text_is_word(mode, "ipv4") && !text_is_word(mode, "ipv6"))
        return FAIL(FLASHSTORE_INVALID, ENDPOINT "_MODE must be IPv4 or IPv6");
    if (!endpoint.length)
        endpoint = text_of(text_is_word(mode, "ipv6") ? "http://[fd00:ec2::254]"
                                                      : "http://169.254.169.254");
    char typed[sizeof *server];
    s3_url parsed;
    TRY(text_copy(typed, sizeof typed, endpoint, ENDPOINT));
    TRY(s3_url_set_endpoint(&parsed, ENDPOINT, typed));
    *server = parsed.endpoint;
    return FLASHSTORE_OK;
}

/* A setting that is not there counts as 1. */
static flashstore_status read_count(text typed, const char *what, uint32_t *count)
{
    char digits[7], *end;
    text_show(digits, sizeof digits, typed.length ? typed : text_of("1"));
    long number = strtol(digits, &end, 10);
    if (number < 1 || *end || typed.length >= sizeof digits)
        return FAIL(FLASHSTORE_INVALID, "%s must be a whole number from 1 to 999999", what);
    *count = (uint32_t)number;
    return FLASHSTORE_OK;
}

static flashstore_status read_tries(const profile *chosen, retry *tries)
{
    text timeout = profile_setting(chosen, TIMEOUT, "metadata_service_timeout");
    text attempts = profile_setting(chosen, ATTEMPTS, "metadata_service_num_attempts");
    *tries = (retry){.limit_ms = SILENCE_MS};
    if (!timeout.length && !attempts.length)
        return FLASHSTORE_OK;
    uint32_t seconds;
    TRY(read_count(timeout, TIMEOUT ", or its key in the profile,", &seconds));
    tries->limit_ms = seconds * UINT64_C(2000); /* a try may stall for half of it */
    return read_count(attempts, ATTEMPTS ", or its key in the profile,", &tries->max_tries);
}

flashstore_status credentials_use_instance(const profile *chosen, bool is_named,
                                           credential_source *source)
{
    text disabled = text_of_variable(DISABLED);
    text endpoint = profile_setting(chosen, ENDPOINT, "ec2_metadata_service_endpoint");
    text mode = profile_setting(chosen, ENDPOINT "_MODE", "ec2_metadata_service_endpoint_mode");
    if (!mode.length &&
        text_is_word(profile_setting(chosen, "AWS_IMDS_USE_IPV6", "imds_use_ipv6"), "true"))
        mode = text_of("ipv6");
    bool is_wanted = is_named || endpoint.length || mode.length || text_is_word(disabled, "false");
    if (!is_wanted || text_is_word(disabled, "true"))
        return FLASHSTORE_OK;
    TRY(locate(endpoint, mode, &source->server));
    TRY(read_tries(chosen, &source->metadata_tries));
    source->needs_metadata_token = text_is_word(
        profile_setting(chosen, "AWS_EC2_METADATA_V1_DISABLED", "ec2_metadata_v1_disabled"),
        "true");
    snprintf(source->name, sizeof source->name, "the instance metadata at %s",
             source->server.authority);
    source->fetch = fetch;
    return FLASHSTORE_OK;
}
