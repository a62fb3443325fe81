/* What one attempt at a copy has put in the target, and what it knows the target to have. Packs are
 * committed ahead of the snapshot, as they become durable, so that the next attempt need not send
 * them. */
#ifndef LIBFLASHSTORE_COPY_TARGET_H
#define LIBFLASHSTORE_COPY_TARGET_H

#include "libflashstore/packs/repacker.h"
#include "libflashstore/store/page_lookup.h"

/* A target with only its stores and its progress set is empty. */
typedef struct copy_target {
    flashstore *from;
    flashstore *to;
    progress progress;
    pack_index *index;     /* the target's, held */
    uint64_t sequence;     /* for new objects */
    pack_list uncommitted; /* durable packs */
    short_ids hints;       /* the committed packs that were written for the rank, or have bases */
    bool builds_on_bases;  /* it has sent deltas whose bases the target had */
    uint64_t committed_bytes;
    double next_commit; /* by seconds_now() */
    bool can_retry;     /* the attempt failed because of a gc, and a retry may succeed */
} copy_target;

/* Whether to commit the packs now. Commits are frequent, but take a small share of the copy's
 * time. */
bool target_commit_is_due(const copy_target *self);

/* Commits the uncommitted packs, if there are any. The list is empty afterwards, even after a
 * failure. */
MUST_CHECK flashstore_status target_commit_packs(copy_target *self);

/* Both of the next two fill in the ids of `copy`, which is shaped like `original`, and send the
 * pages that the target lacks. This one sends sealed pages unchanged: all regions to a replica, and
 * otherwise only those of ready ciphertext. */
MUST_CHECK flashstore_status copy_sealed_pages(copy_target *self, const snapshot_map *original,
                                               snapshot_map *copy, bool to_replica);

/* Reseals the other regions. `copy` starts with its parent's ids. `earlier` is the source's version
 * of that parent, or empty. */
MUST_CHECK flashstore_status copy_resealing_pages(copy_target *self, const snapshot_map *original,
                                                  const snapshot_map *earlier, snapshot_map *copy);

#endif
