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

/* Whether gc may have deleted some of its objects since. Leaves this thread's message as it is. */
bool store_view_is_outdated(const store_view *view);

/* Leaves it empty. */
void store_view_clear(store_view *view);

/* NULL for a pack that is removed or unread. */
static inline pack_table *store_view_table(const store_view *view, size_t pack)
{
    return view->index->pages.contents.packs[pack];
}

#endif
