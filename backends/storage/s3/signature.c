#include "backends/storage/s3/signature.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "support/array.h"
#include "support/secret.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define UNSIGNED "UNSIGNED-PAYLOAD"
#define TOKEN "x-amz-security-token"

typedef struct digest_text {
    char digits[2 * SHA256_DIGEST_LENGTH + 1];
} digest_text;

typedef struct signing {
    const signed_request *request;
    const flashstore_s3_credentials *credentials;
    const char *header_names;
    char day[9];
    char moment[17];
    char scope[128];
} signing;

static digest_text in_hex(const uint8_t digest[SHA256_DIGEST_LENGTH])
{
    digest_text hex;
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++)
        snprintf(&hex.digits[2 * i], 3, "%02x", digest[i]);
    return hex;
}

static bool hash_canonical_request(const signing *self, digest_text *hash)
{
    const signed_request *request = self->request;
    const char *token = self->credentials->session_token;
    char *canonical;
    int length =
        asprintf(&canonical,
                 "%s\n%s\n%s\n"
                 "host:%s\nx-amz-content-sha256:" UNSIGNED "\nx-amz-date:%s\n%s%s%s\n"
                 "%s\n" UNSIGNED,
                 request->method, request->path, request->query, request->host, self->moment,
                 *token ? TOKEN ":" : "", token, *token ? "\n" : "", self->header_names);
    if (length < 0)
        return false;
    uint8_t digest[SHA256_DIGEST_LENGTH] = {0};
    bool done = EVP_Digest(canonical, (size_t)length, digest, NULL, EVP_sha256(), NULL);
    secret_wipe(canonical, (size_t)length);
    free(canonical);
    *hash = in_hex(digest);
    return done;
}

/* Each step's result is the next one's key. */
static bool sign(const signing *self, const char *statement, digest_text *signature)
{
    const char *steps[] = {self->day, self->request->region, "s3", "aws4_request", statement};
    char key[4 + sizeof self->credentials->secret_access_key];
    int key_bytes = snprintf(key, sizeof key, "AWS4%s", self->credentials->secret_access_key);
    uint8_t result[SHA256_DIGEST_LENGTH] = {0};
    bool done = true;
    for (size_t i = 0; done && i < COUNT_OF(steps); i++) {
        done = HMAC(EVP_sha256(), key, key_bytes, (const uint8_t *)steps[i], strlen(steps[i]),
                    result, NULL);
        memcpy(key, result, sizeof result);
        key_bytes = sizeof result;
    }
    *signature = in_hex(result);
    secret_wipe(key, sizeof key);
    return done;
}

flashstore_status signature_make(const signed_request *request,
                                 const flashstore_s3_credentials *credentials,
                                 signature_headers *headers)
{
    const char *token = credentials->session_token;
    signing self = {.request = request,
                    .credentials = credentials,
                    .header_names = *token ? "host;x-amz-content-sha256;x-amz-date;" TOKEN
                                           : "host;x-amz-content-sha256;x-amz-date"};
    struct tm parts;
    if (!gmtime_r(&(time_t){request->time}, &parts) ||
        !strftime(self.moment, sizeof self.moment, "%Y%m%dT%H%M%SZ", &parts))
        return FAIL(FLASHSTORE_IO, "the clock is beyond the year 9999");
    memcpy(self.day, self.moment, sizeof self.day - 1);
    snprintf(self.scope, sizeof self.scope, "%s/%s/s3/aws4_request", self.day, request->region);

    digest_text hash, signature;
    char statement[256];
    if (!hash_canonical_request(&self, &hash))
        return FAIL_NO_MEMORY();
    snprintf(statement, sizeof statement, ALGORITHM "\n%s\n%s\n%s", self.moment, self.scope,
             hash.digits);
    if (!sign(&self, statement, &signature))
        return FAIL(FLASHSTORE_IO, "OpenSSL cannot compute HMAC-SHA256");

    snprintf(headers->authorization, sizeof headers->authorization,
             "Authorization: " ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
             credentials->access_key_id, self.scope, self.header_names, signature.digits);
    snprintf(headers->date, sizeof headers->date, "x-amz-date: %s", self.moment);
    headers->payload = "x-amz-content-sha256: " UNSIGNED;
    snprintf(headers->token, sizeof headers->token, "%s%s", *token ? TOKEN ": " : "", token);
    return FLASHSTORE_OK;
}
