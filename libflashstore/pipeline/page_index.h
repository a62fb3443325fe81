/* Where each stored page is, by its id.
 *
 * The calls take no lock themselves. Where threads share an index, lookups hold `lock` for reading
 * and changes hold it for writing. A table stays in place until the index is cleared. */
#ifndef LIBFLASHSTORE_PIPELINE_PAGE_INDEX_H
#define LIBFLASHSTORE_PIPELINE_PAGE_INDEX_H

#include <pthread.h>
#include <stdatomic.h>

#include "format/pack_table.h"

enum {
    PREFETCH_DISTANCE = 16 /* how many lookups ahead a prefetch should be */
};

typedef struct page_location {
    uint32_t pack;
    uint32_t entry;
} page_location;

/* By pack, and then by entry. */
static inline int page_location_compare(page_location a, page_location b)
{
    if (a.pack != b.pack)
        return a.pack < b.pack ? -1 : 1;
    return a.entry < b.entry ? -1 : a.entry > b.entry;
}

/* What each of an index's tables is the start of. */
typedef struct indexed_table {
    pack_table table;
    atomic_bool is_retired;  /* lookups pass over it */
    atomic_bool hides_pages; /* that an earlier pack has too */
    atomic_uint changes;     /* rises when a later pack hides one of its pages, or ceases to */
} indexed_table;

typedef struct page_index {
    pthread_rwlock_t lock;
    struct page_index_contents {
        pack_table **packs; /* NULL where a pack's table could not be read */
        size_t pack_count;
        size_t pack_capacity;
        _Atomic uint64_t *slots;
        size_t slot_count;
        size_t reserved_pages;
        bool has_uncovered_pages; /* a retired pack hid them */
        struct key_chunk *keys;
    } contents;
} page_index;

void page_index_init(page_index *index);
void page_index_free(page_index *index);

/* Frees every table and wipes its keys. */
void page_index_clear(page_index *index);

/* Makes a table with room for the keys and pages that `summary` counts. It must then be given to
 * page_index_set_pack() or pack_table_discard(). */
MUST_CHECK flashstore_status page_index_new_table(page_index *index, const pack_summary *summary,
                                                  pack_table **table);

void pack_table_discard(pack_table *table);

/* Makes room for packs up to `pack_count`, each without a table yet, and for `more_pages`. */
MUST_CHECK flashstore_status page_index_reserve(page_index *index, size_t pack_count,
                                                size_t more_pages);

/* Makes room for about so many pages in all, to spare growing step by step. It is only a hint. */
void page_index_expect(page_index *index, size_t pages);

/* Takes the table and indexes its pages, for which room is reserved. Of equal pages the one in the
 * latest pack is found, since a page is stored again when it was lost.
 * Several threads may do this at once, for different packs, and beside lookups. */
void page_index_set_pack(page_index *index, uint32_t pack, pack_table *table);

/* Indexes one more page of a table that it has, for which room is reserved. */
void page_index_insert(page_index *index, page_location location);

/* Takes the pages of packs out of the index, at a cost that follows their duplicates: first each
 * pack, and then, before any lookup, the rest. Their tables stay in place. */
void page_index_retire(page_index *index, uint32_t pack);
void page_index_finish_retiring(page_index *index);

/* Returns false if the index lacks the page. `location` may be NULL. */
bool page_index_find(const page_index *index, const page_id *id, page_location *location);

/* The same, for any page whose id starts with so many bytes of this one: 10 at least. */
bool page_index_find_start(const page_index *index, const page_id *id, size_t bytes,
                           page_location *location);

/* Starts to fetch from memory what a lookup of that id will need. */
void page_index_prefetch(const page_index *index, const page_id *id);

/* Moves all of `from` to the end of `index`. On a failure, moves nothing. */
MUST_CHECK flashstore_status page_index_absorb(page_index *index, page_index *from);

/* Unlike the others, it takes the lock. */
const pack_table *page_index_table(page_index *index, uint32_t pack);

static inline indexed_table *page_index_pack(const page_index *index, uint32_t pack)
{
    return (indexed_table *)index->contents.packs[pack];
}

static inline pack_entry *page_index_entry(const page_index *index, page_location at)
{
    return &index->contents.packs[at.pack]->entries[at.entry];
}

#endif
