/* Finds a store's record in the authority, or creates the store. */
#ifndef LIBFLASHSTORE_STORE_ATTACH_H
#define LIBFLASHSTORE_STORE_ATTACH_H

#include "libflashstore/store/location.h"
#include "libflashstore/store/store.h"

/* Gives the store its keys, root and catalog, as `options->mode` says. The record is chosen by
 * `known_as` alone, never by what the storage holds. */
MUST_CHECK flashstore_status store_attach(flashstore *store, const location *known_as,
                                          const flashstore_options *options);

#endif
