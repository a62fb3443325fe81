#include "libflashstore/checkpoint/encoding_batch.h"

#include <stdlib.h>

#include "libflashstore/packs/page_reader.h"
#include "libflashstore/store/damage.h"
#include "libflashstore/store/page_lookup.h"
#include "support/clock.h"

/* These keep a new reader under twice the time and the bytes of a plain restore. A chain that is
 * too short to be renewed in its turn waits for the next. */
enum {
    LEAST_RENEWED_DEPTH = 8,
    MOST_DEPTH = LEAST_RENEWED_DEPTH + RENEWAL_STEPS - 1,
    CHAIN_32NDS = 30 /* of the page's length, for all its deltas; less its slice's number */
};

static lane_queue *lanes_of(const encoding_batch *self)
{
    return &self->snapshot->writer.lanes;
}

static chain_finder finder_of(const encoding_batch *self)
{
    return store_chain_finder(self->snapshot->lineage->store, self->snapshot->index);
}

/* A page whose base is lost, or whose chain is full, starts a new chain. The slices differ in when
 * that is, so that no step stores them all. */
static void allow_delta(encoding_batch *self, uint32_t number, chain_size size)
{
    const encoding_page *page = &self->pages[number];
    page_base *base = &self->bases[number];
    const uint32_t length = page->source.length;
    const bool is_turn = self->snapshot->last_generation % RENEWAL_STEPS ==
                         (uint64_t)page->slice * STEPS_PER_RENEWAL;
    base->most_delta_bytes = 0;
    if (size.next_depth == 0 || size.next_depth > (is_turn ? LEAST_RENEWED_DEPTH : MOST_DEPTH))
        return;
    uint64_t allowed = (uint64_t)length * (CHAIN_32NDS - page->slice) / 32;
    base->most_delta_bytes =
        (uint32_t)min_u64(allowed - min_u64(allowed, size.delta_bytes), sparse_delta_bytes(length));
    base->depth = size.next_depth;
}

/* Returns where the base is stored. */
static page_location plan_delta(encoding_batch *self, chain_finder *finder, uint32_t number)
{
    const encoding_page *page = &self->pages[number];
    page_location stored = {0};
    allow_delta(self, number, chain_size_find(finder, &page->base, page->source.length, &stored));
    return stored;
}

static cache_batch *empty_cache_batch(encoding_batch *self)
{
    self->cached.running = lanes_of(self);
    self->cached.background_multiprocessors = self->snapshot->writer.background_multiprocessors;
    self->cached.count = 0;
    return &self->cached;
}

flashstore_status encoding_batch_begin(encoding_batch *self, const encoding_page *pages,
                                       uint32_t count)
{
    TRY(lane_queue_retire_work(lanes_of(self), &self->cached));
    memcpy(self->pages, pages, count * sizeof *pages);
    self->count = count;
    chain_finder finder = finder_of(self);
    /* Without a listed parent, nothing keeps gc from the bases until a late commit. */
    bool has_bases = !self->snapshot->takes_leases ||
                     !reference_is_null(&self->snapshot->part.precondition.parent);
    cache_batch *loads = empty_cache_batch(self);
    uint64_t address = self->bases_address;
    for (uint32_t i = 0; i < count; i++) {
        const encoding_page *page = &self->pages[i];
        page_base *base = &self->bases[i];
        *base = (page_base){.address = address};
        if (has_bases && page->size)
            allow_delta(self, i, *page->size);
        else if (has_bases)
            plan_delta(self, &finder, i);
        if (base->most_delta_bytes > 0 && page->trusts_cache)
            loads->pages[loads->count++] = (cached_page){page->cache_entry, &page->base, address,
                                                         page->source.length, &base->is_loaded};
        address += padded_length(page->source.length);
    }
    return base_cache_start_load(loads);
}

