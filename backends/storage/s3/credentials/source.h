/* Where credentials come from. The source is chosen once, and asked again for fresh ones. A
 * machine's instance metadata is never one. */
#ifndef BACKENDS_STORAGE_S3_CREDENTIALS_SOURCE_H
#define BACKENDS_STORAGE_S3_CREDENTIALS_SOURCE_H

#include <flashstore/sys/s3.h>

#include "backends/storage/s3/settings.h"

typedef flashstore_s3_credentials s3_credentials;

/* It can hold secrets. Each kind uses the fields that it needs. */
typedef struct credential_source credential_source;
struct credential_source {
    char name[320]; /* to follow "credentials from" */
    /* Blocks, so call it on a thread from thread_start(). `fetched` is blank. */
    flashstore_status (*fetch)(const credential_source *source, const bool *cancelled,
                               s3_credentials *fetched);
    const s3_settings *settings;
    flashstore_s3_options options;
    s3_credentials fixed;
    profile_place place;
    char command[8192];
    http_url server;
    char token_path[PATH_MAX];
    char role[2049];
    char session_name[65];
};

/* Fails if there is none. `settings` must outlive `source`, which is zeroed. */
MUST_CHECK flashstore_status credential_source_choose(const s3_settings *settings,
                                                      const profile *chosen,
                                                      const flashstore_s3_options *options,
                                                      credential_source *source);

/* Fills `fetched` with credentials that are fit to be sent. */
MUST_CHECK flashstore_status credential_source_fetch(const credential_source *source,
                                                     const bool *cancelled,
                                                     s3_credentials *fetched);

MUST_CHECK flashstore_status credentials_use_process(text command, credential_source *source);
MUST_CHECK flashstore_status credentials_use_web_identity(const profile *chosen, text token_path,
                                                          text role, text session_name,
                                                          credential_source *source);

/* Leaves `source->fetch` NULL if the environment names no container endpoint. */
MUST_CHECK flashstore_status credentials_use_container(credential_source *source);

/* Whether a container's authorization token may be sent there. */
bool is_container_endpoint(const http_url *server);

#endif
