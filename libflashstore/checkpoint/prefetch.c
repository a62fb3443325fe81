#include "libflashstore/checkpoint/prefetch.h"

#include <stdlib.h>

#include "backends/storage/memory/memory_storage.h"
#include "libflashstore/packs/repacker.h"

void prefetched_packs_free(prefetched_packs *self)
{
    if (self->storage.close)
        self->storage.close(self->storage.context);
    self->storage = (flashstore_storage){0};
}

static flashstore_status list_links(const page_locator *locator, const wanted_pages *list,
                                    wanted_pages *links, wanted_pages *missed)
{
    chain_finder finder = {.index = locator->index,
                           .filter = store_suspect_packs(locator->store, true)};
    for (size_t i = 0; i < list->count; i++) {
        const wanted_page *page = &list->pages[i];
        const span_page to = page->destination;
        if (page->location.pack == ZEROS_PACK)
            continue;
        stored_page stored = {pack_index_table(locator->index, page->location.pack),
                              page->location};
        page_chain chain;
        if (!chain_find_from(&finder, stored, held_page(locator->held, to.span, to.page), &chain))
            TRY(wanted_pages_add(missed, page->location, to));
        for (uint32_t j = 0; j < chain.length; j++)
            TRY(wanted_pages_add(links, chain.links[j].at, to));
    }
    return FLASHSTORE_OK;
}

static flashstore_status fetch_links(prefetched_packs *self, const page_locator *locator,
                                     wanted_pages *links, damage_handler on_damage,
                                     pack_list *written)
{
    flashstore *store = locator->store;
    prefetched_packs_free(self);
    TRY(memory_storage_open(&self->storage));
    self->objects = store->objects;
    self->objects.storage = &self->storage;
    wanted_pages_sort_unique(links);
    progress fetched = {0};
    repacker mover = {.source = &store->storage,
                      .index = locator->index,
                      .target = &self->storage,
                      .keys = store->keys,
                      .spaces = &store->spaces,
                      .progress = &fetched,
                      .on_damage = on_damage,
                      .is_urgent = true,
                      .written = written};
    flashstore_status status = repacker_run(&mover, links);
    self->read_bytes += fetched.done_bytes;
    return status;
}

static flashstore_status locate_in_memory(prefetched_packs *self, page_locator *locator,
                                          const pack_list *written, const wanted_pages *lists,
                                          size_t list_count)
{
    pack_index_release(locator->index);
    locator->index = NULL;
    TRY(pack_index_load_packs(&self->objects, &locator->index, written->items, written->count));
    TRY(pack_index_check_tables(locator->index));
    return locator_find_in_memory(locator, lists, list_count);
}

flashstore_status prefetch_pages(prefetched_packs *self, page_locator *locator,
                                 const wanted_pages *lists, size_t list_count,
                                 damage_handler on_damage, wanted_pages *missed)
{
    wanted_pages links = {0};
    pack_list written = {0};
    flashstore_status status = FLASHSTORE_OK;
    for (size_t i = 0; i < list_count && status == FLASHSTORE_OK; i++)
        status = list_links(locator, &lists[i], &links, missed);
    if (status == FLASHSTORE_OK && missed->count == 0)
        status = fetch_links(self, locator, &links, on_damage, &written);
    if (status == FLASHSTORE_OK && missed->count == 0)
        status = locate_in_memory(self, locator, &written, lists, list_count);
    free(links.pages);
    free(written.items);
    return status;
}
