/* The authority that keeps each record in the store's own storage, wrapped by a user's secret. The
 * storage can bring an older record back, so this host remembers the newest that it has seen.
 *
 * It serves one store, whose root lock is its own. */
#ifndef LIBFLASHSTORE_STORE_SECRET_AUTHORITY_H
#define LIBFLASHSTORE_STORE_SECRET_AUTHORITY_H

#include <flashstore/sys/authority.h>
#include <flashstore/sys/storage.h>

#include "support/error.h"

/* `source` is as for secret_source_read(). The host remembers under `state_folder`, unless that is
 * NULL. The storage must last until the last read or swap. */
MUST_CHECK flashstore_status secret_authority_open(const char *source, const char *state_folder,
                                                   const flashstore_storage *storage,
                                                   flashstore_authority *authority);

/* The following take any authority. */

/* While this is allowed, a record that was lost or rolled back is read as it is, and a swap makes
 * its successor newer than all that was lost. Only for a user who has asked to start over. */
void secret_authority_allow_new_start(const flashstore_authority *authority, bool is_allowed);

/* For a store of which the authority has no record `name`. Fails as FLASHSTORE_NO_KEY if the
 * storage shows that a secret, or another secret, is needed. */
MUST_CHECK flashstore_status secret_authority_diagnose(const flashstore_authority *authority,
                                                       const flashstore_storage *storage,
                                                       const char *name);

#endif
