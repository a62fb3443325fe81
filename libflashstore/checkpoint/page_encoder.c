#include "libflashstore/checkpoint/page_encoder.h"

#include <stdlib.h>

#include "libflashstore/checkpoint/encoding_batch.h"

enum {
    /* Of a region whose changes are dense, one page in so many is still tried as a delta. */
    DENSE_SAMPLE_PAGES = 64,
    /* A region's score: deltas pay as long as one page in four is sparse. */
    SPARSE_POINTS = 3,
    LEAST_SCORE = -2,
    MOST_SCORE = 8
};

/* The pages that wait for one device. */
typedef struct encoding_queue {
    struct encoding_queue *next;
    encoding_area *area;
    uint32_t half;       /* of the area: the one that is being filled */
    uint32_t half_bytes; /* in use */
    uint32_t count;
    uint32_t bytes; /* with padding */
    encoding_page pages[MAX_BATCH_PAGES];
} encoding_queue;

flashstore_status page_encoder_prepare(capture *self)
{
    const span_list *list = &self->regions.spans;
    uint64_t entries[MAX_DEVICES] = {0};
    for (size_t i = 0; self->lineage->encoding.options.deltas && i < list->count; i++) {
        const span *each = &list->spans[i];
        delta_history *history = &owner_of(&self->regions, i)->deltas;
        if (!each->space)
            continue;
        if (!history->bases &&
            !(history->bases = calloc(each->region->page_count, sizeof(page_id))))
            return FAIL_NO_MEMORY();
        history->first_entry = entries[each->space->gpu + 1];
        if (!is_streamed(&each->memory))
            entries[each->space->gpu + 1] += each->region->page_count;
    }
    return FLASHSTORE_OK;
}

void page_encoder_clear(capture *self)
{
    while (self->encoding_queues) {
        encoding_queue *queue = self->encoding_queues;
        self->encoding_queues = queue->next;
        free(queue);
    }
}

static flashstore_status find_queue(capture *self, workspace *space, encoding_queue **found)
{
    for (*found = self->encoding_queues; *found; *found = (*found)->next)
        if ((*found)->area->space == space)
            return FLASHSTORE_OK;
    const span_list *list = &self->regions.spans;
    uint64_t pages = 0;
    for (size_t i = 0; i < list->count; i++)
        pages += list->spans[i].space == space ? list->spans[i].region->page_count : 0;
    encoding_area *area = NULL;
    TRY(encoding_memory_area(&self->lineage->encoding, space, pages, list->page_bytes, &area));
    if (!(*found = calloc(1, sizeof **found)))
        return FAIL_NO_MEMORY();
    (*found)->area = area;
    (*found)->next = self->encoding_queues;
    self->encoding_queues = *found;
    return FLASHSTORE_OK;
}

static bool needs_probe(const capture *self, const delta_history *history)
{
    return !history->was_tried ||
           (history->score < 0 && history->phase != self->lineage->encoding.phase);
}

static bool is_dense(const capture *self, const delta_history *history)
{
    return history->score < 0 && !needs_probe(self, history);
}

static void learn_from(capture *self, const encoding_page *page)
{
    delta_history *history = &page->owner->deltas;
    if (page->encoded.delta_bytes == 0)
        return;
    bool is_sparse = page->encoded.delta_bytes <= sparse_delta_bytes(page->source.length);
    self->lineage->encoding.phase += is_sparse && !page->is_probe && is_dense(self, history);
    int score = history->score + (is_sparse ? SPARSE_POINTS : -1);
    history->score = score < LEAST_SCORE ? LEAST_SCORE : score > MOST_SCORE ? MOST_SCORE : score;
    history->phase = self->lineage->encoding.phase;
    history->was_tried = true;
}

static flashstore_status add_plain(capture *self, workspace *space, const encoding_page *page)
{
    return page_writer_add(&self->writer, space, &page->source, &page->id);
}

static flashstore_status hand_to_writer(capture *self, encoding_queue *queue,
                                        const encoding_page *page, uint64_t output)
{
    workspace *space = queue->area->space;
    queue->half_bytes += padded_length(page->encoded.length);
    if (!page_id_equal(&page->id, &page->encoded_id)) {
        self->writer.torn_pages++;
        return FLASHSTORE_OK;
    }
    learn_from(self, page);
    if (page->form.encoding == ENCODING_PLAIN)
        return add_plain(self, space, page);
    fragment encoded = {.address = output + page->encoded.offset, .length = page->encoded.length};
    return page_writer_add_encoded(&self->writer, space, &encoded, &page->id, &page->form);
}

