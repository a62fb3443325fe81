#include "backends/storage/s3/credentials/sts.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "backends/http/http.h"
#include "backends/storage/s3/credentials/fields.h"
#include "backends/storage/s3/signature.h"
#include "backends/storage/s3/xml.h"
#include "support/secret.h"

enum {
    MAX_TOKEN_BYTES = 20000 /* STS's own limit */
};

/* In secret memory. */
typedef struct sts_call {
    const credential_source *source;
    const bool *cancelled;
    s3_credentials *fetched;
    char fields[128]; /* the path of the credentials in the answer */
    char token[MAX_TOKEN_BYTES + 1];
    char form[ESCAPED_BYTES(MAX_TOKEN_BYTES + sizeof(sts_role) + 256)];
    signature_headers signature; /* empty for a call that is not signed */
} sts_call;

static void add_parameter(sts_call *call, const char *name, const char *value)
{
    if (*value)
        url_escape(stpcpy(stpcpy(stpcpy(strchr(call->form, '\0'), "&"), name), "="), value, "");
}

static sts_call *call_create(const credential_source *source, const char *action,
                             const sts_role *role, const bool *cancelled, s3_credentials *fetched)
{
    sts_call *call = secret_allocate(sizeof *call);
    if (!call)
        return NULL;
    call->source = source;
    call->cancelled = cancelled;
    call->fetched = fetched;
    snprintf(call->fields, sizeof call->fields, "%sResponse/%sResult/Credentials/", action, action);
    snprintf(call->form, sizeof call->form, "Action=%s&Version=2011-06-15", action);
    add_parameter(call, "RoleArn", role->arn);
    add_parameter(call, "RoleSessionName", *role->session_name ? role->session_name : "flashstore");
    add_parameter(call, "ExternalId", role->external_id);
    add_parameter(call, "DurationSeconds", role->duration_seconds);
    return call;
}

static flashstore_status take_field(void *context, const char *path, text value)
{
    const sts_call *call = context;
    if (strncmp(path, call->fields, strlen(call->fields)) != 0)
        return FLASHSTORE_OK;
    return credentials_set_field(call->fetched, path + strlen(call->fields), value);
}

static flashstore_status take_answer(sts_call *call, const http_response *answer)
{
    text body = text_trimmed(answer->body, answer->body_bytes);
    if (answer->status == 200) {
        /* No field of the signing credentials may be mistaken for the role's. */
        *call->fetched = (s3_credentials){.struct_size = sizeof *call->fetched};
        return xml_parse(body, take_field, call);
    }
    server_reason reason;
    xml_parse_reason(body, &reason);
    return FAIL(FLASHSTORE_IO, "STS at %s answered %d %s: %s", call->source->sts.authority,
                answer->status, reason.code, reason.message);
}

/* STS answers 400 when it throttles, and when it cannot reach the token's issuer. */
static bool is_transient(const http_response *answer)
{
    server_reason reason;
    if (answer->status != 400)
        return false;
    xml_parse_reason(text_trimmed(answer->body, answer->body_bytes), &reason);
    return server_reason_is_transient(&reason);
}

/* Sets `*refused_at` to the server's time if it refuses the call, and says what time it is. */
static flashstore_status post(sts_call *call, int64_t *refused_at)
{
    const credential_source *source = call->source;
    const signature_headers *signature = &call->signature;
    const char *content_type = "Content-Type: " SIGNED_FORM_TYPE;
    const char *headers[] = {content_type,
                             "Expect:",
                             *signature->authorization ? signature->authorization : NULL,
                             signature->date,
                             signature->payload,
                             *signature->token ? signature->token : NULL,
                             NULL};
    flashstore_piece piece = {0, call->form, strlen(call->form)};
    http_request request = {.method = "POST",
                            .server = &source->sts,
                            .target = source->sts.path,
                            .headers = headers,
                            .body = {.pieces = &piece, .count = 1},
                            .ca_file = source->settings->ca_file,
                            .limits.cancelled = call->cancelled};
    http_response answer;
    flashstore_status status = http_fetch(
        &request, (retry){.limit_ms = s3_timeout_ms(source->settings)}, is_transient, &answer);
    *refused_at = answer.status / 100 == 4 ? answer.date : 0;
    if (status == FLASHSTORE_OK)
        status = take_answer(call, &answer);
    http_response_free(&answer);
    return status;
}

static flashstore_status trade_token(sts_call *call)
{
    const char *path = call->source->token_path;
    text_file file;
    TRY(text_file_read(path, &file));
    flashstore_status status = text_copy(call->token, sizeof call->token, file.contents, path);
    text_file_free(&file);
    TRY(status);
    add_parameter(call, "WebIdentityToken", call->token);
    return post(call, &(int64_t){0});
}

flashstore_status sts_trade_web_identity(const credential_source *source, const bool *cancelled,
                                         s3_credentials *fetched)
{
    sts_call *call =
        call_create(source, "AssumeRoleWithWebIdentity", &source->web_role, cancelled, fetched);
    flashstore_status status = call ? trade_token(call) : FAIL_NO_MEMORY();
    secret_free(call, sizeof *call);
    return status;
}

static flashstore_status sign_and_post(sts_call *call, int64_t now, int64_t *refused_at)
{
    const http_url *sts = &call->source->sts;
    signed_request summary = {.method = "POST",
                              .host = sts->authority,
                              .path = *sts->path ? sts->path : "/",
                              .query = "",
                              .region = call->source->settings->url.region,
                              .time = now,
                              .sts_form = call->form};
    TRY(signature_make(&summary, call->fetched, &call->signature));
    return post(call, refused_at);
}

flashstore_status sts_assume_role(const credential_source *source, const sts_role *role,
                                  const bool *cancelled, s3_credentials *credentials)
{
    sts_call *call = call_create(source, "AssumeRole", role, cancelled, credentials);
    if (!call)
        return FAIL_NO_MEMORY();
    int64_t now = time(NULL), refused_at = 0;
    flashstore_status status = sign_and_post(call, now, &refused_at);
    if (signature_time_is_skewed(now, refused_at))
        status = sign_and_post(call, refused_at, &refused_at);
    secret_free(call, sizeof *call);
    return status;
}
