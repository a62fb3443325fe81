#include "libflashstore/packs/prefetch.h"

#include <stdlib.h>

#include "format/tag_checker.h"
#include "gpu/slot_memory.h"
#include "support/array.h"
#include "support/cancel.h"

enum {
    SLOT_BYTES = 64 << 20,
    SLOT_PAGES = 1 << 16,
    SLOT_READS = 1 << 10,
    LOCAL_READ_BYTES = 8 << 20,
    READS_AT_ONCE = 128,
    INLINE_BYTES = 2 << 20 /* a smaller copy is over before other threads would help much */
};

/* The links of a destination's chain after the first. */
typedef struct base_range {
    span_page destination;
    uint32_t count;
    size_t first;
} base_range;

struct prefetched_pages {
    workers *threads;
    wanted_pages links;    /* of all the chains: sorted, and each once */
    const uint8_t **bytes; /* for each of those; NULL unless its tag holds */
    stored_pages bases;
    base_range *ranges; /* in order of destination */
    size_t range_count;
    size_t range_capacity;
    fetch_plan *plans;       /* a list; each has a slot of its own */
    const pack_read **reads; /* those that have succeeded */
    size_t read_count;
    size_t read_capacity;
    tag_checker **checkers; /* one for each worker, which makes it */
};

void prefetched_free(prefetched_pages *self)
{
    if (!self)
        return;
    while (self->plans) {
        fetch_plan *plan = self->plans;
        self->plans = plan->next;
        slot_memory_unmap(plan->slot, SLOT_BYTES);
        free(plan);
    }
    for (uint32_t i = 0; self->checkers && i < workers_limit(self->threads); i++)
        tag_checker_free(self->checkers[i]);
    free((void *)self->checkers);
    free((void *)self->reads);
    free(self->ranges);
    free(self->bases.items);
    free((void *)self->bytes);
    free(self->links.pages);
    free(self);
}

static int compare_ranges(const void *a, const void *b)
{
    const span_page x = ((const base_range *)a)->destination,
                    y = ((const base_range *)b)->destination;
    return page_location_compare((page_location){x.span, x.page}, (page_location){y.span, y.page});
}

static flashstore_status add_chain(prefetched_pages *self, const page_chain *chain, span_page to)
{
    if (chain->length > 1) {
        TRY(ARRAY_RESERVE(self->ranges, self->range_capacity, self->range_count + 1));
        self->ranges[self->range_count++] = (base_range){to, chain->length - 1, self->bases.count};
    }
    for (uint32_t i = 0; i < chain->length; i++) {
        TRY(wanted_pages_add(&self->links, chain->links[i].at, to));
        if (i > 0)
            TRY(stored_pages_add(&self->bases, chain->links[i]));
    }
    return FLASHSTORE_OK;
}

static flashstore_status find_chains(prefetched_pages *self, const page_reader *reader,
                                     const wanted_pages *list)
{
    chain_finder finder = {.index = reader->index, .filter = reader->filter};
    stored_page stored = {0};
    for (size_t i = 0; i < list->count; i++) {
        const page_location at = list->pages[i].location;
        const span_page to = list->pages[i].destination;
        if (at.pack == ZEROS_PACK)
            continue;
        if (!stored.table || at.pack != stored.at.pack)
            stored.table = pack_index_table(reader->index, at.pack);
        stored.at = at;
        page_chain chain;
        TRY(chain_find_from(&finder, stored, held_page(reader->held, to.span, to.page), &chain)
                ? add_chain(self, &chain, to)
                : wanted_pages_add(reader->again, at, to));
    }
    return FLASHSTORE_OK;
}

void prefetched_chain(const prefetched_pages *self, stored_page first, span_page destination,
                      page_chain *chain)
{
    const base_range *range =
        self->range_count == 0 ? NULL
                               : bsearch(&(base_range){.destination = destination}, self->ranges,
                                         self->range_count, sizeof *self->ranges, compare_ranges);
    chain->links[0] = first;
    chain->length = 1;
    for (; range && chain->length <= range->count; chain->length++)
        chain->links[chain->length] = self->bases.items[range->first + chain->length - 1];
}

/* Plans the links from `*planned` on, as many as fit in one more slot. */
static flashstore_status add_plan(prefetched_pages *self, page_reader *reader, size_t *planned)
{
    const fetch_limits limits = {
        .pages = SLOT_PAGES,
        .keys = UINT32_MAX,
        .slot_bytes = SLOT_BYTES,
        .reads = SLOT_READS,
        .read_bytes = storage_is_remote(reader->storage) ? NETWORK_PACK_BYTES : LOCAL_READ_BYTES,
        .aligns_reads = true};
    uint8_t *slot = NULL;
    TRY(slot_memory_map(SLOT_BYTES, &slot));
    fetch_plan *plan = NULL;
    flashstore_status status =
        fetch_plan_create(reader->index, &limits, &self->links.pages[*planned],
                          self->links.count - *planned, slot, &plan);
    if (status != FLASHSTORE_OK) {
        slot_memory_unmap(slot, SLOT_BYTES);
        return status;
    }
    plan->next = self->plans;
    self->plans = plan;
    *planned += plan->wanted_count;
    reader->read_bytes += plan->slot_bytes;
    return FLASHSTORE_OK;
}

