/* Objects that are known to be damaged, so that no later snapshot builds on them. Whoever finds one
 * leaves a note in the storage, and every writer reads the notes. Thread-safe. */
#ifndef LIBFLASHSTORE_STORE_DAMAGE_H
#define LIBFLASHSTORE_STORE_DAMAGE_H

#include "libflashstore/store/notes.h"
#include "libflashstore/store/store.h"

/* Records damage to an object that the newest catalog leads to. If this process may not write a
 * note, only this handle learns of it. Leaves this thread's error message as it is. */
void store_record_damage(flashstore *store, const object_id *id);

/* The same for an object that a reader has missed, and that a collection may have deleted. */
void store_record_damage_unless_dropped(flashstore *store, object_kind kind, const object_id *id);

/* Marks an object as suspect in this handle alone, with no note. */
void store_suspect(flashstore *store, const object_id *id);

bool store_suspects(flashstore *store, const object_id *id);

/* Lists the notes, and records in the handle the damage, the newest receipt, and whether commits
 * are queueing. */
MUST_CHECK flashstore_status store_read_notes(flashstore *store, note_list *notes);

/* The same, for a caller that has no use for the list. */
MUST_CHECK flashstore_status store_refresh_notes(flashstore *store);

/* Rises with each object that the handle comes to suspect. */
uint64_t store_damage_count(const flashstore *store);

#endif
