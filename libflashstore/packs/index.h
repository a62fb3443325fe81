/* Where a catalog's pages are stored. The index numbers the catalog's packs, and finds pages in
 * those whose tables it has read. It reads a table when a manifest's hints or the index objects in
 * the storage point to it, so its memory follows the snapshots and not the store. Thread-safe.
 *
 * A pack that the catalog drops is retired: lookups pass over it, and its table stays in place.
 * Once a third of the index is retired, a new index takes its place, and whoever holds the old one
 * goes on with that. So following a collection costs what was collected. */
#ifndef LIBFLASHSTORE_PACKS_INDEX_H
#define LIBFLASHSTORE_PACKS_INDEX_H

#include "format/snapshot_map.h"
#include "libflashstore/packs/table_set.h"
#include "libflashstore/pipeline/objects.h"

typedef struct pack_index pack_index;

/* Makes `*index`, which may be NULL, that of `list`. It does no I/O, and must not run twice at once
 * for one index. It takes the tables of new packs from `own`, which may be NULL, and is of no use
 * afterwards. */
MUST_CHECK flashstore_status pack_index_follow(const sealed_storage *objects, pack_index **index,
                                               const catalog *list, table_set *own);

pack_index *pack_index_hold(pack_index *index);

/* The last holder frees it. NULL is fine. */
void pack_index_release(pack_index *index);

typedef struct stored_page {
    const pack_table *table; /* NULL if the page was not found; it lasts as long as the index */
    page_location at;
} stored_page;

static inline const pack_entry *stored_page_entry(stored_page page)
{
    return &page.table->entries[page.at.entry];
}

static inline const page_form *stored_page_form(stored_page page)
{
    return pack_table_form(page.table, page.at.entry);
}

/* These three look in the tables that have been read. Of equal pages they find the latest pack's,
 * and a delta only if there is no other. Whether a delta can be decoded is for chains.h to say. */
stored_page pack_index_find(pack_index *index, const page_id *id);

/* Prefetches the memory that a lookup of that id will need. */
void pack_index_prefetch(pack_index *index, const page_id *id);
void pack_index_find_many(pack_index *index, const page_id *const *ids, size_t count,
                          stored_page *found);

/* For any page whose id starts with so many bytes of this one: 10 at least. */
stored_page pack_index_find_start(pack_index *index, const page_id *id, size_t bytes);

/* Zeroed, it is empty. `items` is the caller's to free. */
typedef struct stored_pages {
    stored_page *items;
    size_t count;
    size_t capacity;
} stored_pages;

MUST_CHECK flashstore_status stored_pages_add(stored_pages *list, stored_page page);

/* Fills `copies` with what pack_index_find() finds, and then with the page's other deltas. */
MUST_CHECK flashstore_status pack_index_find_copies(pack_index *index, const page_id *id,
                                                    stored_pages *copies);

/* Whether it has had a pack with encoded pages, and whether it has read the entry of a delta. */
bool pack_index_has_forms(const pack_index *index);
bool pack_index_has_deltas(const pack_index *index);

/* The tables of an index that no other thread uses. */
const table_set *pack_index_tables(const pack_index *index);

/* Whether a page was found, and has the length that its place in a region needs. */
static inline bool stored_page_fits(stored_page found, const region_map *region, uint64_t page,
                                    uint32_t page_bytes)
{
    return found.table && region_page_fits(region, page, page_bytes,
                                           pack_table_page_bytes(found.table, found.at.entry));
}

/* Ids of pages to look for. Zeroed, it is empty. `ids` is the caller's to free. */
typedef struct page_query {
    const page_id **ids; /* they point into the caller's memory */
    size_t count;
    size_t capacity;
    const short_ids *hints; /* optional: the packs to try first */
    const table_set *own;   /* optional: packs that count too, though no catalog lists them */
    /* Most are expected to be new, and to miss one only costs a duplicate. If the stored index is
     * too large for memory, only a sample of a long query is then looked up. */
    bool may_miss;
} page_query;

/* These two leave out the id of zeros. */
MUST_CHECK flashstore_status page_query_add(page_query *query, const page_id *id);

typedef enum page_choice {
    EVERY_PAGE,
    CHANGED_PAGES,
    UNCHANGED_PAGES
} page_choice;

MUST_CHECK flashstore_status page_query_add_map(page_query *query, const snapshot_map *map,
                                                page_choice choice);

