/* A lineage's handle: its regions, and the snapshot that the next save is a delta on. */
#ifndef LIBFLASHSTORE_CHECKPOINT_LINEAGE_H
#define LIBFLASHSTORE_CHECKPOINT_LINEAGE_H

#include "libflashstore/checkpoint/members.h"
#include "libflashstore/pipeline/fingerprints.h"
#include "libflashstore/store/leases.h"
#include "libflashstore/store/snapshot_commit.h"
#include "libflashstore/store/snapshot_load.h"

/* When a lineage last saw the objects that it depends on. In S3 this spares repeated checks. */
typedef struct last_seen {
    uint64_t by_kind_ns[OBJECT_CATALOG + 1]; /* opening the store also counts as a sighting */
    uint64_t new_manifest_ns;                /* when the newest manifest was put */
    object_reference confirmed;              /* the manifest of its last snapshot */
    bool skipped_packs;       /* the last check skipped packs that were unused then */
    bool may_use_other_packs; /* the lineage may have begun to use one of those */
} last_seen;

struct flashstore_lineage {
    flashstore *store;
    uint32_t rank;
    uint32_t rank_count;
    uint64_t opened_wall_ns;
    flashstore_retention retention;
    label_set labels; /* for the next snapshot or part */
    encoding_memory encoding;
    member_set regions;
    member_set blobs;
    fingerprint_tables fingerprints;   /* of the regions */
    flashstore_checkpoint *checkpoint; /* allocated by the first checkpoint, then reused */
    bool is_checkpointing;             /* if so, the checkpoint owns the baseline */
    bool regions_may_change;           /* from the end of its pre-copy until its cut */
    /* The parent's map, as every later scan has updated it. Its changed pages are the next delta,
     * even if the saves that found them failed. */
    resolved_snapshot baseline;
    uint64_t parent_generation; /* the generation last saved or restored, or 0 */
    enum {
        BASELINE_NONE, /* the next save reads that generation, or with 0 the latest */
        BASELINE_CLEAN,
        BASELINE_CHANGED
    } baseline_state;
    uint64_t damage_seen; /* store_damage_count() when the baseline was last known to be whole */
    /* Whether the index has loaded the tables of the baseline's pages since `collection_seen`. */
    bool is_located;
    random_id collection_seen;
    random_id repair_seen; /* the last repair whose losses the baseline has taken into account */
    /* The lineage's last generation when this handle last saved or restored. A later generation is
     * another writer's, unless it has `unconfirmed_manifest`, whose commit may have succeeded. */
    bool knows_last_generation;
    uint64_t last_generation;
    object_reference unconfirmed_manifest;
    uint32_t indexing_delays; /* commits in a row that have left the index for later */
    last_seen seen;
    lease_set leases; /* of the current capture, or of the last part */
    encoder part;     /* the last part that was handed over */
    flashstore_stats stats;
    char name[];
};

/* Every public call on a lineage starts here. */
MUST_CHECK flashstore_status lineage_enter(const flashstore_lineage *lineage);

/* The same, for a call that cannot be made during a checkpoint. */
MUST_CHECK flashstore_status lineage_enter_idle(const flashstore_lineage *lineage);

/* Fails for a rank of a group, which cannot commit by itself. */
MUST_CHECK flashstore_status lineage_require_single(const flashstore_lineage *lineage);

/* Records the last generation, and the manifest, if any, whose commit is unconfirmed. */
void lineage_note_last_generation(flashstore_lineage *lineage, uint64_t generation,
                                  const object_reference *unconfirmed);

/* Describes the leases under the lineage's name that no living process should still hold. */
former_leases lineage_former_leases(const flashstore_lineage *lineage);

/* The region or blob of that name, or NULL. */
member *lineage_find(const flashstore_lineage *lineage, const char *name);

#endif
