/* Notices an authority that is behind its storage, as one is that came from a backup. The storage
 * could fake the signs, but only to make us refuse, which it can anyway.
 *
 * A commit that the authority has lost leaves the same objects as a writer that died before its
 * swap. What tells them apart is the receipt: a note that a writer puts after its swap. */
#ifndef LIBFLASHSTORE_STORE_NEWEST_H
#define LIBFLASHSTORE_STORE_NEWEST_H

#include "libflashstore/store/notes.h"
#include "libflashstore/store/store.h"

/* After a commit. A store works without receipts, so this reports no failure. */
void receipt_replace(const flashstore_storage *storage, const object_id *old_catalog,
                     const object_id *new_catalog);

/* Deletes those that writers have left who raced or were killed. It takes the root lock. */
void receipts_remove_superseded(flashstore *store, note_list *notes);

/* store_refresh(), which also sets the store's authority_is_behind. Hold the root lock. */
MUST_CHECK flashstore_status store_refresh_and_compare(flashstore *store);

/* The same, for a caller that needs the newest state: fails if the authority is behind. */
MUST_CHECK flashstore_status store_refresh_newest(flashstore *store);

#endif