/* Takes out of the query the pages that are in a table that has been read, with their bases. */
void pack_index_drop_found(pack_index *index, page_query *query);

/* The next four read tables. One that is damaged or cannot be reached is counted as lost, so that
 * the snapshots which do not need it still restore. `*has_new_loss` is then set, unless that table
 * was lost before: a newer catalog may show that gc has taken its pack. */
MUST_CHECK flashstore_status pack_index_read_all(pack_index *index, bool *has_new_loss);
MUST_CHECK flashstore_status pack_index_retry_lost(pack_index *index);
MUST_CHECK flashstore_status pack_index_read_hinted(pack_index *index, const short_ids *hints,
                                                    bool *has_new_loss);

/* Reads the tables that have the query's pages and their bases, and leaves in it those that lack
 * either. An index
 * object that is missing or damaged is passed over, and the tables of its packs are read. */
MUST_CHECK flashstore_status pack_index_search(pack_index *index, page_query *query,
                                               bool *has_new_loss);

/* Brings the index objects into memory, as far as they fit. A search for new pages then needs no
 * I/O. */
MUST_CHECK flashstore_status pack_index_preload(pack_index *index, bool *has_new_loss);

/* Whether a catalog has enough packs to be worth index objects. */
bool catalog_needs_index(const catalog *list);

typedef enum index_effort {
    INDEX_NOTHING,
    /* The next step of that work, for a caller that will soon come again. Nobody else has committed
     * since its last call. */
    INDEX_ONE_REQUEST,
    INDEX_IF_DUE,
    INDEX_THOROUGHLY /* it also replaces every object that is damaged, or names a pack which is gone
                      */
} index_effort;

/* Writes an index object for the packs that none covers, once there are enough of them. That takes
 * in the smaller objects, which it then deletes. */
MUST_CHECK flashstore_status pack_index_write(pack_index *index, index_effort effort);

/* Follows `list` and reads all its tables. For an index that no other thread uses. */
MUST_CHECK flashstore_status pack_index_load(const sealed_storage *objects, pack_index **index,
                                             const catalog *list, bool *has_new_loss);

/* The same for a new index, of these packs alone. */
MUST_CHECK flashstore_status pack_index_load_packs(const sealed_storage *objects,
                                                   pack_index **index, const pack_summary *packs,
                                                   size_t count);

/* Whether it has read, or lost, every table. */
bool pack_index_is_complete(pack_index *index);

/* Fails if a table is lost, with the reason. FLASHSTORE_IO outweighs FLASHSTORE_DAMAGED. */
MUST_CHECK flashstore_status pack_index_check_tables(pack_index *index);
bool pack_index_has_lost_tables(pack_index *index);

/* Fails if a table could not be reached. Only otherwise is a page that the index lacks lost. */
MUST_CHECK flashstore_status pack_index_require_reached(pack_index *index);

/* Fails with the reason why a page was not found. */
MUST_CHECK flashstore_status pack_index_fail_missing(pack_index *index);

/* Packs are numbered from 0, and keep their numbers. Retired ones are counted. */
uint32_t pack_index_count(pack_index *index);

typedef struct indexed_pack {
    catalog_pack listed;     /* `is_removed` once it is retired */
    const pack_table *table; /* NULL if it is retired, unread or lost */
    unsigned changes;        /* rises when a later pack hides one of its pages, or ceases to */
} indexed_pack;

indexed_pack pack_index_pack(pack_index *index, uint32_t pack);

/* The table of a pack in which a page was found, even if the pack is retired by now. */
const pack_table *pack_index_table(pack_index *index, uint32_t pack);

/* Adds the short ids of all packs of `own`, which may be NULL, and of those in which the map's
 * other pages, and the bases of any, are found. */
MUST_CHECK flashstore_status pack_index_add_hints(pack_index *index, const snapshot_map *map,
                                                  page_choice choice, const table_set *own,
                                                  short_ids *hints);

/* Sets in a bitmap the packs, below `pack_count`, in which the map's pages and their bases are
 * found. `own`, which may be NULL, has pages that need not be found, though their bases must. */
MUST_CHECK flashstore_status pack_index_mark_used(pack_index *index, const snapshot_map *map,
                                                  page_choice choice, const table_set *own,
                                                  uint64_t *used, uint32_t pack_count);

#endif
