/* Finds the stored pages from which a page can be decoded: a delta, its base, that one's base, and
 * so on down to a page that is no delta. Any stored copy of a base will do if its depth is lower
 * than the delta's. So a new pack never makes a page unreadable, whatever it holds.
 *
 * It does no I/O, and so looks only in the tables that have been read. */
#ifndef LIBFLASHSTORE_PACKS_CHAINS_H
#define LIBFLASHSTORE_PACKS_CHAINS_H

#include "libflashstore/packs/index.h"

typedef struct page_chain {
    uint32_t length;
    stored_page links[MAX_CHAIN_LINKS]; /* the page itself comes first */
} page_chain;

/* Packs that a chain should not use. Zeroed, it names none. */
typedef struct pack_filter {
    bool (*avoids)(void *context, const pack_table *pack);
    void *context;
    bool is_preference; /* a chain may use them if there is no other */
} pack_filter;

/* The caller sets the first three, and leaves the rest zero. For one thread and one index. */
typedef struct chain_finder {
    pack_index *index;
    const table_set *own; /* optional: packs that are not committed yet, with their own numbers */
    pack_filter filter;
    const page_id *missing; /* after a failure: the page, or a base of it, that is to blame */
    /* Neighbouring deltas mostly have neighbouring bases. This has the last of each depth. */
    stored_page guesses[MAX_CHAIN_LINKS];
} chain_finder;

/* Finds a chain that starts with a copy of the page of at most that depth. If `held` is not NULL,
 * the caller has that page, and the chain may end with a delta on it. */
bool chain_find(chain_finder *finder, const page_id *id, uint32_t most_depth, const page_id *held,
                page_chain *chain);

/* The same, for a chain that starts with this copy. */
bool chain_find_from(chain_finder *finder, stored_page first, const page_id *held,
                     page_chain *chain);

static inline bool chain_exists(chain_finder *finder, const page_id *id)
{
    page_chain chain;
    return chain_find(finder, id, MAX_DELTA_DEPTH, NULL, &chain);
}

/* What the spans' memory is known to hold: for each span, NULL or an id for each page. */
typedef page_id *const *held_pages;

static inline page_id *held_page(held_pages held, uint32_t span_number, uint32_t page)
{
    return held && held[span_number] && !page_id_is_zero(&held[span_number][page])
               ? &held[span_number][page]
               : NULL;
}

#endif
