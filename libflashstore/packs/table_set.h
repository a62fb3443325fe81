/* Packs' tables in memory, with a hash table that finds each page by its id. Of the copies of a
 * page that are no deltas it keeps only the latest pack's. It keeps every delta, since any one may
 * be the only one whose base is stored.
 *
 * It takes no lock. A table stays in place until the set is cleared. */
#ifndef LIBFLASHSTORE_PACKS_TABLE_SET_H
#define LIBFLASHSTORE_PACKS_TABLE_SET_H

#include <pthread.h>
#include <stdatomic.h>

#include "format/pack_table.h"

typedef struct page_location {
    uint32_t pack;
    uint32_t entry;
} page_location;

#define NOWHERE ((page_location){UINT32_MAX, 0})

/* By pack, and then by entry. */
static inline int page_location_compare(page_location a, page_location b)
{
    if (a.pack != b.pack)
        return a.pack < b.pack ? -1 : 1;
    return a.entry < b.entry ? -1 : a.entry > b.entry;
}

/* Each pack_table in a set is the first field of one of these. */
typedef struct indexed_table {
    pack_table table;
    atomic_bool is_retired;  /* lookups skip the table */
    atomic_bool hides_pages; /* it has pages that an earlier pack has too */
    atomic_uint changes;     /* rises when a later pack hides one of its pages, or ceases to */
} indexed_table;

/* Zeroed, it is empty. */
typedef struct table_set {
    pack_table **packs; /* by number; NULL where a pack has no table here */
    size_t pack_count;
    size_t pack_capacity;
    _Atomic uint64_t *slots;
    size_t slot_count;
    size_t reserved_pages;
    bool has_uncovered_pages; /* a retired pack hid pages that must be indexed again */
    atomic_bool has_deltas;
    struct key_chunk *keys;
} table_set;

/* Frees every table and wipes its keys. */
void table_set_clear(table_set *set);

/* Makes a table with room for the keys and pages that `summary` counts. It must then be given to
 * table_set_put() or pack_table_discard(). */
MUST_CHECK flashstore_status table_set_new_table(table_set *set, const pack_summary *summary,
                                                 pack_table **table);

void pack_table_discard(pack_table *table);

/* Makes room for packs up to `pack_count`, each without a table yet, and for `more_pages`. */
MUST_CHECK flashstore_status table_set_reserve(table_set *set, size_t pack_count,
                                               size_t more_pages);

/* Makes room for about so many pages in all, to spare growing step by step. It is only a hint. */
void table_set_expect(table_set *set, size_t pages);

/* Takes over the table and indexes its pages, for which room must be reserved. Of duplicate pages,
 * lookups find the one in the latest pack, since a lost page is stored again. Several threads may
 * do this at once, for different packs, and beside lookups. */
void table_set_put(table_set *set, uint32_t pack, pack_table *table);

/* Indexes one more page of a table in the set. Room must be reserved for it. */
void table_set_insert(table_set *set, page_location location);

/* To take packs' pages out of the set, call table_set_retire() for each pack, and then
 * table_set_finish_retiring() before any lookup. The cost grows with their duplicate pages. The
 * tables stay in place. */
void table_set_retire(table_set *set, uint32_t pack);
void table_set_finish_retiring(table_set *set);

/* Returns false if the set lacks the page. It finds a delta only if there is no other copy, and
 * then the latest. `location` may be NULL. */
bool table_set_find(const table_set *set, const page_id *id, page_location *location);

/* The same, but quicker for pages that come in the order in which they were stored. `*last` is
 * where the previous call found its page, or NOWHERE at first. It stays as it is if the set lacks
 * this one. */
bool table_set_find_next(const table_set *set, const page_id *id, page_location *last);

/* As table_set_find(), for any page whose id starts with so many bytes of this one: 10 at least. */
bool table_set_find_start(const table_set *set, const page_id *id, size_t bytes,
                          page_location *location);

/* Finds another copy of the page with each call, in no particular order. `*probes` starts at 0. */
bool table_set_next_copy(const table_set *set, const page_id *id, size_t *probes,
                         page_location *location);

/* Prefetches the memory that a lookup of that id will need. */
void table_set_prefetch(const table_set *set, const page_id *id);

/* Moves all of `from` to the end of `set`. On a failure, moves nothing. */
MUST_CHECK flashstore_status table_set_absorb(table_set *set, table_set *from);

static inline indexed_table *table_set_pack(const table_set *set, uint32_t pack)
{
    return (indexed_table *)set->packs[pack];
}

static inline bool table_set_is_delta(const table_set *set, page_location at)
{
    const page_form *forms = set->packs[at.pack]->forms;
    return forms && forms[at.entry].depth > 0;
}

static inline pack_entry *table_set_entry(const table_set *set, page_location at)
{
    return &set->packs[at.pack]->entries[at.entry];
}

#endif
