/* Where credentials come from. The source is chosen once, and asked again for fresh ones. */
#ifndef BACKENDS_STORAGE_S3_CREDENTIALS_SOURCE_H
#define BACKENDS_STORAGE_S3_CREDENTIALS_SOURCE_H

#include <flashstore/sys/s3.h>

#include "backends/http/retry.h"
#include "backends/storage/s3/settings.h"

typedef flashstore_s3_credentials s3_credentials;

enum {
    MAX_CHAINED_ROLES = 8
};

/* Each is as long as STS allows, and empty if it is not set. */
typedef struct sts_role {
    char arn[2049];
    char session_name[65];
    char external_id[1225];
    char duration_seconds[16];
} sts_role;

/* It can hold secrets. Each kind uses the fields that it needs. */
typedef struct credential_source credential_source;
struct credential_source {
    char name[560]; /* to follow "credentials from" */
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
    bool needs_metadata_token; /* version 1 of the instance metadata service is not to be used */
    retry metadata_tries;
    sts_role web_role;
    http_url sts;
    /* A chain of roles, assumed from last to first. The credentials from `fetch` assume the last.
     */
    sts_role roles[MAX_CHAINED_ROLES];
    size_t role_count;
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
MUST_CHECK flashstore_status credentials_use_fixed(text id, text secret, text token,
                                                   credential_source *source);
void credentials_use_callback(const flashstore_s3_options *options, credential_source *source);

/* The keys of the profile at `source->place`. */
void credentials_use_file(credential_source *source);

/* Leaves `source->fetch` NULL if the environment names no container endpoint. */
MUST_CHECK flashstore_status credentials_use_container(credential_source *source);

/* Leaves `source->fetch` NULL if the instance metadata is disabled, or if it is not `is_named` as a
 * role's source and no setting asks for it. Sends nothing. */
MUST_CHECK flashstore_status credentials_use_instance(const profile *chosen, bool is_named,
                                                      credential_source *source);

/* Whether a container's authorization token may be sent there. */
bool is_container_endpoint(const http_url *server);

#endif
