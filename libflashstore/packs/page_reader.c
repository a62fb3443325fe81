#include "libflashstore/packs/page_reader.h"

#include <stdlib.h>

#include "backends/storage/uring/uring_storage.h"
#include "libflashstore/packs/decoding.h"
#include "libflashstore/packs/prefetch.h"
#include "libflashstore/pipeline/lane_queue.h"
#include "support/array.h"

enum {
    MOST_READS_A_BATCH = 128,
    /* Each read through a window makes CUDA calls of its own, so scattered pages take the ring. */
    MIN_WINDOW_READ_BYTES = 1 << 20,
    /* A batch takes four threads. With smaller reads, the threads wait for each other's mmap(). */
    WINDOW_READ_BYTES = 16 << 20,
    PREFETCHED_READ_BYTES = 1 << 20 /* each is copied by one thread */
};

/* One call of page_reader_run(). */
typedef struct reading {
    page_reader *reader;
    workspace *space;
    route way;
    pool *slots; /* through windows, a plan's slot is the lane that opens it */
    const wanted_page *next;
    const wanted_page *zeros; /* the first page of zeros; those sort last */
    const wanted_page *end;
    lane_queue lanes;
    transfer_queue reads;
} reading;

static void release(reading *self, fetch_plan *plan)
{
    pool_give(self->slots, plan->slot);
    decoding_free(plan->decoding);
    free(plan);
}

static flashstore_status check_page(page_reader *reader, const pack_read *read,
                                    const wanted_page *wanted, const lane_batch *results,
                                    const batch_page *page)
{
    reader->opened_bytes += page->length;
    bool only_checked = wanted->destination.span == NO_SPAN;
    if (only_checked)
        reader->progress->done_bytes += page->length;
    if (page->status == PAGE_GOOD && (!only_checked || page_padding_is_zero(results, page)))
        return FLASHSTORE_OK;
    const char *problem = page->status == PAGE_BAD_TAG  ? "fails authentication"
                          : page->status == PAGE_BAD_ID ? "does not match its id"
                                                        : "is not padded with zeros";
    return fetch_report_page(read, (size_t)(wanted - read->wanted), problem,
                             page->status != PAGE_GOOD, &reader->on_damage);
}

static flashstore_status check_pages(page_reader *reader, const fetch_plan *plan,
                                     const lane_batch *results)
{
    if (plan->decoding)
        return decoding_check(plan, results);
    const batch_page *page = results->pages;
    for (const pack_read *read = plan->reads; read < plan->reads + plan->read_count; read++)
        for (size_t i = 0; !read->failed && i < read->wanted_count; i++)
            if (!repeats_page(read->wanted, i))
                TRY(check_page(reader, read, &read->wanted[i], results, page++));
    return FLASHSTORE_OK;
}

/* `work` is a plan, or NULL for a batch of zeros. */
static flashstore_status take_opened(void *context, lane_batch *results, void *work,
                                     flashstore_status outcome)
{
    reading *self = context;
    if (work) {
        if (outcome == FLASHSTORE_OK)
            outcome = check_pages(self->reader, work, results);
        release(self, work);
    }
    TRY(outcome);
    for (uint32_t i = 0; i < results->fragment_count; i++)
        self->reader->progress->done_bytes += results->fragments[i].length;
    return progress_report(self->reader->progress);
}

static void describe_read(const pack_read *read, const span_list *spans, lane_batch *out)
{
    uint32_t offset = read->offset;
    uint16_t key_numbers[MAX_PACK_KEYS]; /* in the batch, plus one */
    memset(key_numbers, 0, read->table->summary.key_count * sizeof *key_numbers);
    for (size_t i = 0; i < read->wanted_count; i++) {
        const wanted_page *wanted = &read->wanted[i];
        if (!repeats_page(read->wanted, i)) {
            const pack_entry *entry = &read->table->entries[wanted->location.entry];
            if (key_numbers[entry->key] == 0) {
                out->keys[out->key_count++] = read->table->keys[entry->key];
                key_numbers[entry->key] = (uint16_t)out->key_count;
            }
            batch_page *page = &out->pages[out->page_count++];
            *page = (batch_page){
                .id = entry->id,
                .offset = offset,
                .length = entry->length,
                .key = key_numbers[entry->key] - 1U,
                .encoding = pack_table_form(read->table, wanted->location.entry)->encoding};
            memcpy(page->nonce, entry->nonce, sizeof page->nonce);
            memcpy(page->tag, entry->tag, sizeof page->tag);
            offset += padded_length(entry->length);
        }
        if (wanted->destination.span != NO_SPAN) {
            out->fragments[out->fragment_count] = span_fragment(spans, wanted->destination);
            out->fragments[out->fragment_count++].page = out->page_count - 1;
        }
    }
}

