#include "libflashstore/checkpoint/encoding_batch.h"

#include <stdlib.h>

#include "libflashstore/packs/page_reader.h"
#include "libflashstore/store/damage.h"
#include "libflashstore/store/page_lookup.h"
#include "libflashstore/store/root.h"

/* These two keep a new reader under twice the time and the bytes of a plain restore. */
enum {
    MOST_DEPTH = 16,
    CHAIN_QUARTERS = 3,       /* of the page's length, for all its deltas */
    LINK_OVERHEAD_BYTES = 120 /* in the pack's table, and padding */
};

typedef struct page_base {
    uint64_t address;
    page_location stored;
    uint32_t most_delta_bytes; /* 0 if the page is not to be a delta */
    uint8_t depth;             /* of that delta */
    bool is_loaded;
} page_base;

typedef struct encoding_batch {
    capture *snapshot;
    encoding_area *area;
    encoding_page *pages;
    uint32_t count;
    const pack_table *failed_pack; /* the last one that a base could not be read from */
    page_base bases[MAX_BATCH_PAGES];
    cached_page cached[MAX_BATCH_PAGES];
    extent extents[MAX_BATCH_PAGES];
} encoding_batch;

/* A page whose base is lost, or whose chain is full, starts a new chain. */
static void plan_delta(chain_finder *finder, const encoding_page *page, page_base *base)
{
    const uint32_t length = page->source.length;
    page_chain chain;
    if (page_id_is_zero(&page->base) ||
        !chain_find(finder, &page->base, MOST_DEPTH - 1, NULL, &chain) ||
        pack_table_page_bytes(chain.links->table, chain.links->at.entry) != length)
        return;
    uint64_t used = (uint64_t)chain.length * LINK_OVERHEAD_BYTES;
    for (uint32_t i = 0; i + 1 < chain.length; i++)
        used += stored_page_entry(chain.links[i])->length;
    uint64_t allowed = (uint64_t)length * CHAIN_QUARTERS / 4;
    base->most_delta_bytes =
        (uint32_t)min_u64(allowed - min_u64(allowed, used), sparse_delta_bytes(length));
    base->stored = chain.links->at;
    base->depth = (uint8_t)(stored_page_form(chain.links[0])->depth + 1);
}

static void plan_deltas(encoding_batch *self)
{
    chain_finder finder = store_chain_finder(self->snapshot->lineage->store, self->snapshot->index);
    /* Without a listed parent, nothing keeps gc from the bases until a late commit. */
    bool has_bases = !self->snapshot->takes_leases ||
                     !reference_is_null(&self->snapshot->part.precondition.parent);
    uint64_t address = encoding_area_bases(self->area);
    for (uint32_t i = 0; i < self->count; i++) {
        self->bases[i] = (page_base){.address = address};
        if (has_bases)
            plan_delta(&finder, &self->pages[i], &self->bases[i]);
        address += padded_length(self->pages[i].source.length);
    }
}

static flashstore_status load_cached_bases(encoding_batch *self)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < self->count; i++) {
        const encoding_page *page = &self->pages[i];
        page_base *base = &self->bases[i];
        if (base->most_delta_bytes > 0 && page->is_cached)
            self->cached[count++] = (cached_page){page->cache_entry, &page->base, base->address,
                                                  page->source.length, &base->is_loaded};
    }
    page_writer *writer = &self->snapshot->writer;
    return base_cache_load(&self->area->bases, &writer->lanes, writer->background_multiprocessors,
                           self->cached, count);
}

static flashstore_status do_without_base(void *context, const wanted_page *page,
                                         flashstore_status cause, bool is_lost)
{
    (void)is_lost;
    encoding_batch *self = context;
    flashstore *store = self->snapshot->lineage->store;
    const pack_table *pack = pack_index_table(self->snapshot->index, page->location.pack);
    self->bases[page->destination.page].is_loaded = false;
    if (pack != self->failed_pack && cause == FLASHSTORE_DAMAGED &&
        !store_has_dropped(store, OBJECT_PACK, &pack->summary.reference.id))
        store_record_damage(store, &pack->summary.reference.id);
    self->failed_pack = pack;
    return FLASHSTORE_OK;
}

/* To the reader, the bases are the extents of one region. */
static flashstore_status read_bases(encoding_batch *self, wanted_pages *wanted, wanted_pages *moved)
{
    const uint64_t start = encoding_area_bases(self->area);
    for (uint32_t i = 0; i < self->count; i++) {
        page_base *base = &self->bases[i];
        self->extents[i] = (extent){base->address - start, self->pages[i].source.length, 0};
        if (base->most_delta_bytes > 0 && !base->is_loaded) {
            TRY(wanted_pages_add(wanted, base->stored, (span_page){0, i}));
            base->is_loaded = true;
        }
    }
    if (wanted->count == 0)
        return FLASHSTORE_OK;
    flashstore *store = self->snapshot->lineage->store;
    region_map region = {.info.kind = FLASHSTORE_REGION_CIPHERTEXT, .extents = self->extents};
    span all = {.memory = {.base = (void *)(uintptr_t)start, .size = self->area->batch_bytes},
                .region = &region};
    progress unreported = {.callback = NULL};
    page_reader reader = {.storage = &store->storage,
                          .index = self->snapshot->index,
                          .spans = &(span_list){&all, 1, store->keys->page_bytes, false},
                          .progress = &unreported,
                          .on_damage = {do_without_base, self},
                          .filter = store_suspect_packs(store, false),
                          .again = moved};
    /* The reader waits for lanes and slots, and so must not wait for the writer's. */
    TRY(lane_queue_drain(&self->snapshot->writer.lanes, FLASHSTORE_OK));
    TRY(page_reader_run(&reader, self->area->space, wanted));
    for (size_t i = 0; i < moved->count; i++)
        self->bases[moved->pages[i].destination.page].is_loaded = false;
    return FLASHSTORE_OK;
}

