/* Counts the uses of pages and manifests by one rank of one lineage. A page at one position in a
 * region counts once for each unbroken run of generations that has it there. So adding a snapshot,
 * or forgetting the oldest, costs only what it changed. Pinned snapshots count as a lineage of
 * their own, so that retention still forgets the oldest of the others. For one thread. */
#ifndef LIBFLASHSTORE_UPKEEP_LINEAGE_USES_H
#define LIBFLASHSTORE_UPKEEP_LINEAGE_USES_H

#include "libflashstore/store/manifest_reader.h"
#include "libflashstore/upkeep/manifest_uses.h"
#include "libflashstore/upkeep/use_counts.h"

/* The sums over all lineages. */
typedef struct use_totals {
    flashstore *store;
    manifest_reader ahead; /* during an update */
    use_counts pages;
    manifest_uses manifests;
    bool skips_damaged;     /* a snapshot with damaged manifests is left out without a failure */
    reference_list damaged; /* the manifests of the snapshots left out */
    /* lineage_uses_update() calls this when a page gets its first use or loses its last. */
    void (*on_change)(struct use_totals *total, const page_key *key, bool is_used);
} use_totals;

typedef struct lineage_uses lineage_uses;

MUST_CHECK flashstore_status lineage_uses_create(const flashstore *store, const listed_rank *member,
                                                 lineage_uses **created);

/* Does not subtract the lineage's uses from the totals. */
void lineage_uses_free(lineage_uses *self);

/* Moves the pinned ones among the result of catalog_list_ranks() to its end. */
MUST_CHECK flashstore_status lineage_uses_order(listed_rank *members, size_t count);

/* Compares in the order of lineage_uses_order(), ignoring the generation. */
int lineage_uses_compare(const lineage_uses *self, const listed_rank *member);

/* Sets the lineage's snapshots to `members`, oldest first, skipping any that was forgotten and
 * deleted meanwhile. After FLASHSTORE_NO_MEMORY the totals are wrong. */
MUST_CHECK flashstore_status lineage_uses_update(lineage_uses *self, use_totals *total,
                                                 const listed_rank *members, size_t count);

/* Frees the page ids of the newest snapshot. The next snapshot's whole chain must then be read. */
void lineage_uses_trim(lineage_uses *self);

#endif