/* Fills a lane's batch. Its pages follow the plan's wanted pages, less repeats and failed reads. */
static void describe_batch(const fetch_plan *plan, const span_list *spans, lane_batch *out)
{
    out->fragment_count = out->page_count = out->key_count = 0;
    out->background_multiprocessors = 0;
    out->uses_windows = plan->windows;
    out->slot = plan->windows ? NULL : plan->slot;
    out->slot_bytes = plan->slot_bytes;
    out->streams = span_streams(spans);
    for (size_t i = 0; i < plan->read_count; i++)
        if (!plan->reads[i].failed)
            describe_read(&plan->reads[i], spans, out);
    if (plan->decoding)
        decoding_describe(plan, out);
}

static flashstore_status start_opening(reading *self, fetch_plan *plan)
{
    pool *home = &self->space->cipher_lanes;
    void *borrowed = plan->slot;
    const prefetched_pages *prefetched = self->reader->prefetched;
    flashstore_status status = prefetched ? prefetched_fill(prefetched, plan) : FLASHSTORE_OK;
    if (plan->windows)
        pool_share(home, borrowed);
    else if (status == FLASHSTORE_OK)
        status = lane_queue_borrow(&self->lanes, home, &borrowed);
    if (status != FLASHSTORE_OK) {
        release(self, plan);
        return status;
    }
    lane *opening = borrowed;
    describe_batch(plan, self->reader->spans, &opening->batch);
    return lane_queue_start(&self->lanes, opening, home, plan->decoding ? LANE_DECODE : LANE_OPEN,
                            plan);
}

static flashstore_status start_zeros(reading *self)
{
    pool *home = &self->space->cipher_lanes;
    void *borrowed = NULL;
    TRY(lane_queue_borrow(&self->lanes, home, &borrowed));
    lane *filling = borrowed;
    lane_batch *out = &filling->batch;
    out->fragment_count = out->page_count = out->key_count = out->slot_bytes = 0;
    out->background_multiprocessors = 0;
    out->slot = NULL;
    out->uses_windows = false;
    out->streams = span_streams(self->reader->spans);
    for (uint64_t bytes = 0; self->next < self->end && bytes < self->space->scan_bytes &&
                             out->fragment_count < filling->shape.fragments;) {
        fragment zeros = span_fragment(self->reader->spans, self->next++->destination);
        zeros.page = ZERO_PAGE;
        out->fragments[out->fragment_count++] = zeros;
        bytes += zeros.length;
    }
    return lane_queue_start(&self->lanes, filling, home, LANE_OPEN, NULL);
}

static flashstore_status start_reading(reading *self, void *slot)
{
    fetch_plan *plan = NULL;
    const lane_shape *shape = &self->space->shape;
    fetch_limits limits = {.pages = (uint32_t)min_u64(shape->fragments, shape->pages),
                           .keys = shape->keys,
                           .slot_bytes = self->space->read_bytes,
                           .reads = MOST_READS_A_BATCH,
                           .read_bytes = UINT32_MAX,
                           .keeps_packs_whole = self->way == THROUGH_RING,
                           .stops_at_encoded_pages = true};
    if (self->way == THROUGH_WINDOWS) {
        limits.read_bytes = WINDOW_READ_BYTES;
        limits.windows = &self->space->windows;
    }
    page_reader *reader = self->reader;
    if (reader->prefetched)
        limits.read_bytes = PREFETCHED_READ_BYTES;
    size_t left = (size_t)(self->zeros - self->next), taken = 0;
    flashstore_status status =
        pack_index_table(reader->index, self->next->location.pack)->forms
            ? decoding_plan(reader, self->space, &limits, self->next, left, slot, &plan, &taken)
            : fetch_plan_create(reader->index, &limits, self->next, left, slot, &plan);
    if (status != FLASHSTORE_OK) {
        pool_give(self->slots, slot);
        return status;
    }
    self->next += plan->decoding ? taken : plan->wanted_count;
    if (plan->read_count == 0 || reader->prefetched)
        return start_opening(self, plan);
    reader->read_bytes += plan->slot_bytes;
    fetch_start(plan, &self->reads, SIZE_MAX);
    return FLASHSTORE_OK;
}

