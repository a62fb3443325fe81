/* Which server to ask, and as whom: from the options, else from the environment. */
#ifndef BACKENDS_AUTHORITY_VAULT_SETTINGS_H
#define BACKENDS_AUTHORITY_VAULT_SETTINGS_H

#include <flashstore/sys/vault.h>

#include <limits.h>

#include "backends/authority/vault/vault_url.h"
#include "backends/http/url.h"

enum {
    VAULT_TOKEN_BYTES = (16 << 10) + 1
};

typedef enum credential_kind {
    GIVEN_TOKEN,
    TOKEN_FILE,
    JWT_FILE,
    JWT_COMMAND,
    JWT_CALLBACK,
    GIVEN_SECRET_ID, /* of an AppRole, which may need none */
    SECRET_ID_FILE
} credential_kind;

/* Keep it in secret memory. */
typedef struct vault_settings {
    http_url server;
    char namespace_path[VAULT_PATH_BYTES];
    uint32_t timeout_seconds;
    uint32_t max_retries;

    char *ca_certificates; /* in PEM; NULL for the system's */
    char server_name[256];
    char client_certificate_file[PATH_MAX];
    char client_key_file[PATH_MAX];
    bool has_skip_verify;

    credential_kind credential_kind;
    char credential[VAULT_TOKEN_BYTES]; /* the token, the secret id, a path or the command */
    flashstore_vault_attest_fn *attest;
    void *attest_context;
    char role[256]; /* of an AppRole, its id */
    char auth_mount[VAULT_PATH_BYTES];
} vault_settings;

/* `settings` come zeroed. Free them after a failure too. */
MUST_CHECK flashstore_status vault_settings_read(const flashstore_vault_options *options,
                                                 vault_settings *settings);
void vault_settings_free(vault_settings *settings);

static inline bool vault_uses_approle(const vault_settings *settings)
{
    return settings->credential_kind >= GIVEN_SECRET_ID;
}

/* Whether keys may travel to and from it. */
static inline bool vault_server_is_private(const http_url *server)
{
    return server->tls || http_host_is_loopback(server->host);
}

#endif
