/* A token in a file, which STS trades for a role's credentials. Kubernetes rewrites the file. */
#include <stdio.h>
#include <string.h>

#include "backends/http/http.h"
#include "backends/storage/s3/credentials/fields.h"
#include "backends/storage/s3/xml.h"
#include "support/secret.h"

#define ACTION "AssumeRoleWithWebIdentity"
#define FIELDS ACTION "Response/" ACTION "Result/Credentials/"

enum {
    MAX_TOKEN_BYTES = 20000 /* STS's own limit */
};

typedef struct form {
    char token[MAX_TOKEN_BYTES + 1];
    char encoded[ESCAPED_BYTES(MAX_TOKEN_BYTES + 4096)];
} form;

static flashstore_status fill_form(const credential_source *source, form *filled)
{
    text_file file;
    TRY(text_file_read(source->token_path, &file));
    flashstore_status status =
        text_copy(filled->token, sizeof filled->token, file.contents, source->token_path);
    text_file_free(&file);
    TRY(status);
    char *end = stpcpy(filled->encoded, "Action=" ACTION "&Version=2011-06-15&RoleArn=");
    end = stpcpy(strchr(url_escape(end, source->role, ""), '\0'), "&RoleSessionName=");
    end = stpcpy(strchr(url_escape(end, source->session_name, ""), '\0'), "&WebIdentityToken=");
    url_escape(end, filled->token, "");
    return FLASHSTORE_OK;
}

static flashstore_status take_field(void *context, const char *path, text value)
{
    if (strncmp(path, FIELDS, strlen(FIELDS)) != 0)
        return FLASHSTORE_OK;
    return credentials_set_field(context, path + strlen(FIELDS), value);
}

static flashstore_status take_answer(const credential_source *source, const http_response *answer,
                                     s3_credentials *fetched)
{
    text body = text_trimmed(answer->body, answer->body_bytes);
    if (answer->status == 200)
        return xml_parse(body, take_field, fetched);
    server_reason reason;
    xml_parse_reason(body, &reason);
    return FAIL(FLASHSTORE_IO, "STS at %s answered %d %s: %s", source->server.authority,
                answer->status, reason.code, reason.message);
}

/* STS answers 400 when it throttles, and when it cannot reach the token's issuer. */
static bool is_passing(const http_response *answer)
{
    server_reason reason;
    if (answer->status != 400)
        return false;
    xml_parse_reason(text_trimmed(answer->body, answer->body_bytes), &reason);
    return server_reason_is_passing(&reason);
}

static flashstore_status trade(const credential_source *source, form *filled, const bool *cancelled,
                               s3_credentials *fetched)
{
    TRY(fill_form(source, filled));
    static const char *const headers[] = {"Content-Type: application/x-www-form-urlencoded",
                                          "Expect:", NULL};
    flashstore_piece piece = {0, filled->encoded, strlen(filled->encoded)};
    http_request request = {.method = "POST",
                            .server = &source->server,
                            .target = source->server.path,
                            .headers = headers,
                            .body = {.pieces = &piece, .count = 1},
                            .ca_file = source->settings->ca_file,
                            .limits.cancelled = cancelled};
    http_response answer;
    flashstore_status status =
        http_fetch(&request, s3_timeout_ms(source->settings), is_passing, &answer);
    if (status == FLASHSTORE_OK)
        status = take_answer(source, &answer, fetched);
    http_response_free(&answer);
    return status;
}

static flashstore_status fetch(const credential_source *source, const bool *cancelled,
                               s3_credentials *fetched)
{
    form *filled = secret_allocate(sizeof *filled);
    if (!filled)
        return FAIL_NO_MEMORY();
    flashstore_status status = trade(source, filled, cancelled, fetched);
    secret_free(filled, sizeof *filled);
    return status;
}

flashstore_status credentials_use_web_identity(const profile *chosen, text token_path, text role,
                                               text session_name, credential_source *source)
{
    if (!role.length)
        return FAIL(FLASHSTORE_INVALID, "a web identity token needs a role: set AWS_ROLE_ARN, or "
                                        "role_arn beside web_identity_token_file");
    TRY(path_from_setting(source->token_path, token_path, "the web identity token's path"));
    TRY(text_copy(source->role, sizeof source->role, role, "the role's ARN"));
    TRY(text_copy(source->session_name, sizeof source->session_name,
                  session_name.length ? session_name : text_of("flashstore"),
                  "the role's session name"));
    snprintf(source->name, sizeof source->name, "the web identity of %.250s", source->role);
    source->fetch = fetch;
    return s3_settings_find_sts(source->settings, chosen, &source->server);
}
