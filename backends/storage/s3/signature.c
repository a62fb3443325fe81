#include "backends/storage/s3/signature.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "backends/digest/digest.h"
#include "support/array.h"
#include "support/secret.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define TOKEN "x-amz-security-token"

enum {
    /* Servers allow 15 minutes, or 5; not all of them say that the clock was the reason. */
    MAX_SKEW_SECONDS = 240
};

typedef struct signing {
    const signed_request *request;
    const flashstore_s3_credentials *credentials;
    const char *service;
    char header_names[128];
    char payload[DIGEST_TEXT_BYTES];
    char day[9];
    char moment[17];
    char scope[128];
} signing;

static flashstore_status hash_canonical_request(const signing *self, char hash[DIGEST_TEXT_BYTES])
{
    const signed_request *request = self->request;
    const char *token = self->credentials->session_token;
    char *canonical;
    int length = asprintf(
        &canonical,
        "%s\n%s\n%s\n"
        "%shost:%s\nx-amz-content-sha256:%s\nx-amz-date:%s\n%s%s%s%s\n"
        "%s\n%s",
        request->method, request->path, request->query,
        request->sts_form ? "content-type:" SIGNED_FORM_TYPE "\n" : "", request->host,
        self->payload, self->moment, request->requester_pays ? SIGNED_PAYER_HEADER "\n" : "",
        *token ? TOKEN ":" : "", token, *token ? "\n" : "", self->header_names, self->payload);
    if (length < 0)
        return FAIL_NO_MEMORY();
    flashstore_status status = digest_text_of(canonical, hash);
    secret_wipe(canonical, (size_t)length);
    free(canonical);
    return status;
}

/* Each step's result is the next one's key. */
static flashstore_status sign(const signing *self, const char *statement,
                              char signature[DIGEST_TEXT_BYTES])
{
    const char *steps[] = {self->day, self->request->region, self->service, "aws4_request",
                           statement};
    char key[4 + sizeof self->credentials->secret_access_key];
    int key_bytes = snprintf(key, sizeof key, "AWS4%s", self->credentials->secret_access_key);
    uint8_t result[DIGEST_BYTES] = {0};
    flashstore_status status = FLASHSTORE_OK;
    for (size_t i = 0; status == FLASHSTORE_OK && i < COUNT_OF(steps); i++) {
        status = digest_keyed(key, (size_t)key_bytes, steps[i], result);
        memcpy(key, result, sizeof result);
        key_bytes = sizeof result;
    }
    digest_to_hex(signature, result, sizeof result);
    secret_wipe(key, sizeof key);
    return status;
}

flashstore_status signature_make(const signed_request *request,
                                 const flashstore_s3_credentials *credentials,
                                 signature_headers *headers)
{
    const char *token = credentials->session_token;
    signing self = {.request = request,
                    .credentials = credentials,
                    .service = request->sts_form ? "sts" : "s3",
                    .payload = "UNSIGNED-PAYLOAD"};
    snprintf(self.header_names, sizeof self.header_names,
             "%shost;x-amz-content-sha256;x-amz-date%s%s", request->sts_form ? "content-type;" : "",
             request->requester_pays ? ";x-amz-request-payer" : "", *token ? ";" TOKEN : "");
    if (request->sts_form)
        TRY(digest_text_of(request->sts_form, self.payload));
    struct tm parts;
    if (!gmtime_r(&(time_t){request->time}, &parts) ||
        !strftime(self.moment, sizeof self.moment, "%Y%m%dT%H%M%SZ", &parts))
        return FAIL(FLASHSTORE_IO, "the clock is beyond the year 9999");
    memcpy(self.day, self.moment, sizeof self.day - 1);
    snprintf(self.scope, sizeof self.scope, "%s/%s/%s/aws4_request", self.day, request->region,
             self.service);

    char hash[DIGEST_TEXT_BYTES], signature[DIGEST_TEXT_BYTES], statement[256];
    TRY(hash_canonical_request(&self, hash));
    snprintf(statement, sizeof statement, ALGORITHM "\n%s\n%s\n%s", self.moment, self.scope, hash);
    TRY(sign(&self, statement, signature));

    snprintf(headers->authorization, sizeof headers->authorization,
             "Authorization: " ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
             credentials->access_key_id, self.scope, self.header_names, signature);
    snprintf(headers->date, sizeof headers->date, "x-amz-date: %s", self.moment);
    snprintf(headers->payload, sizeof headers->payload, "x-amz-content-sha256: %s", self.payload);
    snprintf(headers->token, sizeof headers->token, "%s%s", *token ? TOKEN ": " : "", token);
    return FLASHSTORE_OK;
}

bool signature_time_is_skewed(int64_t signed_time, int64_t server_time)
{
    return server_time != 0 && llabs(server_time - signed_time) > MAX_SKEW_SECONDS;
}
