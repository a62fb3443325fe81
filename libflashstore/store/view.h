/* A private copy of a store's catalog, with an index of its own, for long work that must not hold
 * the root lock. For one thread. */
#ifndef LIBFLASHSTORE_STORE_VIEW_H
#define LIBFLASHSTORE_STORE_VIEW_H

#include "libflashstore/store/catalog_index.h"

/* Zeroed but for its store, it is empty. */
typedef struct store_view {
    flashstore *store;
    store_root root;
    catalog list;
    catalog_index *index; /* its unread packs were not taken by gc */
} store_view;

/* Brings it up to the store's newest catalog. */
MUST_CHECK flashstore_status store_view_update(store_view *view);

/* Leaves it empty. */
void store_view_clear(store_view *view);

/* Packs go by their numbers in the index. */
static inline uint32_t store_view_pack_count(const store_view *view)
{
    return (uint32_t)view->index->pages.contents.pack_count;
}

static inline const catalog_pack *store_view_pack(const store_view *view, size_t pack)
{
    return &view->index->packs[pack];
}

/* Of one that is not removed; NULL if it is unread. */
static inline pack_table *store_view_table(const store_view *view, size_t pack)
{
    return view->index->pages.contents.packs[pack];
}

#endif
