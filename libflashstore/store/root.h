/* The root, and the catalog that hangs on it. The caller of each of these holds the root lock. */
#ifndef LIBFLASHSTORE_STORE_ROOT_H
#define LIBFLASHSTORE_STORE_ROOT_H

#include "libflashstore/store/store.h"

/* Reads the record `name` into the store's scratch, and sets its record_version. */
MUST_CHECK flashstore_status record_read(flashstore *store, const char *name, store_root *root);

/* Reads the store's own record, and refuses another store's, or an older one than it has seen. */
MUST_CHECK flashstore_status record_refresh(flashstore *store, store_root *root);

/* Sends one swap, of the record that was last read, for one with the store's keys and `root`. */
MUST_CHECK flashstore_status record_swap(flashstore *store, const store_root *root);

/* Brings the root and the catalog up to date, and refuses storage that lacks that catalog. */
MUST_CHECK flashstore_status store_refresh(flashstore *store);

/* Once the store's catalog is the one that `root` refers to. */
void store_set_root(flashstore *store, const store_root *root);

/* Makes `list` the catalog at `head`, reading only the segments that it lacks. */
MUST_CHECK flashstore_status catalog_load(const flashstore *store, const object_reference *head,
                                          catalog *list);

/* Needs no lock. */
MUST_CHECK flashstore_status refuse_authority_behind(const flashstore *store);

/* What the storage holds, by its own word, which only serves to explain a refusal. */
typedef struct storage_survey {
    bool has_objects;
    bool has_catalogs;
    bool has_id;
    uint8_t store_id[STORE_ID_BYTES];
} storage_survey;

MUST_CHECK flashstore_status survey_storage(const flashstore *store, storage_survey *survey);

#endif