static flashstore_status load_bases(encoding_batch *self)
{
    TRY(load_cached_bases(self));
    wanted_pages wanted = {0}, moved = {0};
    flashstore_status status = read_bases(self, &wanted, &moved);
    free(wanted.pages);
    free(moved.pages);
    return status;
}

static uint8_t delta_encoding_of(const encoding_page *page)
{
    flashstore_element element = page->owner->memory.element;
    bool has_words = element == FLASHSTORE_ELEMENT_FLOAT32 || element == FLASHSTORE_ELEMENT_32_BITS;
    if (element == FLASHSTORE_ELEMENT_BYTES || page->source.length % (has_words ? 4 : 2) != 0)
        return ENCODING_DELTA8;
    return has_words ? ENCODING_DELTA32 : ENCODING_DELTA16;
}

static void describe_batch(const encoding_batch *self, uint64_t output, lane_batch *out)
{
    out->key_count = out->slot_bytes = 0;
    for (uint32_t i = 0; i < self->count; i++) {
        const encoding_page *page = &self->pages[i];
        const page_base *base = &self->bases[i];
        out->fragments[i] = page->source;
        out->fragments[i].page = i;
        out->pages[i] = (batch_page){.offset = out->slot_bytes, .length = page->source.length};
        out->slot_bytes += padded_length(page->source.length);
        out->codings[i] = (page_coding){.base = base->address,
                                        .delta_encoding = base->is_loaded ? delta_encoding_of(page)
                                                                          : (uint8_t)ENCODING_PLAIN,
                                        .float_encoding = page->float_encoding,
                                        .replaces_base = page->is_cached,
                                        .most_delta_bytes = base->most_delta_bytes};
    }
    out->page_count = out->fragment_count = self->count;
    out->staging = output;
    out->uses_windows = false;
    out->streams = self->snapshot->writer.streams;
    out->background_multiprocessors = self->snapshot->writer.background_multiprocessors;
}

static flashstore_status take_results(void *context, lane_batch *results, void *work,
                                      flashstore_status outcome)
{
    (void)work;
    TRY(outcome);
    const encoding_batch *self = context;
    for (uint32_t i = 0; i < self->count; i++) {
        encoding_page *page = &self->pages[i];
        page->encoded_id = results->pages[i].id;
        page->encoded = results->encoded[i];
        page->form = (page_form){.page_bytes = page->source.length,
                                 .encoding = (uint8_t)page->encoded.encoding};
        if (encoding_is_delta(page->form.encoding)) {
            page->form.base = page->base;
            page->form.depth = self->bases[i].depth;
        }
    }
    return FLASHSTORE_OK;
}

static flashstore_status encode(encoding_batch *self, uint64_t output)
{
    pool *home = &self->area->space->cipher_lanes;
    void *borrowed = NULL;
    TRY(lane_queue_borrow(&self->snapshot->writer.lanes, home, &borrowed));
    lane *own = borrowed;
    describe_batch(self, output, &own->batch);
    lane_queue alone = {.retire = take_results, .context = self};
    return lane_queue_drain(&alone, lane_queue_start(&alone, own, home, LANE_ENCODE, NULL));
}

/* The encoder has left in each base's place the very bytes that it hashed. */
static flashstore_status cache_pages(encoding_batch *self)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < self->count; i++) {
        const encoding_page *page = &self->pages[i];
        if (page->is_cached)
            self->cached[count++] =
                (cached_page){page->cache_entry, &page->encoded_id, self->bases[i].address,
                              page->source.length, NULL};
    }
    page_writer *writer = &self->snapshot->writer;
    return base_cache_put(&self->area->bases, &writer->lanes, writer->background_multiprocessors,
                          self->cached, count);
}

static flashstore_status run(encoding_batch *self, uint64_t output)
{
    plan_deltas(self);
    TRY(load_bases(self));
    TRY(encode(self, output));
    return cache_pages(self);
}

flashstore_status encoding_batch_run(capture *snapshot, encoding_area *area, encoding_page *pages,
                                     uint32_t count, uint64_t output)
{
    encoding_batch *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->snapshot = snapshot;
    self->area = area;
    self->pages = pages;
    self->count = count;
    flashstore_status status = run(self, output);
    free(self);
    return status;
}
