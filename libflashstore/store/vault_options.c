#include <flashstore/sys/vault.h>

#include "backends/authority/vault/vault_authority.h"
#include "libflashstore/arguments.h"

flashstore_status flashstore_vault_open(const char *url, const flashstore_vault_options *options,
                                        flashstore_authority *authority)
{
    REQUIRE(url);
    REQUIRE(authority);
    flashstore_vault_options ours;
    TRY(STRUCT_IN(&ours, options));
    flashstore_authority opened;
    TRY(vault_authority_open(url, &ours, &opened));
    flashstore_status status = STRUCT_OUT(authority, &opened);
    if (status != FLASHSTORE_OK)
        flashstore_authority_close(&opened);
    return status;
}
