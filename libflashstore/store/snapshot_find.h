/* Finds snapshots in the catalog, and explains a read that failed because one was forgotten.
 * Thread-safe. */
#ifndef LIBFLASHSTORE_STORE_SNAPSHOT_FIND_H
#define LIBFLASHSTORE_STORE_SNAPSHOT_FIND_H

#include "format/labels.h"
#include "libflashstore/store/store.h"

/* One rank of a listed snapshot. */
typedef struct found_snapshot {
    flashstore_snapshot_info info; /* with the rank's own regions and bytes, and no labels */
    random_id id;
    uint8_t numbered_by[AUTHORITY_ID_BYTES];
    object_reference manifest;
    uint64_t last_generation; /* the lineage's, when the snapshot was found */
    bool is_newest;           /* the caller asked for FLASHSTORE_LATEST */
} found_snapshot;

/* Refreshes the store and finds a snapshot. `found->info.lineage` then points to `lineage`. If the
 * snapshot has no such rank, the manifest is null. FLASHSTORE_NOT_FOUND still sets
 * `last_generation`. */
MUST_CHECK flashstore_status store_find_snapshot(flashstore *store, const char *lineage,
                                                 uint64_t generation, uint32_t rank,
                                                 found_snapshot *found);

/* The same, but `found->info` has the snapshot's labels too, which are kept in `labels`. */
MUST_CHECK flashstore_status store_find_labelled_snapshot(flashstore *store, const char *lineage,
                                                          uint64_t generation, uint32_t rank,
                                                          found_snapshot *found, label_set *labels);

/* As store_find_snapshot(), by its id. */
MUST_CHECK flashstore_status store_find_snapshot_id(flashstore *store, const char *lineage,
                                                    const random_id *id, uint32_t rank,
                                                    found_snapshot *found);

/* Says why the catalog lacks that snapshot. Hold the root lock. */
MUST_CHECK flashstore_status fail_no_snapshot(const flashstore *store, const char *lineage,
                                              uint64_t generation);

/* Explains a reader's failure, and names the snapshot as fail_on_snapshot() does. If the snapshot
 * was forgotten meanwhile, a loss becomes FLASHSTORE_NOT_FOUND, or FLASHSTORE_CONFLICT for a reader
 * of the newest, who can start again. Any other `status` is returned as it is. */
MUST_CHECK flashstore_status fail_reading(flashstore *store, flashstore_status status,
                                          const char *verb, const found_snapshot *snapshot);

/* Whether a reader of the newest snapshot should start again with a newer one, given the `status`
 * from fail_reading() and its attempts so far. */
bool should_read_newer(flashstore *store, flashstore_status status, const found_snapshot *snapshot,
                       int attempts);

/* Puts "cannot <verb> <lineage>@<generation>" before this thread's message, after a failure. */
MUST_CHECK flashstore_status fail_on_snapshot(flashstore_status status, const char *verb,
                                              const flashstore_snapshot_info *info);

#endif
