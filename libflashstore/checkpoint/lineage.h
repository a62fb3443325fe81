/* A lineage's handle: its regions, and the snapshot that the next save is a delta on. */
#ifndef LIBFLASHSTORE_CHECKPOINT_LINEAGE_H
#define LIBFLASHSTORE_CHECKPOINT_LINEAGE_H

#include "libflashstore/checkpoint/members.h"
#include "libflashstore/store/snapshot_load.h"

struct flashstore_lineage {
    flashstore *store;
    member_set members;
    /* The parent's map, brought up to date by every scan since. So what it marks as changed is
     * the next delta, whether or not the saves that found it succeeded. */
    resolved_snapshot baseline;
    uint64_t parent_generation;
    bool has_baseline; /* else the next save takes the lineage's latest snapshot */
    flashstore_stats stats;
    char name[];
};

/* Every public call on a lineage starts here. */
MUST_CHECK flashstore_status lineage_enter(const flashstore_lineage *lineage);

/* Makes `snapshot` the baseline, leaving it empty. */
void lineage_set_baseline(flashstore_lineage *lineage, resolved_snapshot *snapshot,
                          uint64_t generation);

/* Refreshes the store, its index and, if there is none, the baseline. */
MUST_CHECK flashstore_status lineage_catch_up(flashstore_lineage *lineage);

/* A span for each member, in the order of their names, with no region yet. The caller frees
 * `list->spans`, after a failure too. */
MUST_CHECK flashstore_status lineage_locate(flashstore_lineage *lineage, span_use use,
                                            span_list *list);

#endif
