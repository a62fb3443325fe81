/* Keeps an index of pages in step with a catalog, from the packs' tables. */
#ifndef LIBFLASHSTORE_STORE_CATALOG_INDEX_H
#define LIBFLASHSTORE_STORE_CATALOG_INDEX_H

#include "libflashstore/store/store.h"

/* Reads, on all cores, the tables that `index` lacks of the first `count` of `packs`. One that is
 * lost is left out and counted, so that snapshots which do not need it still restore, and is tried
 * again the next time. */
MUST_CHECK flashstore_status catalog_index_load(const flashstore *store, catalog_index *index,
                                                const pack_summary *packs, size_t count);

/* Takes the packs that this process has just committed, from `first_pack` on, so that the store's
 * index need not read them. It is quick, since a commit may hold up serving: they are indexed by
 * the next update. Hold the root lock. */
void catalog_index_adopt(flashstore *store, size_t first_pack, page_index *packs);

/* Brings the store's own index up to its catalog. Hold the root lock. */
MUST_CHECK flashstore_status catalog_index_update(flashstore *store);

#define NO_PACK UINT32_MAX

/* Says that a read found damage, in that pack or elsewhere, so that the handle's later saves do not
 * build on it. Thread-safe, as is the next. */
void store_note_damage(flashstore *store, uint32_t pack);

/* Whether a new snapshot may count on the page being stored. */
bool store_has_page(flashstore *store, const page_id *id);

#endif
