/* Finds a store's record in the authority, or creates the store. */
#ifndef LIBFLASHSTORE_STORE_ATTACH_H
#define LIBFLASHSTORE_STORE_ATTACH_H

#include "libflashstore/store/location.h"
#include "libflashstore/store/store.h"

/* Gives a store, which has only its backends yet, its keys. The record is chosen by `known_as`
 * alone, never by what the storage holds. */
typedef flashstore_status store_attacher(flashstore *store, const location *known_as,
                                         const flashstore_options *options, void *context);

/* flashstore_open(), with another last step. With a NULL `store`, it is closed again. */
MUST_CHECK flashstore_status store_open_with(const char *text, const flashstore_options *options,
                                             store_attacher *attach, void *context,
                                             flashstore **store);

/* The usual one: gives the store its root and catalog too, as `options->mode` says. Its context is
 * NULL, or the keyring of the store that a new one is a replica of. */
MUST_CHECK store_attacher store_attach;

/* Leaves the record in the store's scratch. Without one, it fails with FLASHSTORE_NOT_FOUND, and
 * the store's record_name is that for a new record. */
MUST_CHECK flashstore_status store_find_record(flashstore *store, const location *known_as,
                                               store_root *root);

/* Keeps the record in the scratch under another name, before it is replaced: its store may only
 * have been moved, so its keys must not be lost. */
MUST_CHECK flashstore_status store_set_record_aside(flashstore *store);

#endif
