#include "libflashstore/packs/decoding.h"

#include <stdlib.h>

#include "libflashstore/packs/prefetch.h"
#include "support/array.h"

#define NOT_IN_BATCH UINT32_MAX

enum {
    GAP_SHARE =
        LONG_READ_BYTES / READ_ALIGNMENT /* a plan's gaps take at most one byte in so many */
};

typedef struct decoded_page {
    const wanted_page *wanted;
    stored_page stored;
    page_id *held; /* if its chain ends with a delta on what its destination holds */
    uint32_t first_link;
    uint32_t link_count; /* 0 if it has no chain */
    uint32_t number;     /* in the batch */
    bool lacks_base;     /* it is only checked, and only its tag can be */
    bool is_reported;
} decoded_page;

typedef struct chain_link {
    page_location at;
    uint32_t page;
    uint32_t number; /* in the batch */
    const pack_read *read;
    size_t place; /* among that read's wanted pages */
} chain_link;

typedef struct decoding {
    page_reader *reader;
    decoded_page pages[MAX_CODED_PAGES];
    uint32_t page_count;
    /* A page's links follow one another, its own first. `fetched` has them all too, sorted by
     * location, each with its number in `links` as its destination's page. */
    chain_link *links;
    uint32_t link_count;
    size_t link_capacity;
    wanted_pages fetched;
} decoding;

void decoding_free(decoding *self)
{
    if (!self)
        return;
    free(self->links);
    free(self->fetched.pages);
    free(self);
}

static bool is_only_checked(const decoded_page *page)
{
    return page->wanted->destination.span == NO_SPAN;
}

static uint32_t decoded_length(const decoded_page *page)
{
    return pack_table_page_bytes(page->stored.table, page->stored.at.entry);
}

static void find_chain(const decoding *self, chain_finder *finder, decoded_page *page,
                       page_chain *chain)
{
    span_page at = page->wanted->destination;
    page_id *held = is_only_checked(page) ? NULL : held_page(self->reader->held, at.span, at.page);
    const prefetched_pages *prefetched = self->reader->prefetched;
    if (prefetched)
        prefetched_chain(prefetched, page->stored, at, chain);
    if (prefetched || chain_find_from(finder, page->stored, held, chain)) {
        page->held = stored_page_form(chain->links[chain->length - 1])->depth > 0 ? held : NULL;
    } else if ((page->lacks_base = is_only_checked(page))) {
        chain->links[0] = page->stored;
        chain->length = 1;
    }
}

static flashstore_status add_links(decoding *self, decoded_page *page, const page_chain *chain)
{
    page->first_link = self->link_count;
    page->link_count = chain->length;
    TRY(ARRAY_RESERVE(self->links, self->link_capacity, self->link_count + chain->length));
    for (uint32_t i = 0; i < chain->length; i++)
        self->links[self->link_count++] = (chain_link){
            .at = chain->links[i].at, .page = self->page_count, .number = NOT_IN_BATCH};
    self->page_count++;
    return FLASHSTORE_OK;
}

/* The oldest links come first, which mostly leaves nothing to sort. */
static flashstore_status list_fetched(decoding *self)
{
    uint32_t longest = 0;
    for (const decoded_page *page = self->pages; page < self->pages + self->page_count; page++)
        longest = (uint32_t)max_u64(longest, page->link_count);
    self->fetched.count = 0;
    for (uint32_t age = longest; age-- > 0;)
        for (const decoded_page *page = self->pages; page < self->pages + self->page_count; page++)
            if (age < page->link_count)
                TRY(wanted_pages_add(&self->fetched, self->links[page->first_link + age].at,
                                     (span_page){NO_SPAN, page->first_link + age}));
    return wanted_pages_sort(&self->fetched);
}

