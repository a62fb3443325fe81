/* Where a bucket is and how to talk to it: from the URL, else the environment, else the profile. */
#ifndef BACKENDS_STORAGE_S3_SETTINGS_H
#define BACKENDS_STORAGE_S3_SETTINGS_H

#include "backends/storage/s3/profile.h"
#include "backends/storage/s3/s3_url.h"

typedef struct s3_settings {
    s3_url url;      /* with an endpoint, a region, a timeout, and an addressing other than auto */
    http_url server; /* the endpoint with the bucket, in its host or at the end of its path */
    char ca_file[PATH_MAX];
} s3_settings;

MUST_CHECK flashstore_status s3_settings_read(const s3_url *url, const profile *chosen,
                                              s3_settings *settings);

/* Where roles are assumed. */
MUST_CHECK flashstore_status s3_settings_find_sts(const s3_settings *settings,
                                                  const profile *chosen, http_url *sts);

static inline uint64_t s3_timeout_ms(const s3_settings *settings)
{
    return (uint64_t)settings->url.timeout_seconds * 1000;
}

#endif
