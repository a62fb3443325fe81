/* A part: what one rank has stored for a snapshot that is not yet committed. */
#ifndef FORMAT_PART_H
#define FORMAT_PART_H

#include "format/catalog.h"
#include "format/labels.h"

/* What an uncommitted snapshot assumes about the store. All of it holds as long as the catalog
 * extends `version`. */
typedef struct commit_precondition {
    uint64_t sequence; /* the sequence in the names of the snapshot's objects */
    catalog_version version;
    random_id repair;
    object_reference parent; /* the parent manifest, listed at that time; null for a base */
} commit_precondition;

typedef struct snapshot_part {
    commit_precondition precondition;
    catalog_rank rank;
    uint64_t parent_generation;
    pack_summary *packs; /* the new packs; from malloc() */
    size_t pack_count;
} snapshot_part;

/* A part as it travels to whoever commits the group. */
typedef struct group_part {
    char lineage[FLASHSTORE_MAX_LINEAGE_NAME_BYTES + 1];
    uint32_t rank;
    uint32_t rank_count;
    uint64_t last_generation; /* of the lineage, when the part was begun */
    snapshot_part stored;
    label_set labels;
} group_part;

void part_encode(encoder *out, const group_part *part);

/* `part` must be zeroed. The caller frees its packs, after a failure too. */
MUST_CHECK flashstore_status part_decode(decoder *in, group_part *part);

#endif
