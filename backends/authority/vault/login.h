/* Getting a token: as it was given, from a file, or by a login with a JWT or an AppRole. */
#ifndef BACKENDS_AUTHORITY_VAULT_LOGIN_H
#define BACKENDS_AUTHORITY_VAULT_LOGIN_H

#include "backends/authority/vault/link.h"

/* A zeroed token needs renewing. Keep it in secret memory. */
typedef struct vault_token {
    char text[VAULT_TOKEN_BYTES]; /* empty if there is none, since an agent may add its own */
    uint64_t renew_at_ms;         /* when to get another, by clock_now_ms() */
    bool needs_revoking;          /* it came from a login, and is no batch token */
} vault_token;

/* Gets a new token from the source that the settings name. A refusal is FLASHSTORE_NO_KEY. */
MUST_CHECK flashstore_status vault_login(vault_link *link, vault_token *token);

/* Revokes the token if it came from a login, and wipes it. Leaves `link` as it is. Gives up within
 * seconds, and the token then expires by itself. */
void vault_logout(const vault_link *link, vault_token *token);

#endif
