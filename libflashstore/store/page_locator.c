#include "libflashstore/store/page_locator.h"

#include <inttypes.h>
#include <stdlib.h>

#include "support/array.h"

enum {
    /* A search through very many duplicates may find a chain that a lookup gives up on. */
    MOST_SEARCHES = 1000,
    PAGES_AT_ONCE = 512,
    STEP_PAGES = 2048 /* that one thread follows the chains of */
};

flashstore_status fail_in_region(const span_list *spans, span_page at, flashstore_status cause)
{
    const region_map *region = spans->spans[at.span].region;
    return flashstore_fail(cause, "region '%s', at byte %" PRIu64 ": %s", region->name,
                           region_page_extent(region, at.page, spans->page_bytes).start,
                           flashstore_error_message());
}

static bool is_unlocated(const wanted_page *page)
{
    return page->location.pack == UNLOCATED.pack;
}

static flashstore_status fail_missing(const page_locator *self, const wanted_page *page)
{
    stored_page found = pack_index_find(self->index, span_page_id(self->spans, page->destination));
    flashstore_status status = pack_index_fail_missing(self->index);
    if (found.table && stored_page_form(found)->depth > 0 &&
        !pack_index_has_lost_tables(self->index))
        flashstore_fail(status, "that page is stored as a delta, and no pack has its base");
    return fail_in_region(self->spans, page->destination, status);
}

/* A delta counts as found only with its bases. If packs are suspect, a delta may be the best copy.
 */
static stored_page choose_copy(const page_locator *self, chain_finder *finder, span_page at,
                               stored_page found)
{
    if (!found.table || (stored_page_form(found)->depth == 0 && !finder->filter.avoids))
        return found;
    page_chain chain;
    return chain_find(finder, &stored_page_entry(found)->id, MAX_DELTA_DEPTH,
                      held_page(self->held, at.span, at.page), &chain)
               ? chain.links[0]
               : (stored_page){0};
}

static flashstore_status take_found(const page_locator *self, wanted_page *page, const page_id *id,
                                    stored_page found)
{
    span_page at = page->destination;
    if (page_id_is_zero(id))
        page->location = (page_location){.pack = ZEROS_PACK};
    else if (stored_page_fits(found, self->spans->spans[at.span].region, at.page,
                              self->spans->page_bytes))
        page->location = found.at;
    else if (found.table)
        return fail_missing(self, page);
    return FLASHSTORE_OK;
}

static flashstore_status find_known(const page_locator *self, wanted_page *pages, size_t count)
{
    chain_finder finder = {.index = self->index, .filter = store_suspect_packs(self->store, true)};
    for (size_t next = 0; next < count;) {
        wanted_page *taken[PAGES_AT_ONCE];
        const page_id *ids[PAGES_AT_ONCE];
        size_t taken_count = 0;
        for (; next < count && taken_count < PAGES_AT_ONCE; next++) {
            taken[taken_count] = &pages[next];
            ids[taken_count] = span_page_id(self->spans, pages[next].destination);
            taken_count += is_unlocated(&pages[next]);
        }
        stored_page found[PAGES_AT_ONCE];
        pack_index_find_many(self->index, ids, taken_count, found);
        for (size_t i = 0; i < taken_count; i++)
            TRY(take_found(self, taken[i], ids[i],
                           choose_copy(self, &finder, taken[i]->destination, found[i])));
    }
    return FLASHSTORE_OK;
}

typedef struct shared_search {
    const page_locator *locator;
    wanted_page *pages;
    size_t count;
} shared_search;

static flashstore_status find_share(void *context, size_t step, uint32_t worker)
{
    (void)worker;
    const shared_search *search = context;
    const size_t first = step * STEP_PAGES;
    return find_known(search->locator, search->pages + first,
                      min_u64(search->count - first, STEP_PAGES));
}

flashstore_status locator_find_known(const page_locator *self, wanted_page *pages, size_t count)
{
    workers *threads = pack_index_has_deltas(self->index) ? self->store->objects.workers : NULL;
    return workers_run(threads, divide_up(count, STEP_PAGES), find_share,
                       &(shared_search){self, pages, count});
}

static void forget_locations(const wanted_pages *lists, size_t list_count)
{
    for (const wanted_pages *list = lists; list < lists + list_count; list++)
        for (size_t i = 0; i < list->count; i++)
            list->pages[i].location = UNLOCATED;
}

/* Fills the query with the pages that stay unlocated without I/O. */
static flashstore_status list_unlocated(const page_locator *self, const wanted_pages *lists,
                                        size_t list_count, page_query *query)
{
    query->count = 0;
    for (const wanted_pages *list = lists; list < lists + list_count; list++) {
        TRY(locator_find_known(self, list->pages, list->count));
        for (size_t i = 0; i < list->count; i++)
            if (is_unlocated(&list->pages[i]))
                TRY(page_query_add(query, span_page_id(self->spans, list->pages[i].destination)));
    }
    return FLASHSTORE_OK;
}

static flashstore_status fail_on_id(const page_locator *self, const wanted_pages *list,
                                    const page_id *id)
{
    for (;; list++)
        for (size_t i = 0; i < list->count; i++)
            if (span_page_id(self->spans, list->pages[i].destination) == id)
                return fail_missing(self, &list->pages[i]);
}

static flashstore_status find_all(page_locator *self, const wanted_pages *lists, size_t list_count,
                                  page_query *query)
{
    for (int searches = 0;; searches++) {
        TRY(list_unlocated(self, lists, list_count, query));
        if (query->count == 0)
            return FLASHSTORE_OK;
        if (searches == MOST_SEARCHES)
            return fail_on_id(self, lists, query->ids[0]);
        pack_index *before = pack_index_hold(self->index);
        flashstore_status status = store_search_everywhere(self->store, &self->index, query);
        if (self->index != before)
            forget_locations(lists, list_count);
        pack_index_release(before);
        TRY(status);
        if (query->count > 0)
            return fail_on_id(self, lists, query->ids[0]);
    }
}

flashstore_status locator_find_all(page_locator *self, const wanted_pages *lists, size_t list_count)
{
    page_query query = {.hints = &self->map->hints};
    flashstore_status status = find_all(self, lists, list_count, &query);
    free((void *)query.ids);
    return status;
}

flashstore_status locator_find_again(page_locator *self, const wanted_pages *lists,
                                     size_t list_count)
{
    TRY(store_update_index(self->store, &self->index));
    forget_locations(lists, list_count);
    return locator_find_all(self, lists, list_count);
}
