#include "libflashstore/checkpoint/page_encoder.h"

#include <stdlib.h>

#include "libflashstore/checkpoint/encoding_pipeline.h"
#include "libflashstore/store/damage.h"
#include "support/array.h"
#include "support/clock.h"

enum {
    /* Of the regions whose changes are dense, one page in so many is still tried as a delta, but
     * on one device no more than the next. */
    DENSE_SAMPLE_PAGES = 64,
    MOST_DENSE_SAMPLES = 64,
    CHECKED_BYTES = 16 << 20, /* of the bases that a snapshot reads although it has them cached */
    LEAST_SLICE_BYTES = 16 << 20,
    /* A region's score: deltas pay as long as one page in four is sparse. */
    SPARSE_POINTS = 3,
    LEAST_SCORE = -2,
    MOST_SCORE = 8
};

/* The pages that wait for one device. */
typedef struct encoding_queue {
    struct encoding_queue *next;
    uint32_t count;
    uint32_t bytes; /* with padding */
    encoding_page pages[MAX_BATCH_PAGES];
    encoding_pipeline pipeline;
} encoding_queue;

/* Each read of a remote storage is slow and is paid for, so not every snapshot checks there. */
static void plan_check(encoding_memory *memory, const flashstore *store)
{
    const uint64_t now_ns = clock_now_ns();
    memory->checks_bases = now_ns >= memory->next_check_ns;
    if (memory->checks_bases && storage_is_remote(&store->storage))
        memory->next_check_ns = now_ns + S3_TRUST_NS;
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

static bool caches_bases(const capture *self, const span *holder)
{
    const flashstore_encoding *options = &self->lineage->encoding.options;
    return options->deltas && !options->bases_from_store && !is_streamed(&holder->memory) &&
           !is_dense(self, &((const member *)holder->owner)->deltas);
}

flashstore_status page_encoder_prepare(capture *self)
{
    const span_list *list = &self->regions.spans;
    encoding_memory *memory = &self->lineage->encoding;
    if (!memory->options.compress && !memory->options.deltas)
        return FLASHSTORE_OK;
    plan_check(memory, self->lineage->store);
    uint64_t entries[MAX_DEVICES] = {0};
    uint64_t encoded_bytes[MAX_DEVICES] = {0}; /* at most, apart from samples */
    for (size_t i = 0; i < list->count; i++) {
        const span *each = &list->spans[i];
        delta_history *history = &owner_of(&self->regions, i)->deltas;
        if (!each->space)
            continue;
        if (memory->options.compress || !is_dense(self, history))
            encoded_bytes[each->space->gpu + 1] += each->memory.size;
        history->wants_sizes = caches_bases(self, each) && !self->interrupted;
        if (memory->options.deltas && !history->bases &&
            !(history->bases = calloc(each->region->page_count, sizeof(page_id))))
            return FAIL_NO_MEMORY();
        history->first_entry = entries[each->space->gpu + 1];
        entries[each->space->gpu + 1] += each->region->page_count;
    }
    for (size_t i = 0; i < list->count; i++) {
        workspace *space = list->spans[i].space;
        if (!space)
            continue;
        owner_of(&self->regions, i)->deltas.entry_count = entries[space->gpu + 1];
        workspace_expect_encoding(space);
        workspace_expect_little_encoding(space, encoded_bytes[space->gpu + 1] <=
                                                    LITTLE_ENCODING_BYTES / 2);
    }
    return chain_sizes_measure(self);
}

void page_encoder_clear(capture *self)
{
    while (self->encoding_queues) {
        encoding_queue *queue = self->encoding_queues;
        self->encoding_queues = queue->next;
        encoding_pipeline_close(&queue->pipeline);
        free(queue);
    }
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

static flashstore_status find_queue(capture *self, workspace *space, encoding_queue **found)
{
    for (*found = self->encoding_queues; *found; *found = (*found)->next)
        if ((*found)->pipeline.space == space)
            return FLASHSTORE_OK;
    const span_list *list = &self->regions.spans;
    uint64_t pages = 0;
    for (size_t i = 0; i < list->count; i++)
        pages += list->spans[i].space == space ? list->spans[i].region->page_count : 0;
    encoding_queue *queue = *found = calloc(1, sizeof *queue);
    if (!queue)
        return FAIL_NO_MEMORY();
    queue->next = self->encoding_queues;
    self->encoding_queues = queue;
    queue->pipeline.snapshot = self;
    queue->pipeline.space = space;
    queue->pipeline.on_encoded = learn_from;
    workspace_expect_encoding(space); /* the region may have come after pre-copy */
    return encoding_pipeline_open(&queue->pipeline, pages);
}

static flashstore_status add_plain(capture *self, workspace *space, const encoding_page *page)
{
    return page_writer_add(&self->writer, space, &page->source, &page->id);
}

static bool has_work(const encoding_page *page)
{
    return page->float_encoding != ENCODING_PLAIN || page->is_cached ||
           !page_id_is_zero(&page->base);
}

static void give_up_delta(encoding_page *page)
{
    page->base = (page_id){{0}};
    page->size = NULL;
    page->is_cached = false;
}

/* Moves to the front a few pages of each region of which nothing is known, and returns their count.
 * A region's first page is a poor witness: an embedding table has its commonest tokens there. */
static uint32_t choose_probes(const capture *self, encoding_queue *queue)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < queue->count; i++) {
        const member *owner = queue->pages[i].owner;
        bool ends_run = i + 1 == queue->count || queue->pages[i + 1].owner != owner;
        if (!needs_probe(self, &owner->deltas) || page_id_is_zero(&queue->pages[i].base) ||
            !(ends_run || (i + 1) % DENSE_SAMPLE_PAGES == 0))
            continue;
        encoding_page page = queue->pages[i];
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
    TRY(encoding_pipeline_add(&queue->pipeline, queue->pages, probes));
    if (probes > 0)
        TRY(encoding_pipeline_flush(&queue->pipeline));
    uint32_t kept = 0;
    for (encoding_page *page = queue->pages + probes; page < queue->pages + queue->count; page++) {
        if (!page->is_sample && is_dense(self, &page->owner->deltas))
            give_up_delta(page);
        if (has_work(page))
            queue->pages[kept++] = *page;
        else
            TRY(add_plain(self, queue->pipeline.space, page));
    }
    queue->count = queue->bytes = 0;
    return encoding_pipeline_add(&queue->pipeline, queue->pages, kept);
}

static uint8_t float_encoding_of(flashstore_element element)
{
    return element == FLASHSTORE_ELEMENT_BFLOAT16  ? ENCODING_BFLOAT16
           : element == FLASHSTORE_ELEMENT_FLOAT16 ? ENCODING_FLOAT16
           : element == FLASHSTORE_ELEMENT_FLOAT32 ? ENCODING_FLOAT32
                                                   : ENCODING_PLAIN;
}

/* A delta is lost with its stored base, which the cache spares reading. So each snapshot reads
 * another stretch of the bases all the same, and once any damage is found it reads them all. */
static bool checks_base(const capture *self, const encoding_page *page, bool is_paused)
{
    const flashstore_lineage *lineage = self->lineage;
    if (store_damage_count(lineage->store) != lineage->damage_seen)
        return true;
    const uint64_t all = page->owner->deltas.entry_count;
    const uint64_t stretch = CHECKED_BYTES / self->regions.spans.page_bytes;
    return lineage->encoding.checks_bases && !is_paused &&
           (page->cache_entry + self->last_generation % all * stretch) % all < stretch;
}

/* Neighbours renew together, so that retention frees whole packs. */
static uint8_t slice_of(const capture *self, const encoding_page *page)
{
    uint64_t slice_pages = max_u64(divide_up(page->owner->deltas.entry_count, RENEWAL_SLICES),
                                   LEAST_SLICE_BYTES / self->regions.spans.page_bytes);
    return (uint8_t)(page->cache_entry / slice_pages % RENEWAL_SLICES);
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
        page->is_cached = caches_bases(self, holder);
        return;
    }
    uint64_t turn = page->owner->stats.snapshots * (holder->region->page_count | 1);
    uint64_t stride = max_u64(DENSE_SAMPLE_PAGES, history->entry_count / MOST_DENSE_SAMPLES);
    if (!(page->is_sample = (turn + page->cache_entry) % stride == 0))
        give_up_delta(page);
}

flashstore_status page_encoder_add(capture *self, const span_list *spans, span_page at,
                                   bool is_paused)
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

    if (page.owner->deltas.bases)
        page.slice = slice_of(self, &page);
    page.trusts_cache = page.is_cached && !checks_base(self, &page, is_paused);
    if (page.trusts_cache)
        page.size = chain_sizes_recall(&page.owner->deltas, at.page, &page.base);
    encoding_queue *queue = NULL;
    TRY(find_queue(self, holder->space, &queue));
    uint32_t bytes = padded_length(page.source.length);
    if (queue->count == MAX_BATCH_PAGES || queue->bytes + bytes > queue->pipeline.batch_bytes)
        TRY(empty_queue(self, queue));
    queue->pages[queue->count++] = page;
    queue->bytes += bytes;
    return FLASHSTORE_OK;
}

flashstore_status page_encoder_flush(capture *self)
{
    for (encoding_queue *queue = self->encoding_queues; queue; queue = queue->next) {
        TRY(empty_queue(self, queue));
        TRY(encoding_pipeline_flush(&queue->pipeline));
    }
    return FLASHSTORE_OK;
}
