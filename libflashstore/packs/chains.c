#include "libflashstore/packs/chains.h"

#include "libflashstore/packs/internal.h"

enum {
    /* Remembering them keeps a search through duplicates short. It gives up after so many. */
    MOST_DEAD_ENDS = 16 * MAX_CHAIN_LINKS,
    NEIGHBOURS_AHEAD = 4
};

typedef struct chain_search {
    chain_finder *finder;
    const page_id *held;
    page_chain *chain;
    bool filters;
    size_t dead_end_count;
    const pack_entry *dead_ends[MOST_DEAD_ENDS];
} chain_search;

static bool extend(chain_search *self, const page_id *id, uint32_t most_depth, stored_page *guess);

static bool is_dead_end(const chain_search *self, stored_page copy)
{
    for (size_t i = 0; i < self->dead_end_count; i++)
        if (self->dead_ends[i] == stored_page_entry(copy))
            return true;
    return self->dead_end_count == MOST_DEAD_ENDS;
}

/* Adds the copy and its bases to the chain, or leaves the chain as it was. */
static bool extend_with(chain_search *self, stored_page copy, uint32_t most_depth)
{
    chain_finder *finder = self->finder;
    const page_form *form = stored_page_form(copy);
    if (form->depth > most_depth || is_dead_end(self, copy) ||
        (self->filters && finder->filter.avoids(finder->filter.context, copy.table)))
        return false;
    self->chain->links[self->chain->length++] = copy;
    if (form->depth == 0 || (self->held && page_id_equal(self->held, &form->base)) ||
        extend(self, &form->base, form->depth - 1U, &finder->guesses[form->depth]))
        return true;
    self->chain->length--;
    if (self->dead_end_count < MOST_DEAD_ENDS)
        self->dead_ends[self->dead_end_count++] = stored_page_entry(copy);
    return false;
}

/* Tries the copy that lookups prefer, and then all. */
static bool extend_from(chain_search *self, const table_set *set, const page_id *id,
                        uint32_t most_depth)
{
    page_location at;
    if (!set || !table_set_find(set, id, &at))
        return false;
    size_t probes = 0;
    do
        if (extend_with(self, (stored_page){set->packs[at.pack], at}, most_depth))
            return true;
    while (table_set_next_copy(set, id, &probes, &at));
    return false;
}

/* A pack that shares pages with another may not have the copy that lookups prefer. */
static bool next_page_is(stored_page *page, const page_id *id)
{
    const indexed_table *table = (const indexed_table *)page->table;
    return table && ++page->at.entry < table->table.summary.page_count && !table->is_retired &&
           table->changes == 0 && page_id_equal(&stored_page_entry(*page)->id, id);
}

/* A long chain goes through more tables than the processor follows by itself. */
static void prefetch_neighbour(stored_page page)
{
    page.at.entry += NEIGHBOURS_AHEAD;
    if (page.at.entry < page.table->summary.page_count) {
        __builtin_prefetch(&stored_page_entry(page)->id);
        __builtin_prefetch(&stored_page_entry(page)->offset);
        __builtin_prefetch(stored_page_form(page));
    }
}

static bool extend(chain_search *self, const page_id *id, uint32_t most_depth, stored_page *guess)
{
    chain_finder *finder = self->finder;
    const uint32_t position = self->chain->length;
    stored_page guessed = *guess;
    if ((next_page_is(&guessed, id) && extend_with(self, guessed, most_depth)) ||
        extend_from(self, finder->own, id, most_depth) ||
        extend_from(self, &finder->index->tables, id, most_depth)) {
        *guess = self->chain->links[position];
        prefetch_neighbour(*guess);
        return true;
    }
    if (!finder->missing)
        finder->missing = id;
    return false;
}

/* The usual case, without a lookup or the lock: each link follows that of the last chain. It finds
 * what search() would, and otherwise changes no guess. */
static bool follow_guesses(chain_finder *finder, const page_id *id, stored_page first,
                           uint32_t most_depth, const page_id *held, page_chain *chain)
{
    stored_page link = first.table ? first : finder->guesses[0];
    if (finder->filter.avoids || (!first.table && !next_page_is(&link, id)))
        return false;
    stored_page *guesses[MAX_CHAIN_LINKS];
    guesses[0] = first.table ? &first : finder->guesses;
    uint32_t length = 0;
    for (;;) {
        const page_form *form = stored_page_form(link);
        if (form->depth > most_depth)
            return false;
        chain->links[length++] = link;
        if (form->depth == 0 || (held && page_id_equal(held, &form->base)))
            break;
        most_depth = form->depth - 1U;
        link = *(guesses[length] = &finder->guesses[form->depth]);
        if (!next_page_is(&link, &form->base))
            return false;
    }
    chain->length = length;
    for (uint32_t i = 0; i < length; i++)
        prefetch_neighbour(*guesses[i] = chain->links[i]);
    return true;
}

/* `first` has no table if any copy will do. */
static bool search(chain_finder *finder, const page_id *id, stored_page first, uint32_t most_depth,
                   const page_id *held, page_chain *chain)
{
    if (follow_guesses(finder, id, first, most_depth, held, chain))
        return true;
    chain_search self; /* an initializer would clear the dead ends each time */
    self.finder = finder;
    self.held = held;
    self.chain = chain;
    self.filters = finder->filter.avoids;
    bool is_found;
    pthread_rwlock_rdlock(&finder->index->lock);
    for (;; self.filters = false) {
        self.dead_end_count = chain->length = 0;
        finder->missing = NULL;
        is_found = first.table ? extend_with(&self, first, most_depth)
                               : extend(&self, id, most_depth, finder->guesses);
        if (is_found || !self.filters || !finder->filter.is_preference)
            break;
    }
    pthread_rwlock_unlock(&finder->index->lock);
    if (!finder->missing)
        finder->missing = id;
    return is_found;
}

bool chain_find(chain_finder *finder, const page_id *id, uint32_t most_depth, const page_id *held,
                page_chain *chain)
{
    return search(finder, id, (stored_page){0}, most_depth, held, chain);
}

bool chain_find_from(chain_finder *finder, stored_page first, const page_id *held,
                     page_chain *chain)
{
    return search(finder, &stored_page_entry(first)->id, first, MAX_DELTA_DEPTH, held, chain);
}
