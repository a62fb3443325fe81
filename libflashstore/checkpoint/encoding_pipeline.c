#include "libflashstore/checkpoint/encoding_pipeline.h"

#include "support/array.h"

/* Bases are read from the store a batch at a time, which goes better with larger batches. */
static uint32_t best_batch_count(const flashstore_encoding *options, const base_cache *cache)
{
    return options->deltas && cache->chunk_count == 0 ? 2 : MAX_PIPELINE_BATCHES;
}

flashstore_status encoding_pipeline_open(encoding_pipeline *self, uint64_t pages)
{
    encoding_memory *memory = &self->snapshot->lineage->encoding;
    workspace *space = self->space;
    const uint32_t page_bytes = self->snapshot->regions.spans.page_bytes;
    base_cache *cache = NULL;
    TRY(encoding_memory_cache(memory, space, pages, page_bytes, &cache));
    void *borrowed = NULL;
    TRY(pool_take(&space->encoding_areas, &borrowed));
    self->area = borrowed;

    const uint64_t parts = memory->options.deltas ? 2 : 1;
    uint64_t part_bytes =
        min_u64(round_up(pages, MAX_PIPELINE_BATCHES) * page_bytes,
                min_u64(space->encoding_bytes / 2, 2UL * space->shape.slot_bytes));
    TRY(workspace_grow_encoding(space, self->area, parts * part_bytes));
    uint32_t part_pages = (uint32_t)(min_u64(part_bytes, self->area->size / parts) / page_bytes);
    if (part_pages == 0)
        return FAIL(FLASHSTORE_NO_MEMORY, "no memory is left for encoding pages of %u bytes",
                    page_bytes);
    self->output_bytes = part_pages * page_bytes;
    self->batch_count = (uint32_t)min_u64(part_pages, best_batch_count(&memory->options, cache));
    self->batch_bytes = part_pages / self->batch_count * page_bytes;
    for (uint32_t i = 0; i < self->batch_count; i++) {
        encoding_batch *batch = &self->batches[i];
        batch->snapshot = self->snapshot;
        batch->bases_address =
            self->area->address + self->output_bytes + (uint64_t)i * self->batch_bytes;
        batch->most_bytes = self->batch_bytes;
        batch->cached.cache = cache;
    }
    return FLASHSTORE_OK;
}

void encoding_pipeline_close(encoding_pipeline *self)
{
    if (self->area)
        pool_give(&self->space->encoding_areas, self->area);
}

static flashstore_status hand_to_writer(encoding_pipeline *self, const encoding_page *page,
                                        uint64_t output)
{
    page_writer *writer = &self->snapshot->writer;
    self->used_bytes += padded_length(page->encoded.length);
    if (!page_id_equal(&page->id, &page->encoded_id)) {
        writer->torn_pages++;
        return FLASHSTORE_OK;
    }
    self->on_encoded(self->snapshot, page);
    if (page->form.encoding == ENCODING_PLAIN)
        return page_writer_add(writer, self->space, &page->source, &page->id);
    fragment encoded = {.address = output + page->encoded.offset, .length = page->encoded.length};
    return page_writer_add_encoded(writer, self->space, &encoded, &page->id, &page->form);
}

static flashstore_status end_batch(encoding_pipeline *self, encoding_batch *batch)
{
    TRY(encoding_batch_end(batch));
    const uint64_t output = self->area->address + self->used_bytes;
    for (uint32_t i = 0; i < batch->count; i++)
        TRY(hand_to_writer(self, &batch->pages[i], output));
    return FLASHSTORE_OK;
}

/* If the batch might not fit after the encoded pages that wait, those are sealed first. */
static flashstore_status start_encoding(encoding_pipeline *self, encoding_batch *batch)
{
    uint32_t most_bytes = 0;
    for (uint32_t i = 0; i < batch->count; i++) {
        const encoding_page *page = &batch->pages[i];
        const uint32_t length = page->source.length;
        most_bytes += padded_length(
            page->float_encoding == ENCODING_PLAIN ? sparse_delta_bytes(length) : length);
    }
    if (self->used_bytes + most_bytes > self->output_bytes) {
        TRY(page_writer_flush(&self->snapshot->writer));
        self->used_bytes = 0;
    }
    return encoding_batch_encode(batch, self->area->address + self->used_bytes);
}

/* Moves each batch one step on. Only one is encoded at a time, so its output leaves no gap. */
static flashstore_status advance(encoding_pipeline *self)
{
    if (self->encoding)
        TRY(end_batch(self, self->encoding));
    self->encoding = self->loading;
    self->loading = NULL;
    return self->encoding ? start_encoding(self, self->encoding) : FLASHSTORE_OK;
}

flashstore_status encoding_pipeline_add(encoding_pipeline *self, const encoding_page *pages,
                                        uint32_t count)
{
    if (count == 0)
        return FLASHSTORE_OK;
    encoding_batch *next = &self->batches[self->turn++ % self->batch_count];
    while (next == self->loading || next == self->encoding)
        TRY(advance(self));
    TRY(encoding_batch_begin(next, pages, count));
    if (self->loading)
        TRY(advance(self));
    self->loading = next;
    return FLASHSTORE_OK;
}

flashstore_status encoding_pipeline_flush(encoding_pipeline *self)
{
    while (self->loading || self->encoding)
        TRY(advance(self));
    return FLASHSTORE_OK;
}
