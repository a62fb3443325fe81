/* Chooses the storage and the authority that a location and options name. */
#ifndef LIBFLASHSTORE_STORE_BACKENDS_H
#define LIBFLASHSTORE_STORE_BACKENDS_H

#include <flashstore/flashstore.h>

#include "libflashstore/store/location.h"

/* What these open can always be closed by flashstore_storage_close() or _authority_close(): a
 * plug-in's copy has no `close`. Free `where` after a failure too. */
MUST_CHECK flashstore_status choose_storage(const char *text, const flashstore_options *options,
                                            location *where, flashstore_storage *storage);

/* `where` is the storage's. For a directory or Vault, sets `*real_location`, which the caller
 * frees. */
MUST_CHECK flashstore_status choose_authority(const location *where,
                                              const flashstore_options *options,
                                              flashstore_authority *authority,
                                              char **real_location);

/* Before an authority becomes the owner of a store: fails if nobody has named it, and the store
 * would outlast it. The locations are real ones. */
MUST_CHECK flashstore_status require_lasting_keys(const char *store_location,
                                                  const char *authority_location,
                                                  const flashstore_options *options);

/* `text` is NULL for the default. Free `where` after a failure too. */
MUST_CHECK flashstore_status locate_authority(const char *text, location *where);

#endif