static flashstore_status do_without_base(void *context, const wanted_page *page,
                                         flashstore_status cause, bool is_lost)
{
    (void)is_lost;
    encoding_batch *self = context;
    flashstore *store = self->snapshot->lineage->store;
    const pack_table *pack = pack_index_table(self->snapshot->index, page->location.pack);
    self->bases[page->destination.page].is_loaded = false;
    if (pack != self->failed_pack && cause == FLASHSTORE_DAMAGED)
        store_record_damage_unless_dropped(store, OBJECT_PACK, &pack->summary.reference.id);
    self->failed_pack = pack;
    return FLASHSTORE_OK;
}

/* A handle that was opened for this save has only just read the tables. */
static bool checks_tables(const flashstore_lineage *lineage)
{
    return lineage->encoding.checks_bases &&
           (!reference_is_null(&lineage->seen.confirmed) ||
            clock_now_ns() - lineage->store->opened_ns >= S3_TRUST_NS);
}

/* To the reader, the bases are the extents of one region. They are looked up again, since the
 * capture may have another index by now. */
static flashstore_status read_bases(encoding_batch *self, wanted_pages *wanted, wanted_pages *moved)
{
    const uint64_t start = self->bases_address;
    const bool notes_tables = checks_tables(self->snapshot->lineage);
    chain_finder finder = finder_of(self);
    for (uint32_t i = 0; i < self->count; i++) {
        page_base *base = &self->bases[i];
        self->extents[i] = (extent){base->address - start, self->pages[i].source.length, 0};
        if (base->most_delta_bytes == 0 || base->is_loaded)
            continue;
        page_location stored = plan_delta(self, &finder, i);
        if (!(base->is_loaded = base->most_delta_bytes > 0))
            continue;
        TRY(wanted_pages_add(wanted, stored, (span_page){0, i}));
        if (notes_tables)
            base_tables_add(&self->snapshot->base_tables, &finder, &self->pages[i].base);
    }
    self->failed_pack = NULL;
    if (wanted->count == 0)
        return FLASHSTORE_OK;
    flashstore *store = self->snapshot->lineage->store;
    region_map region = {.info.kind = FLASHSTORE_REGION_CIPHERTEXT, .extents = self->extents};
    span all = {.memory = {.base = (void *)(uintptr_t)start, .size = self->most_bytes},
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
    TRY(lane_queue_drain(lanes_of(self), FLASHSTORE_OK));
    TRY(page_reader_run(&reader, self->cached.cache->space, wanted));
    for (size_t i = 0; i < moved->count; i++)
        self->bases[moved->pages[i].destination.page].is_loaded = false;
    return FLASHSTORE_OK;
}

static flashstore_status load_bases(encoding_batch *self)
{
    TRY(lane_queue_retire_work(lanes_of(self), &self->cached));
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
    (void)context;
    TRY(outcome);
    encoding_batch *self = work;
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

flashstore_status encoding_batch_encode(encoding_batch *self, uint64_t output)
{
    TRY(load_bases(self));
    pool *home = &self->cached.cache->space->cipher_lanes;
    void *borrowed = NULL;
    TRY(lane_queue_borrow(lanes_of(self), home, &borrowed));
    lane *own = borrowed;
    describe_batch(self, output, &own->batch);
    return lane_queue_start_with(lanes_of(self), own, home, LANE_ENCODE, take_results, self);
}

/* The encoder has left in each base's place the very bytes that it hashed. */
flashstore_status encoding_batch_end(encoding_batch *self)
{
    TRY(lane_queue_retire_work(lanes_of(self), self));
    cache_batch *puts = empty_cache_batch(self);
    for (uint32_t i = 0; i < self->count; i++) {
        const encoding_page *page = &self->pages[i];
        if (page->is_cached)
            puts->pages[puts->count++] =
                (cached_page){page->cache_entry, &page->encoded_id, self->bases[i].address,
                              page->source.length, NULL};
    }
    return base_cache_start_put(puts);
}
