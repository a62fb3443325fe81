/* The mark phase of a collection: finds the pages and manifests that a store's snapshots use. For
 * one thread at a time. */
#ifndef LIBFLASHSTORE_UPKEEP_MARK_PHASE_H
#define LIBFLASHSTORE_UPKEEP_MARK_PHASE_H

#include "libflashstore/store/page_lookup.h"
#include "libflashstore/upkeep/lineage_uses.h"
#include "support/bitmap.h"

typedef struct pack_use {
    catalog_pack pack;
    const pack_table *table; /* NULL if it is removed or unread */
    uint64_t *pages;         /* a bitmap of the pages in use; NULL until the pack is counted */
    uint64_t *bases;         /* NULL, or a bitmap of those that only deltas have a use for */
    uint32_t page_count;
    uint64_t bytes;           /* of the pages in use, with their padding */
    uint32_t duplicate_count; /* pages in use whose other copy is in a suspect pack */
    unsigned changes_seen;    /* 0 if no other pack has hidden any of its pages */
} pack_use;

static inline void pack_use_mark(pack_use *use, uint32_t entry, bool is_used)
{
    if (bitmap_has(use->pages, entry) == is_used)
        return;
    uint32_t bytes = padded_length(use->table->entries[entry].length);
    (is_used ? bitmap_set : bitmap_unset)(use->pages, entry);
    use->page_count = is_used ? use->page_count + 1 : use->page_count - 1;
    use->bytes = is_used ? use->bytes + bytes : use->bytes - bytes;
}

/* A mark phase with only `total.store` and `total.skips_damaged` set is empty. */
typedef struct mark_phase {
    use_totals total;
    store_root root;
    catalog list;
    pack_index *index; /* the store's, held */
    pack_use *packs;   /* by their numbers in `index` */
    size_t pack_count;
    kept_error unread;      /* why a listed pack has no table, if one has none */
    bool has_missing_pages; /* snapshots use pages that no table has */
    /* Those may be deltas in a table that cannot be read, with their bases in any pack. */
    bool may_have_unknown_bases;
    /* The rest is the mark phase's. */
    pack_index *newest_index; /* held during an update */
    size_t pack_capacity;
    lineage_uses **lineages; /* in the order of catalog_list_ranks() */
    size_t lineage_count;
    bool has_run;
    /* Once many pages have changed, every pack is counted again, and no more changes are followed.
     */
    uint64_t followed_changes;
    bool needs_recount;
} mark_phase;

/* Updates the mark phase to the newest catalog. The first call reads every snapshot's manifests,
 * and later calls cost only what was added and forgotten. Of duplicate pages it counts the one that
 * a restore reads, and the others too if that one's pack is suspect. The result is exact unless the
 * root has moved meanwhile. An unreadable manifest fails the call, but see `skips_damaged`. */
MUST_CHECK flashstore_status mark_phase_update(mark_phase *self);

/* Leaves it empty. */
void mark_phase_clear(mark_phase *self);

#endif
