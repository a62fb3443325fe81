/* The built-in authority on Vault or OpenBao, for a program that attests by itself or keeps its
 * settings out of the environment. Any other just names vault://MOUNT/PATH as the authority. */
#ifndef FLASHSTORE_SYS_VAULT_H
#define FLASHSTORE_SYS_VAULT_H

#include <flashstore/sys/authority.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Writes a fresh JWT and a zero byte to `jwt`, which has `room` bytes, or fails through
 * flashstore_fail(). Called for each login: on a thread of the library's, never twice at once.
 * The store waits for it, so it must use neither that nor the authority. */
typedef flashstore_status flashstore_vault_attest_fn(void *context, char *jwt, size_t room);

/* What is left out comes from the variable beside it. */
typedef struct flashstore_vault_options {
    size_t struct_size;
    const char *address;        /* VAULT_ADDR */
    const char *namespace_path; /* VAULT_NAMESPACE */
    const char *ca_file;        /* VAULT_CACERT */
    uint64_t timeout_seconds;   /* VAULT_CLIENT_TIMEOUT */
    const char *role;           /* FLASHSTORE_VAULT_ROLE */
    const char *auth_mount;     /* FLASHSTORE_VAULT_AUTH_MOUNT */
    /* At most one of the next four, which then replaces the variables of every way to log in. */
    const char *token;       /* VAULT_TOKEN */
    const char *jwt_file;    /* FLASHSTORE_VAULT_JWT_FILE */
    const char *jwt_command; /* FLASHSTORE_VAULT_JWT_COMMAND */
    flashstore_vault_attest_fn *attest;
    void *context;
} flashstore_vault_options;

/* flashstore_authority_open() for a vault:// URL; `options` may be NULL. Sends nothing yet. Give
 * the authority to flashstore_open() as `custom_authority`, and close it after the store. */
FLASHSTORE_CHECKED flashstore_status flashstore_vault_open(const char *url,
                                                           const flashstore_vault_options *options,
                                                           flashstore_authority *authority);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP(flashstore_vault_open,
    (const char *url, const flashstore_vault_options *options, flashstore_authority *authority),
    (url, options, authority), FLASHSTORE_INPUT(flashstore_vault_options, options)
    FLASHSTORE_OUTPUT(authority))
#define flashstore_vault_open flashstore_vault_open_sized
/* clang-format on */
#endif

#endif
