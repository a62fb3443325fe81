/* Chooses the storage and the authority that a location and options name. */
#ifndef LIBFLASHSTORE_STORE_BACKENDS_H
#define LIBFLASHSTORE_STORE_BACKENDS_H

#include <flashstore/flashstore.h>

#include "libflashstore/store/location.h"

/* Whatever these functions open may be passed to flashstore_storage_close() or
 * flashstore_authority_close(), since the copy of a plug-in has no `close`. Free `where` after a
 * failure too. */
MUST_CHECK flashstore_status choose_storage(const char *text, const flashstore_options *options,
                                            location *where, flashstore_storage *storage);

/* `where` is the location of `storage`, which may be NULL. For an authority that has a location,
 * this sets `*real_location`, which the caller frees. */
MUST_CHECK flashstore_status choose_authority(const location *where,
                                              const flashstore_storage *storage,
                                              const flashstore_options *options,
                                              flashstore_authority *authority,
                                              char **real_location);

/* Fails if the authority is the default one and the store would outlast it. Call this before an
 * authority becomes a store's owner, with locations whose links are resolved. */
MUST_CHECK flashstore_status require_lasting_keys(const char *store_location,
                                                  const char *authority_location,
                                                  const flashstore_options *options);

/* `text` is NULL for the default. Free `where` after a failure too. */
MUST_CHECK flashstore_status locate_authority(const char *text, location *where);

/* Fails if the authority at `where` needs a secret, and that is missing or weak. */
MUST_CHECK flashstore_status check_authority_secret(const location *where);

#endif
