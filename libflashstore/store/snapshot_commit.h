/* Commits a snapshot whose packs and manifests are durable, after checking that gc has taken
 * nothing that it depends on. Thread-safe. */
#ifndef LIBFLASHSTORE_STORE_SNAPSHOT_COMMIT_H
#define LIBFLASHSTORE_STORE_SNAPSHOT_COMMIT_H

#include "format/part.h"
#include "format/snapshot_map.h"
#include "libflashstore/packs/index.h"
#include "libflashstore/store/commit.h"

/* Updates the store's index, replaces `*index` with a reference to it, and takes a commit
 * precondition that matches it. The caller sets `taken->parent` to the manifest that it would build
 * on. If a snapshot has that manifest in `rank`, its generation goes to `*parent_generation`. If
 * none has, `taken->parent` becomes null. */
MUST_CHECK flashstore_status store_take_precondition(flashstore *store, uint32_t rank,
                                                     commit_precondition *taken,
                                                     uint64_t *parent_generation,
                                                     pack_index **index);

/* Stores a rank's manifest: a delta on its precondition's parent, or a base. To `hints` this adds
 * the packs of `own`, which may be NULL, and those of `index` that the manifest uses, and sorts
 * them. The caller puts the snapshot's other new packs there. */
MUST_CHECK flashstore_status store_put_manifest(flashstore *store, pack_index *index,
                                                const snapshot_map *map, const table_set *own,
                                                short_ids *hints, snapshot_part *part);

/* Lists `packs` in `part`. */
MUST_CHECK flashstore_status part_set_packs(snapshot_part *part, const table_set *packs);

typedef struct snapshot_commit {
    commit change; /* the caller sets only `packs`, and only for a single part */
    flashstore *store;
    /* The caller gives the lineage and the rank count, and may give the id, the time and labels;
     * for a copy, `numbered_by` too. The commit fills in the generation and the added bytes. */
    catalog_entry entry;
    uint64_t preferred_generation; /* of a copy; see catalog_add_snapshot() */
    snapshot_part *parts;          /* one for each rank */
    const snapshot_map *map;       /* optional, for a single part: spares reading its manifests */
    flashstore_retention retention;
    /* If set, the commit fails unless that is still the lineage's last generation. */
    const uint64_t *last_generation;
    bool can_retry; /* out: it failed, as FLASHSTORE_CONFLICT, because of gc or a repair */
} snapshot_commit;

/* Fails with FLASHSTORE_CONFLICT, to tell a writer that another has committed to its lineage. */
MUST_CHECK flashstore_status fail_replaced(const char *lineage);

/* If the lineage already has a snapshot with the entry's id, this succeeds and writes nothing. */
MUST_CHECK flashstore_status store_commit_snapshot(snapshot_commit *self);

/* Call this before committing parts that were handed over. It fails with FLASHSTORE_CONFLICT if the
 * store has since lost something that they depend on. */
MUST_CHECK flashstore_status store_confirm_parts(snapshot_commit *self);

#endif