/* When a plan's last read ends, its pages are decrypted or, after a failure, the plan is
 * released. */
static flashstore_status take_read(reading *self, transfer *ended, flashstore_status outcome,
                                   bool cancelled)
{
    fetch_plan *plan = ((const pack_read *)ended->request.owner)->plan;
    damage_handler handler =
        plan->decoding ? decoding_damage_handler(plan->decoding) : self->reader->on_damage;
    outcome = fetch_take_read(ended, outcome, cancelled ? NULL : &handler, &plan);
    if (!fetch_is_done(plan))
        return outcome;
    if (outcome == FLASHSTORE_OK && !cancelled)
        return start_opening(self, plan);
    release(self, plan);
    return outcome;
}

/* Starts reads into every slot that it can get, and waits only when there is nothing else to do. */
static flashstore_status step(reading *self)
{
    pool *slots = self->slots;
    void *slot = self->next < self->zeros ? pool_try_take(slots) : NULL;
    if (slot)
        return start_reading(self, slot);

    flashstore_status outcome;
    transfer *ended = transfer_collect(&self->reads, self->lanes.count == 0, &outcome);
    if (ended) {
        TRY(take_read(self, ended, outcome, false));
        return lane_queue_retire_finished(&self->lanes);
    }
    if (self->lanes.count > 0)
        return lane_queue_retire_oldest(&self->lanes);
    TRY(pool_take(slots, &slot));
    return start_reading(self, slot);
}

static flashstore_status read_all(reading *self)
{
    while (self->next < self->zeros || self->reads.uncollected > 0)
        TRY(step(self));
    while (self->next < self->end)
        TRY(start_zeros(self));
    return FLASHSTORE_OK;
}

static bool is_in_memory(const reading *self, const wanted_page *page)
{
    const pack_table *table = pack_index_table(self->reader->index, page->location.pack);
    return uring_storage_has_cached(
        self->reader->storage, object_name_of(OBJECT_PACK, &table->summary.reference.id, 0).text);
}

/* Also starts to allocate what that route takes. */
static void choose_route(reading *self)
{
    workspace *space = self->space;
    uint64_t count = (uint64_t)(self->zeros - self->next), packs = 0;
    self->slots = &space->ring->slots;
    if (!space->reads_through_windows || count == 0 || self->reader->prefetched)
        return;
    for (const wanted_page *page = self->next; page < self->zeros; page++)
        packs += page == self->next || page->location.pack != page[-1].location.pack;
    uint64_t bytes = count * self->reader->spans->page_bytes;
    if ((packs <= MAX_BATCH_PARTS || bytes / packs >= MIN_WINDOW_READ_BYTES) &&
        (space->is_on_tmpfs ||
         (is_in_memory(self, self->next) && is_in_memory(self, self->next + count / 2) &&
          is_in_memory(self, self->zeros - 1)))) {
        self->way = THROUGH_WINDOWS;
        self->slots = &space->cipher_lanes;
    }
    workspace_expect(space, bytes, self->way);
}

flashstore_status page_reader_run(page_reader *reader, workspace *space, wanted_pages *wanted)
{
    if (wanted->count == 0)
        return FLASHSTORE_OK;
    TRY(wanted_pages_sort(wanted));
    reading self = {.reader = reader, .space = space, .next = wanted->pages};
    self.zeros = self.end = wanted->pages + wanted->count;
    while (self.zeros > self.next && self.zeros[-1].location.pack == ZEROS_PACK)
        self.zeros--;
    choose_route(&self);
    self.lanes = (lane_queue){.retire = take_opened, .context = &self};
    transfer_queue_init(&self.reads, reader->storage);

    kept_error first = {0};
    error_keep(&first, lane_queue_drain(&self.lanes, read_all(&self)));
    flashstore_status outcome;
    for (transfer *ended; (ended = transfer_collect(&self.reads, true, &outcome));)
        IGNORE(take_read(&self, ended, outcome, true));
    transfer_queue_free(&self.reads);
    return error_raise(&first);
}
