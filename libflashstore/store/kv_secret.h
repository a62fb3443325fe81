/* The secret under which a store's KV tier seals its tables. It comes from the store's key and from
 * a salt that the authority keeps, so storage cannot bring an earlier one back. Thread-safe. */
#ifndef LIBFLASHSTORE_STORE_KV_SECRET_H
#define LIBFLASHSTORE_STORE_KV_SECRET_H

#include <flashstore/store.h>

#include "format/page.h"
#include "support/error.h"

/* Asks the authority each time. */
MUST_CHECK flashstore_status store_kv_secret(flashstore *store, secret_key *secret);

/* Changes the salt, for every process. */
MUST_CHECK flashstore_status store_renew_kv_salt(flashstore *store);

#endif
