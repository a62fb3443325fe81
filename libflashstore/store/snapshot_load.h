/* Finds snapshots in the catalog, and resolves their chains of manifests. Thread-safe. */
#ifndef LIBFLASHSTORE_STORE_SNAPSHOT_LOAD_H
#define LIBFLASHSTORE_STORE_SNAPSHOT_LOAD_H

#include "format/manifest.h"
#include "libflashstore/store/store.h"

/* A snapshot's map, and the manifests that it came from. */
typedef struct resolved_snapshot {
    snapshot_map map;
    manifest_chain chain;
} resolved_snapshot;

/* Holding nothing. */
resolved_snapshot resolved_snapshot_empty(const flashstore *store);

void resolved_snapshot_clear(resolved_snapshot *snapshot);

/* Makes `snapshot` that of `manifest`. If it holds an ancestor, only the
 * manifests after that are read. What they list is left marked as changed. On a failure it is
 * left empty. */
MUST_CHECK flashstore_status snapshot_resolve(flashstore *store, const object_reference *manifest,
                                              resolved_snapshot *snapshot);

/* Refreshes the store and copies a snapshot's entry, whose lineage is then `lineage` itself. */
MUST_CHECK flashstore_status store_find_snapshot(flashstore *store, const char *lineage,
                                                 uint64_t generation, catalog_entry *entry);

/* Brings the store's index up to the catalog that was last read. */
MUST_CHECK flashstore_status store_load_index(flashstore *store);

/* Puts "cannot <verb> <lineage>@<generation>" before this thread's message, after a failure. */
MUST_CHECK flashstore_status fail_on_snapshot(flashstore_status status, const char *verb,
                                              const flashstore_snapshot_info *info);

#endif
