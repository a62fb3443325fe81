/* s3://BUCKET/PREFIX?NAME=VALUE&... The prefix is taken as it is, as AWS's tools take it. */
#ifndef BACKENDS_STORAGE_S3_S3_URL_H
#define BACKENDS_STORAGE_S3_S3_URL_H

#include <flashstore/sys/storage.h>

#include "backends/http/url.h"

enum {
    S3_MAX_BUCKET_BYTES = 255,
    S3_MAX_KEY_BYTES = 1024,
    S3_MAX_PREFIX_BYTES = S3_MAX_KEY_BYTES - FLASHSTORE_MAX_OBJECT_NAME_BYTES
};

typedef enum s3_addressing {
    S3_ADDRESSING_AUTO,
    S3_ADDRESSING_PATH,
    S3_ADDRESSING_VIRTUAL
} s3_addressing;

/* What the URL does not say is zero or empty. */
typedef struct s3_url {
    char bucket[S3_MAX_BUCKET_BYTES + 1];
    char prefix[S3_MAX_PREFIX_BYTES + 1]; /* empty, or ends with '/' */
    http_url endpoint;
    char region[64];
    char profile[256];
    s3_addressing addressing;
    uint32_t timeout_seconds;
    bool libs3;
    bool checksum; /* each upload carries one */
    bool requester_pays;
} s3_url;

MUST_CHECK flashstore_status s3_url_parse(const char *text, s3_url *url);

/* These read a setting, wherever it is from; `what` says where. */
MUST_CHECK flashstore_status s3_url_set_endpoint(s3_url *url, const char *what, const char *value);
MUST_CHECK flashstore_status s3_url_set_region(s3_url *url, const char *what, const char *value);
MUST_CHECK flashstore_status s3_url_set_addressing(s3_url *url, const char *what,
                                                   const char *value);

#endif
