#include "libflashstore/checkpoint/chain_sizes.h"

#include <stdlib.h>

#include "libflashstore/store/page_lookup.h"
#include "support/bitmap.h"

enum {
    LINK_OVERHEAD_BYTES = 120 /* in the pack's table, and padding */
};

static uint64_t start_of(const page_id *id)
{
    uint64_t start;
    memcpy(&start, id->bytes, sizeof start);
    return start;
}

chain_size chain_size_find(chain_finder *finder, const page_id *base, uint32_t length,
                           page_location *stored)
{
    chain_size size = {.id_start = start_of(base)};
    page_chain chain;
    if (page_id_is_zero(base) || !chain_find(finder, base, MAX_DELTA_DEPTH, NULL, &chain) ||
        pack_table_page_bytes(chain.links->table, chain.links->at.entry) != length)
        return size;
    size.delta_bytes = chain.length * LINK_OVERHEAD_BYTES;
    for (uint32_t i = 0; i + 1 < chain.length; i++)
        size.delta_bytes += stored_page_entry(chain.links[i])->length;
    size.next_depth = (uint8_t)(stored_page_form(chain.links[0])->depth + 1);
    *stored = chain.links->at;
    return size;
}

static void measure_share(void *context, work_share share)
{
    const capture *snapshot = context;
    const span_list *list = &snapshot->regions.spans;
    chain_finder finder = store_chain_finder(snapshot->lineage->store, snapshot->index);
    for (size_t i = 0; i < list->count; i++) {
        const region_map *region = list->spans[i].region;
        const delta_history *history = &owner_of(&snapshot->regions, i)->deltas;
        const uint64_t count = history->wants_sizes ? region->page_count : 0;
        const uint64_t end = share_end(share, count);
        for (uint64_t page = share_start(share, count); page < end; page++) {
            const page_id *bases = bitmap_has(region->changed, page) ? history->bases : region->ids;
            history->sizes[page] = chain_size_find(
                &finder, &bases[page], (uint32_t)region_page_length(region, page, list->page_bytes),
                &(page_location){0});
        }
    }
}

flashstore_status chain_sizes_measure(capture *self)
{
    uint64_t pages = 0;
    for (size_t i = 0; i < self->regions.spans.count; i++) {
        delta_history *history = &owner_of(&self->regions, i)->deltas;
        const uint64_t count = self->regions.spans.spans[i].region->page_count;
        if (!history->wants_sizes)
            continue;
        if (!history->sizes && !(history->sizes = calloc(count, sizeof *history->sizes)))
            return FAIL_NO_MEMORY();
        pages += count;
    }
    return workers_divide(self->lineage->store->objects.workers, pages, measure_share, self);
}

const chain_size *chain_sizes_recall(const delta_history *history, uint32_t page,
                                     const page_id *base)
{
    return history->wants_sizes && history->sizes[page].id_start == start_of(base)
               ? &history->sizes[page]
               : NULL;
}
