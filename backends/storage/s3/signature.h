/* AWS Signature Version 4, for S3. libcurl has one too, but what it signs differs from release to
 * release, and it cannot follow the server's clock. */
#ifndef BACKENDS_STORAGE_S3_SIGNATURE_H
#define BACKENDS_STORAGE_S3_SIGNATURE_H

#include <flashstore/sys/s3.h>

#include "support/error.h"

typedef struct signed_request {
    const char *method;
    const char *host;  /* as in the Host header */
    const char *path;  /* escaped */
    const char *query; /* escaped and sorted, with an '=' for each name; or empty */
    const char *region;
    int64_t time; /* in seconds since 1970 */
} signed_request;

/* Whole header lines. Wipe them after use. */
typedef struct signature_headers {
    char authorization[640];
    char date[40];
    const char *payload;
    char token[32 + sizeof((flashstore_s3_credentials *)0)->session_token]; /* may be empty */
} signature_headers;

/* Send no Content-Type and no other x-amz- header, for those would have to be signed too.
 * The payload is left unsigned: it is authenticated already, and hashing it would cost more than
 * sending it. */
MUST_CHECK flashstore_status signature_make(const signed_request *request,
                                            const flashstore_s3_credentials *credentials,
                                            signature_headers *headers);

#endif