/* The lane holds the stored pages and then the decoded ones. */
static flashstore_status take_pages(decoding *self, const workspace *space,
                                    const wanted_page *wanted, size_t count)
{
    page_reader *reader = self->reader;
    chain_finder finder = {.index = reader->index, .filter = reader->filter};
    const pack_table *table = NULL;
    uint64_t stored_bytes = 0, lane_bytes = 0;
    self->link_count = self->page_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || wanted[i].location.pack != wanted[i - 1].location.pack)
            table = pack_index_table(reader->index, wanted[i].location.pack);
        if (!table->forms)
            break;
        decoded_page *page = &self->pages[i];
        *page = (decoded_page){.wanted = &wanted[i], .stored = {table, wanted[i].location}};
        page_chain chain;
        find_chain(self, &finder, page, &chain);
        for (uint32_t j = 0; j < chain.length; j++)
            stored_bytes += padded_length(stored_page_entry(chain.links[j])->length);
        lane_bytes += padded_length(decoded_length(page));
        uint64_t slot_bytes = stored_bytes + stored_bytes / GAP_SHARE;
        if (slot_bytes > space->read_bytes || slot_bytes + lane_bytes > space->shape.slot_bytes ||
            self->link_count + chain.length + i + 1 > space->shape.pages)
            break;
        TRY(add_links(self, page, &chain));
    }
    return list_fetched(self);
}

/* Takes fewer pages until the keys of all their links fit. */
static flashstore_status plan_reads(decoding *self, const workspace *space, fetch_limits limits,
                                    const wanted_page *wanted, size_t count, void *slot,
                                    fetch_plan **plan)
{
    limits.reads = limits.keys;
    limits.keeps_packs_whole = limits.stops_at_encoded_pages = false;
    limits.aligns_reads = !limits.windows;
    if (limits.windows)
        limits.read_bytes /= 2; /* the ciphertext fills under half of a lane */
    for (count = min_u64(count, lane_coded_pages(&space->shape));; count = self->page_count / 2) {
        TRY(take_pages(self, space, wanted, count));
        if (self->page_count == 0)
            return FAIL(FLASHSTORE_NO_MEMORY,
                        "an encoded page does not fit in a buffer of %u bytes: allow more memory",
                        space->shape.slot_bytes);
        TRY(fetch_plan_create(self->reader->index, &limits, self->fetched.pages,
                              self->fetched.count, slot, plan));
        if ((*plan)->wanted_count == self->fetched.count)
            return FLASHSTORE_OK;
        free(*plan);
    }
}

flashstore_status decoding_plan(page_reader *reader, const workspace *space,
                                const fetch_limits *limits, const wanted_page *wanted, size_t count,
                                void *slot, fetch_plan **plan, size_t *taken)
{
    decoding *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->reader = reader;
    flashstore_status status = plan_reads(self, space, *limits, wanted, count, slot, plan);
    if (status != FLASHSTORE_OK) {
        decoding_free(self);
        return status;
    }
    (*plan)->decoding = self;
    *taken = self->page_count;
    return FLASHSTORE_OK;
}

/* Whoever checks pages checks their bases too, and hears of those then. */
static flashstore_status report_link(void *context, const wanted_page *link,
                                     flashstore_status cause, bool is_lost)
{
    decoding *self = context;
    decoded_page *page = &self->pages[self->links[link->destination.page].page];
    if (page->is_reported || (is_only_checked(page) && link->destination.page != page->first_link))
        return FLASHSTORE_OK;
    page->is_reported = is_lost;
    const damage_handler *handler = &self->reader->on_damage;
    return handler->report(handler->context,
                           &(wanted_page){link->location, page->wanted->destination}, cause,
                           is_lost);
}

damage_handler decoding_damage_handler(decoding *self)
{
    return (damage_handler){report_link, self};
}

static void number_links(const fetch_plan *plan)
{
    uint32_t count = 0;
    for (const pack_read *read = plan->reads; read < plan->reads + plan->read_count; read++) {
        for (size_t i = 0; !read->failed && i < read->wanted_count; i++) {
            count += !repeats_page(read->wanted, i);
            chain_link *link = &plan->decoding->links[read->wanted[i].destination.page];
            *link = (chain_link){link->at, link->page, count - 1, read, i};
        }
    }
}