static flashstore_status encode_pages(capture *self, encoding_queue *queue, encoding_page *pages,
                                      uint32_t count)
{
    if (count == 0)
        return FLASHSTORE_OK;
    encoding_area *area = queue->area;
    uint32_t most_bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        most_bytes += padded_length(pages[i].source.length);
    if (queue->half_bytes + most_bytes > encoding_area_half_bytes(area)) {
        TRY(page_writer_start_next_round(&self->writer));
        queue->half ^= 1;
        queue->half_bytes = 0;
    }
    uint64_t output =
        area->address + (uint64_t)queue->half * encoding_area_half_bytes(area) + queue->half_bytes;
    TRY(encoding_batch_run(self, area, pages, count, output));
    for (uint32_t i = 0; i < count; i++)
        TRY(hand_to_writer(self, queue, &pages[i], output));
    return FLASHSTORE_OK;
}

static bool has_work(const encoding_page *page)
{
    return page->float_encoding != ENCODING_PLAIN || page->is_cached ||
           !page_id_is_zero(&page->base);
}

static void give_up_delta(encoding_page *page)
{
    page->base = (page_id){{0}};
    page->is_cached = false;
}

/* Moves to the front a few pages of each region of which nothing is known, and returns their count.
 * A region's first page is a poor witness: an embedding table has its commonest tokens there. */
static uint32_t choose_probes(const capture *self, encoding_queue *queue)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < queue->count; i++) {
        encoding_page page = queue->pages[i];
        bool ends_run = i + 1 == queue->count || queue->pages[i + 1].owner != page.owner;
        if (page_id_is_zero(&page.base) || !needs_probe(self, &page.owner->deltas) ||
            !(ends_run || (i + 1) % DENSE_SAMPLE_PAGES == 0))
            continue;
        page.is_probe = true;
        memmove(&queue->pages[count + 1], &queue->pages[count], (i - count) * sizeof page);
        queue->pages[count++] = page;
    }
    return count;
}

/* The probes go first, so that the bases of a region that turns out dense are never fetched. */
static flashstore_status empty_queue(capture *self, encoding_queue *queue)
{
    const uint32_t probes = choose_probes(self, queue);
    TRY(encode_pages(self, queue, queue->pages, probes));
    uint32_t kept = 0;
    for (encoding_page *page = queue->pages + probes; page < queue->pages + queue->count; page++) {
        if (!page->is_sample && is_dense(self, &page->owner->deltas))
            give_up_delta(page);
        if (has_work(page))
            queue->pages[kept++] = *page;
        else
            TRY(add_plain(self, queue->area->space, page));
    }
    queue->count = queue->bytes = 0;
    return encode_pages(self, queue, queue->pages, kept);
}

static uint8_t float_encoding_of(flashstore_element element)
{
    return element == FLASHSTORE_ELEMENT_BFLOAT16  ? ENCODING_BFLOAT16
           : element == FLASHSTORE_ELEMENT_FLOAT16 ? ENCODING_FLOAT16
           : element == FLASHSTORE_ELEMENT_FLOAT32 ? ENCODING_FLOAT32
                                                   : ENCODING_PLAIN;
}

/* The sample moves on with each snapshot, so that short regions get their turn too. */
static void choose_encodings(const capture *self, const span *holder, span_page at,
                             encoding_page *page)
{
    const flashstore_encoding *options = &self->lineage->encoding.options;
    const delta_history *history = &page->owner->deltas;
    if (options->compress)
        page->float_encoding = float_encoding_of(holder->memory.element);
    if (!options->deltas || !history->bases)
        return;
    if (!page_id_equal(&history->bases[at.page], &page->id))
        page->base = history->bases[at.page];
    page->cache_entry = history->first_entry + at.page;
    if (!is_dense(self, history)) {
        page->is_cached = !options->bases_from_store && !is_streamed(&holder->memory);
        return;
    }
    uint64_t turn = page->owner->stats.snapshots * (holder->region->page_count | 1) + at.span;
    if (!(page->is_sample = (turn + at.page) % DENSE_SAMPLE_PAGES == 0))
        give_up_delta(page);
}

flashstore_status page_encoder_add(capture *self, const span_list *spans, span_page at)
{
    const span *holder = &spans->spans[at.span];
    const page_id *id = span_page_id(spans, at);
    if (table_set_find(&self->writer.packs, id, NULL))
        return FLASHSTORE_OK;
    encoding_page page = {.source = span_fragment(spans, at), .id = *id, .owner = holder->owner};
    page.owner->sealed_bytes += page.source.length;
    choose_encodings(self, holder, at, &page);
    if (!has_work(&page))
        return add_plain(self, holder->space, &page);

    encoding_queue *queue = NULL;
    TRY(find_queue(self, holder->space, &queue));
    uint32_t bytes = padded_length(page.source.length);
    if (queue->count == MAX_BATCH_PAGES || queue->bytes + bytes > queue->area->batch_bytes)
        TRY(empty_queue(self, queue));
    queue->pages[queue->count++] = page;
    queue->bytes += bytes;
    return FLASHSTORE_OK;
}

flashstore_status page_encoder_flush(capture *self)
{
    for (encoding_queue *queue = self->encoding_queues; queue; queue = queue->next)
        TRY(empty_queue(self, queue));
    return FLASHSTORE_OK;
}
