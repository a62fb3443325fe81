/* The root, and the catalog that hangs on it. The caller of each of these holds the root lock. */
#ifndef LIBFLASHSTORE_STORE_ROOT_H
#define LIBFLASHSTORE_STORE_ROOT_H

#include "libflashstore/store/store.h"

/* Reads the record `name` into the store's scratch, and sets its record_version. */
MUST_CHECK flashstore_status record_read(flashstore *store, const char *name, store_root *root);

/* Reads the store's own record, and takes any new store keys from it. Refuses another store's, or
 * an older one than it has seen. With an imported key, `root` is the newest that the storage shows.
 */
MUST_CHECK flashstore_status record_refresh(flashstore *store, store_root *root);

/* Sends one swap, of the record that was last read, for one with `keys` and `root`. */
MUST_CHECK flashstore_status record_swap(flashstore *store, const keyring *keys,
                                         const store_root *root);

typedef flashstore_status record_edit_fn(keyring *keys, store_root *root, void *context);

/* Changes the record, and leaves the catalog. After a lost race or a lost reply, `edit` is given
 * the record as it then is. It takes the lock itself. */
MUST_CHECK flashstore_status store_edit_record(flashstore *store, record_edit_fn *edit,
                                               void *context);

/* For an imported key: raises `root` to the newest that the storage shows. It comes as the exported
 * one, which was committed and so outweighs others of its sequence. */
MUST_CHECK flashstore_status store_find_newest_root(flashstore *store, store_root *root);

/* Brings the root and the catalog up to date, and refuses storage that lacks that catalog. In S3 a
 * loss may go unnoticed for S3_TRUST_NS. */
MUST_CHECK flashstore_status store_refresh(flashstore *store);

/* Once the store's catalog is the one that `root` refers to. */
void store_set_root(flashstore *store, const store_root *root);

/* Spares the next probe of the root's segment if that is blank. It takes the lock itself. */
void store_trust_blank_head(flashstore *store, uint64_t seen_ns);

/* Makes `list` the catalog at `head`, reading only the segments that it lacks. Needs no lock. */
MUST_CHECK flashstore_status catalog_load(const flashstore *store, const object_reference *head,
                                          catalog *list);

/* After a refresh that failed halfway, the catalog is not the root's. */
bool store_catalog_is_whole(const flashstore *store);

/* For a reader that misses a pack, a segment or a snapshot's own manifest: whether the newest
 * catalog has dropped it. If not, that is damage. It takes the lock itself, and leaves this
 * thread's error message as it is. */
bool store_has_dropped(flashstore *store, object_kind kind, const object_id *id);

#endif