static flashstore_status collect_read(prefetched_pages *self, const page_reader *reader,
                                      transfer_queue *queue)
{
    flashstore_status outcome;
    transfer *ended = transfer_collect(queue, true, &outcome);
    TRY(fetch_take_read(ended, outcome, &reader->on_damage, &(fetch_plan *){NULL}));
    TRY(ARRAY_RESERVE(self->reads, self->read_capacity, self->read_count + 1));
    if (outcome == FLASHSTORE_OK)
        self->reads[self->read_count++] = ended->request.owner;
    return cancel_check();
}

static flashstore_status run_reads(prefetched_pages *self, page_reader *reader,
                                   transfer_queue *queue)
{
    for (size_t planned = 0; planned < self->links.count;) {
        TRY(add_plan(self, reader, &planned));
        while (self->plans->started_reads < self->plans->read_count) {
            if (queue->uncollected == READS_AT_ONCE)
                TRY(collect_read(self, reader, queue));
            fetch_start(self->plans, queue, READS_AT_ONCE);
        }
    }
    while (queue->uncollected > 0)
        TRY(collect_read(self, reader, queue));
    return FLASHSTORE_OK;
}

static flashstore_status read_links(prefetched_pages *self, page_reader *reader)
{
    transfer_queue queue;
    transfer_queue_init(&queue, reader->storage);
    kept_error failure = {0};
    error_keep(&failure, run_reads(self, reader, &queue));
    for (flashstore_status outcome; transfer_collect(&queue, true, &outcome);)
        continue;
    transfer_queue_free(&queue);
    return error_raise(&failure);
}

static const uint8_t **bytes_of(const prefetched_pages *self, const wanted_page *link)
{
    return &self->bytes[link - self->links.pages];
}

static flashstore_status check_read(void *context, size_t step, uint32_t worker)
{
    const prefetched_pages *self = context;
    const pack_read *read = self->reads[step];
    TRY(cancel_check());
    if (!self->checkers[worker])
        TRY(tag_checker_create(&self->checkers[worker]));
    const uint8_t *bytes = (const uint8_t *)read->plan->slot + read->offset;
    for (const wanted_page *link = read->wanted; link < read->wanted + read->wanted_count; link++) {
        const pack_entry *entry = &read->table->entries[link->location.entry];
        bool holds = false;
        TRY(tag_checker_check(self->checkers[worker], &read->table->keys[entry->key], entry, bytes,
                              &holds));
        *bytes_of(self, link) = holds ? bytes : NULL;
        bytes += padded_length(entry->length);
    }
    return FLASHSTORE_OK;
}

static flashstore_status check_tags(prefetched_pages *self, const page_reader *reader)
{
    self->bytes = calloc(self->links.count + 1, sizeof(uint8_t *));
    self->checkers = calloc(workers_limit(self->threads), sizeof(tag_checker *));
    if (!self->bytes || !self->checkers)
        return FAIL_NO_MEMORY();
    TRY(workers_run(self->threads, self->read_count, check_read, self));
    for (size_t i = 0; i < self->read_count; i++) {
        const pack_read *read = self->reads[i];
        for (size_t j = 0; j < read->wanted_count; j++)
            if (!*bytes_of(self, &read->wanted[j]))
                TRY(fetch_report_page(read, j, "fails authentication", true, &reader->on_damage));
    }
    return FLASHSTORE_OK;
}

flashstore_status prefetch_pages(page_reader *reader, workers *threads, const wanted_pages *lists,
                                 size_t list_count, prefetched_pages **created)
{
    prefetched_pages *self = *created = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->threads = threads;
    for (size_t i = 0; i < list_count; i++)
        TRY(find_chains(self, reader, &lists[i]));
    if (reader->again->count > 0)
        return FLASHSTORE_OK;
    if (self->range_count > 0)
        qsort(self->ranges, self->range_count, sizeof *self->ranges, compare_ranges);
    TRY(wanted_pages_sort_unique(&self->links));
    TRY(read_links(self, reader));
    return check_tags(self, reader);
}

typedef struct slot_filling {
    const prefetched_pages *source;
    const fetch_plan *plan;
} slot_filling;

/* The read's pages are in the order of the links, and all among them. */
static flashstore_status copy_read(void *context, size_t step, uint32_t worker)
{
    (void)worker;
    const slot_filling *filling = context;
    const pack_read *read = &filling->plan->reads[step];
    uint8_t *place = (uint8_t *)filling->plan->slot + read->offset;
    const wanted_page *link = NULL;
    for (size_t i = 0; i < read->wanted_count; i++) {
        if (repeats_page(read->wanted, i))
            continue;
        const page_location at = read->wanted[i].location;
        if (!link || page_location_compare((++link)->location, at) != 0)
            link = wanted_pages_find(&filling->source->links, at);
        const uint32_t length = padded_length(read->table->entries[at.entry].length);
        memcpy(place, *bytes_of(filling->source, link), length);
        place += length;
    }
    return FLASHSTORE_OK;
}

flashstore_status prefetched_fill(const prefetched_pages *self, const fetch_plan *plan)
{
    return workers_run(plan->slot_bytes > INLINE_BYTES ? self->threads : NULL, plan->read_count,
                       copy_read, &(slot_filling){self, plan});
}
