/* The uses that one rank of one lineage makes of pages and manifests. A page is used once for each
 * place in a region and run of generations that has it, so a new snapshot, or the loss of the
 * oldest, costs what it changed. For one thread. */
#ifndef LIBFLASHSTORE_UPKEEP_SERIES_H
#define LIBFLASHSTORE_UPKEEP_SERIES_H

#include "libflashstore/store/snapshot_load.h"
#include "libflashstore/upkeep/manifest_uses.h"
#include "libflashstore/upkeep/use_counts.h"

/* What all series add up to. */
typedef struct tally {
    flashstore *store;
    use_counts pages;
    manifest_uses manifests;
    bool passes_damage;     /* a snapshot whose manifests are damaged is left out, and no failure */
    reference_list damaged; /* the manifests of those */
    /* Told when a page gets its first use, or loses its last. */
    void (*on_change)(struct tally *total, const page_key *key, bool is_used);
} tally;

typedef struct series series;

MUST_CHECK flashstore_status series_create(const flashstore *store, const listed_rank *member,
                                           series **created);

/* Leaves the tally as it is. */
void series_free(series *self);

/* In the order of catalog_list_ranks(), whatever the generation. */
int series_compare(const series *self, const listed_rank *member);

/* Makes its snapshots these, oldest first, but for any that is forgotten and gone by now. After
 * FLASHSTORE_NO_MEMORY the tally is wrong. */
MUST_CHECK flashstore_status series_update(series *self, tally *total, const listed_rank *members,
                                           size_t count);

/* Frees the ids of its newest snapshot, so that the next one's whole chain must be read. */
void series_trim(series *self);

#endif
