/* AWS Signature Version 4, for S3 and STS. libcurl has one too, but what it signs differs from
 * release to release, and it cannot follow the server's clock. */
#ifndef BACKENDS_STORAGE_S3_SIGNATURE_H
#define BACKENDS_STORAGE_S3_SIGNATURE_H

#include <flashstore/sys/s3.h>

#include "support/error.h"

#define SIGNED_FORM_TYPE "application/x-www-form-urlencoded"
#define SIGNED_PAYER_HEADER "x-amz-request-payer:requester"

typedef struct signed_request {
    const char *method;
    const char *host;  /* as in the Host header */
    const char *path;  /* escaped */
    const char *query; /* escaped and sorted, with an '=' for each name; or empty */
    const char *region;
    int64_t time;         /* in seconds since 1970 */
    const char *sts_form; /* the body of a request to STS; NULL for S3 */
    bool requester_pays;  /* SIGNED_PAYER_HEADER is sent */
} signed_request;

/* Whole header lines. Wipe them after use. */
typedef struct signature_headers {
    char authorization[672];
    char date[40];
    char payload[96];
    char token[32 + sizeof((flashstore_s3_credentials *)0)->session_token]; /* may be empty */
} signature_headers;

/* Send no x-amz- header but these and the payer's, and no Content-Type but a form's, for those
 * would have to be signed too. S3's payload is left unsigned: it is authenticated already, and
 * hashing it would cost more than sending it. */
MUST_CHECK flashstore_status signature_make(const signed_request *request,
                                            const flashstore_s3_credentials *credentials,
                                            signature_headers *headers);

/* Whether a refusal may be due to the time that was signed. `server_time` is 0 if it is unknown. */
bool signature_time_is_skewed(int64_t signed_time, int64_t server_time);

#endif