/* Returns how many of the page's links to put in the batch. */
static uint32_t count_usable_links(const decoding *self, decoded_page *page)
{
    uint32_t count = 0;
    while (count < page->link_count && self->links[page->first_link + count].read)
        count++;
    if (count == page->link_count)
        return count;
    page->lacks_base = is_only_checked(page);
    return page->lacks_base && count > 0;
}

void decoding_describe(const fetch_plan *plan, lane_batch *out)
{
    decoding *self = plan->decoding;
    number_links(plan);
    out->stored_count = out->page_count;
    out->link_count = 0;
    uint32_t offset = plan->slot_bytes;
    for (decoded_page *page = self->pages; page < self->pages + self->page_count; page++) {
        uint32_t link_count = count_usable_links(self, page);
        page->number = link_count > 0 ? out->page_count++ : NOT_IN_BATCH;
        if (link_count == 0)
            continue;
        out->pages[page->number] = (batch_page){.id = stored_page_entry(page->stored)->id,
                                                .offset = offset,
                                                .length = decoded_length(page)};
        offset += padded_length(decoded_length(page));
        page_coding *coding = &out->codings[page->number - out->stored_count];
        *coding = (page_coding){.first_link = out->link_count, .link_count = link_count};
        while (link_count-- > 0)
            out->links[out->link_count++] = self->links[page->first_link + link_count].number;
        if (is_only_checked(page))
            continue;
        fragment *destination = &out->fragments[out->fragment_count++];
        *destination = span_fragment(self->reader->spans, page->wanted->destination);
        destination->page = page->number;
        if (page->held && destination->length == decoded_length(page)) {
            coding->base = destination->address;
            coding->base_stream = destination->stream;
        }
    }
}

static flashstore_status report(decoding *self, const chain_link *link, const char *problem,
                                bool is_lost)
{
    damage_handler handler = decoding_damage_handler(self);
    return fetch_report_page(link->read, link->place, problem, is_lost, &handler);
}

static flashstore_status check_page(decoding *self, decoded_page *page, const lane_batch *results)
{
    page_reader *reader = self->reader;
    if (page->link_count == 0)
        return wanted_pages_add(reader->again, page->stored.at, page->wanted->destination);
    if (page->number == NOT_IN_BATCH)
        return FLASHSTORE_OK;
    const chain_link *links = &self->links[page->first_link];
    const batch_page *own = &results->pages[links->number];
    if (is_only_checked(page))
        reader->progress->done_bytes += own->length;
    bool has_bad_link = false;
    for (const chain_link *link = links; link < links + page->link_count && link->read; link++) {
        reader->opened_bytes += results->pages[link->number].length;
        if (results->pages[link->number].status != PAGE_GOOD) {
            has_bad_link = true;
            TRY(report(self, link, "fails authentication", true));
        }
    }
    uint32_t status = results->pages[page->number].status;
    if (status == PAGE_GOOD || has_bad_link || page->lacks_base)
        return is_only_checked(page) && !page_padding_is_zero(results, own)
                   ? report(self, links, "is not padded with zeros", false)
                   : FLASHSTORE_OK;
    if (!page->held)
        return report(self, links,
                      status == PAGE_BAD_ID ? "does not match its id" : "cannot be decoded", true);
    /* The destination has changed since it was scanned. */
    *page->held = (page_id){{0}};
    return wanted_pages_add(reader->again, page->stored.at, page->wanted->destination);
}

flashstore_status decoding_check(const fetch_plan *plan, const lane_batch *results)
{
    decoding *self = plan->decoding;
    for (decoded_page *page = self->pages; page < self->pages + self->page_count; page++)
        TRY(check_page(self, page, results));
    return FLASHSTORE_OK;
}
