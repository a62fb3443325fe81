/* The authority in the KV version 2 engine of Vault or OpenBao, a secret for each record. */
#ifndef BACKENDS_AUTHORITY_VAULT_VAULT_AUTHORITY_H
#define BACKENDS_AUTHORITY_VAULT_VAULT_AUTHORITY_H

#include <flashstore/sys/vault.h>

#include "support/error.h"

/* Fills all of `authority`, and sends nothing yet. `options` may be NULL. */
MUST_CHECK flashstore_status vault_authority_open(const char *url,
                                                  const flashstore_vault_options *options,
                                                  flashstore_authority *authority);

bool vault_authority_built(void);

#endif
