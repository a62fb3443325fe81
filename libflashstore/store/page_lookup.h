/* Finds the store's pages, through the index that its handle shares. Thread-safe.
 *
 * The caller holds an index in `*held`, which may start as NULL. A call may put a newer one there,
 * in which the packs have other numbers. */
#ifndef LIBFLASHSTORE_STORE_PAGE_LOOKUP_H
#define LIBFLASHSTORE_STORE_PAGE_LOOKUP_H

#include "libflashstore/packs/chains.h"
#include "libflashstore/store/catalog_access.h"

/* Gives the index of the catalog that the handle last saw. */
MUST_CHECK flashstore_status store_hold_index(flashstore *store, pack_index **held);

/* The same, and tries its lost tables again. A
 * handle that knows of damage reads every table, since any pack may have the good copy of a page.
 */
MUST_CHECK flashstore_status store_update_index(flashstore *store, pack_index **held);

/* Reads the tables that have the query's pages. It leaves in the query those that no pack has. */
MUST_CHECK flashstore_status store_search_pages(flashstore *store, pack_index **held,
                                                page_query *query);

/* The same for pages that must be there. Before it leaves one in the query it tries the newest
 * catalog, since gc may have moved the page, and every table, since the stored index is a cache. */
MUST_CHECK flashstore_status store_search_everywhere(flashstore *store, pack_index **held,
                                                     page_query *query);

/* The same for the chosen pages of a map, which are first looked for where its hints say.
 * `*has_all` says whether every page was found. */
MUST_CHECK flashstore_status store_search_map(flashstore *store, pack_index **held,
                                              const snapshot_map *map, page_choice choice,
                                              bool *has_all);

/* The same for pages that a snapshot will store unless they are found, so that a miss is harmless.
 * It empties the query. */
MUST_CHECK flashstore_status store_search_new_pages(flashstore *store, pack_index **held,
                                                    page_query *query);

/* Reads the tables that the sorted hints name. */
MUST_CHECK flashstore_status store_read_hinted_tables(flashstore *store, pack_index **held,
                                                      const short_ids *hints);

/* See pack_index_preload(). */
MUST_CHECK flashstore_status store_preload_index(flashstore *store, pack_index **held);

MUST_CHECK flashstore_status store_read_all_tables(flashstore *store, pack_index **held);

/* After a commit: brings the index objects up to date, if that is due; see pack_index_write(). A
 * store works without them, so this reports no failure, and leaves this thread's error message as
 * it is. */
void store_write_index(flashstore *store, index_effort effort);

/* Whether the store is large enough to need index objects. It does no I/O. */
bool store_needs_index(flashstore *store);

/* Refreshes the store, loads every table of its catalog into `*held`, and then calls `read`. */
MUST_CHECK flashstore_status store_read_indexed_catalog(flashstore *store, pack_index **held,
                                                        catalog_reader_fn *read, void *context);

/* Avoids the suspect packs, as far as the handle knows of any by now. */
pack_filter store_suspect_packs(flashstore *store, bool is_preference);

/* Finds the chains that a new snapshot may depend on. */
static inline chain_finder store_chain_finder(flashstore *store, pack_index *index)
{
    return (chain_finder){.index = index, .filter = store_suspect_packs(store, false)};
}

/* Returns a pack that has the page and is not suspect, or NULL. The same must hold of any bases
 * that the page has there. It does no I/O, so it looks only in the tables that have been read. The
 * reference lasts as long as `index`. */
const object_reference *store_find_page(flashstore *store, pack_index *index, const page_id *id);

/* The same, and gives the page with all its bases. */
bool store_find_chain(flashstore *store, pack_index *index, const page_id *id, page_chain *chain);

#endif
