/* Takes the backend's place in a build without it. */
#include "backends/authority/vault/vault_authority.h"

flashstore_status vault_authority_open(const char *url, const flashstore_vault_options *options,
                                       flashstore_authority *authority)
{
    (void)url, (void)options, (void)authority;
    return FAIL(FLASHSTORE_UNSUPPORTED,
                "vault:// is not built into this flashstore: install libcurl4-openssl-dev, and "
                "build it again with -DFLASHSTORE_VAULT=ON");
}

bool vault_authority_built(void)
{
    return false;
}
