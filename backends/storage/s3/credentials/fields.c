#include "backends/storage/s3/credentials/fields.h"

#include <jansson.h>
#include <string.h>
#include <time.h>

#define COPY(field, value, what) text_copy(field, sizeof(field), value, what)
#define TRIMMED(field) text_trimmed(field, strnlen(field, sizeof(field)))

flashstore_status credentials_set(s3_credentials *credentials, text id, text secret, text token)
{
    TRY(COPY(credentials->access_key_id, id, "the access key id"));
    TRY(COPY(credentials->secret_access_key, secret, "the secret access key"));
    return COPY(credentials->session_token, token, "the session token");
}

/* RFC 3339, as in 2030-01-02T03:04:05.678+01:00. */
static flashstore_status parse_time(text value, int64_t *seconds)
{
    char string[64];
    text_show(string, sizeof string, value);
    struct tm parts = {0};
    const char *rest = strptime(string, "%Y-%m-%d", &parts);
    if (rest && (rest = strptime(rest + (*rest == 'T'), " %H:%M:%S", &parts)))
        rest += strspn(rest, ".0123456789");
    if (rest && *rest)
        rest = strptime(rest, "%z", &parts);
    if (!rest || *rest)
        return FAIL(FLASHSTORE_INVALID, "the Expiration '%s' is not like 2030-01-02T03:04:05Z",
                    string);
    long ahead_seconds = parts.tm_gmtoff;
    *seconds = timegm(&parts) - ahead_seconds;
    return FLASHSTORE_OK;
}

flashstore_status credentials_set_field(s3_credentials *credentials, const char *name, text value)
{
    value = text_trimmed(value.start, value.length);
    if (strcmp(name, "AccessKeyId") == 0)
        return COPY(credentials->access_key_id, value, name);
    if (strcmp(name, "SecretAccessKey") == 0)
        return COPY(credentials->secret_access_key, value, name);
    if (strcmp(name, "SessionToken") == 0 || strcmp(name, "Token") == 0)
        return COPY(credentials->session_token, value, name);
    if (strcmp(name, "Expiration") == 0 && value.length > 0)
        return parse_time(value, &credentials->expires_at);
    return FLASHSTORE_OK;
}

static flashstore_status take_object(s3_credentials *credentials, json_t *object)
{
    json_t *version = json_object_get(object, "Version"), *value;
    if (!json_is_object(object))
        return FAIL(FLASHSTORE_INVALID, "it gave no JSON object");
    if (json_is_integer(version) && json_integer_value(version) != 1)
        return FAIL(FLASHSTORE_UNSUPPORTED, "it gave a Version other than 1");
    const char *name, *code = json_string_value(json_object_get(object, "Code"));
    if (code && !json_object_get(object, "AccessKeyId")) {
        char shown[64];
        text_show(shown, sizeof shown, text_of(code));
        return FAIL(FLASHSTORE_IO, "it gave the error %s", shown);
    }
    json_object_foreach(object, name, value)
    {
        TRY(credentials_set_field(credentials, name, text_of(json_string_value(value))));
    }
    return FLASHSTORE_OK;
}

flashstore_status credentials_from_json(s3_credentials *credentials, text document)
{
    json_t *object = json_loadb(document.start, document.length, 0, NULL);
    flashstore_status status = take_object(credentials, object);
    json_decref(object);
    return status;
}

flashstore_status credentials_tidy(s3_credentials *credentials)
{
    text id = TRIMMED(credentials->access_key_id), token = TRIMMED(credentials->session_token);
    text secret = TRIMMED(credentials->secret_access_key);
    if (!id.length || !secret.length)
        return FAIL(FLASHSTORE_INVALID, "it gave no %s",
                    id.length ? "secret access key" : "access key id");
    if (!text_fits_header(id) || !text_fits_header(token))
        return FAIL(FLASHSTORE_INVALID,
                    "the access key id or session token holds a control character");
    return credentials_set(credentials, id, secret, token);
}
