/* Copies pages between stores that share no key. They are restored to a buffer of host memory, and
 * saved from there. */
#include <stdlib.h>

#include "libflashstore/checkpoint/fill_spans.h"
#include "libflashstore/copy/target.h"
#include "libflashstore/packs/page_writer.h"
#include "libflashstore/pipeline/scanner.h"
#include "support/secret.h"

enum {
    LOCAL_BUFFER_BYTES = 64 << 20,
    BUFFER_RUNS = 1 << 14
};

/* Neighbouring pages of the copy, which lie side by side in the buffer. */
typedef struct page_run {
    region_map *original;
    region_map *copy;
    uint64_t first_page;
} page_run;

typedef struct resealer {
    copy_target *out;
    const snapshot_map *original;
    page_writer writer;
    page_query query; /* empty between searches */
    workspace *source_space;
    workspace *target_space;
    uint8_t *buffer;
    size_t buffer_room;
    size_t buffer_bytes; /* in use */
    size_t touched_bytes;
    span_list list; /* one span for each run */
    page_run runs[BUFFER_RUNS];
    span spans[BUFFER_RUNS];
} resealer;

static void begin_writing(resealer *self)
{
    flashstore *to = self->out->to;
    page_writer_init(&self->writer, &to->storage, to->keys, (stream_access){0});
    self->writer.builder.sequence = self->out->sequence;
}

/* Hands the writer's packs to the target. */
static flashstore_status finish_writing(resealer *self)
{
    for (bool all_durable = false; !all_durable;)
        TRY(page_writer_wait(&self->writer, &all_durable));
    const table_set *packs = &self->writer.packs;
    pack_list *uncommitted = &self->out->uncommitted;
    TRY(ARRAY_RESERVE(uncommitted->items, uncommitted->capacity,
                      uncommitted->count + packs->pack_count));
    for (size_t i = 0; i < packs->pack_count; i++)
        uncommitted->items[uncommitted->count++] = packs->packs[i]->summary;
    page_writer_free(&self->writer, false);
    begin_writing(self);
    return FLASHSTORE_OK;
}

static flashstore_status commit_packs(resealer *self)
{
    copy_target *out = self->out;
    TRY(finish_writing(self));
    TRY(target_commit_packs(out));
    self->writer.builder.sequence = out->sequence;
    return store_update_index(out->to, &out->index);
}

static flashstore_status take_scanned(void *context, const scanned_pages *scanned)
{
    resealer *self = context;
    for (size_t i = 0; i < scanned->count; i++)
        TRY(page_query_add(&self->query, &scanned->ids[i]));
    TRY(store_search_new_pages(self->out->to, &self->out->index, &self->query));
    for (size_t i = 0; i < scanned->count; i++) {
        const page_run *run = &self->runs[scanned->pages[i].span];
        const page_id *id = &scanned->ids[i];
        region_set_id(run->copy, run->first_page + scanned->pages[i].page, id);
        fragment source = span_fragment(&self->list, scanned->pages[i]);
        if (!page_id_is_zero(id) && !store_find_page(self->out->to, self->out->index, id))
            TRY(page_writer_add(&self->writer, self->target_space, &source, id));
    }
    return FLASHSTORE_OK;
}

/* To the scanner, each run is a region of its own. */
static flashstore_status save_buffer(resealer *self)
{
    snapshot_map runs = {.page_bytes = self->out->to->keys->page_bytes};
    self->list.page_bytes = runs.page_bytes;
    flashstore_status status = FLASHSTORE_OK;
    for (size_t i = 0; i < self->list.count && status == FLASHSTORE_OK; i++) {
        span *each = &self->spans[i];
        *each = (span){.memory = each->memory, .space = self->target_space};
        status = snapshot_map_shape(
            &runs, &(flashstore_region_info){"", each->memory.size, FLASHSTORE_REGION_HOST},
            &each->region);
    }
    if (status == FLASHSTORE_OK)
        status = scan_spans(&self->list, 0, take_scanned, self);
    snapshot_map_clear(&runs);
    TRY(status);
    return page_writer_flush(&self->writer);
}

static flashstore_status empty_buffer(resealer *self)
{
    copy_target *out = self->out;
    self->touched_bytes = max_u64(self->touched_bytes, self->buffer_bytes);
    self->list.page_bytes = out->from->keys->page_bytes;
    TRY(fill_spans(out->from, self->original, &self->list, &(flashstore_restore_options){0},
                   &(progress){0}, &(flashstore_stats){0}));
    TRY(save_buffer(self));
    self->list.count = self->buffer_bytes = 0;
    return progress_report(&out->progress);
}

static flashstore_status want_page(resealer *self, region_map *original, region_map *copy,
                                   uint64_t page)
{
    uint32_t page_bytes = self->out->to->keys->page_bytes;
    uint32_t length = region_page_length(copy, page, page_bytes);
    if (self->buffer_bytes + length > self->buffer_room || self->list.count == BUFFER_RUNS) {
        TRY(empty_buffer(self));
        if (target_commit_is_due(self->out) && self->writer.added_bytes > 0)
            TRY(commit_packs(self));
    }
    span *last = self->list.count ? &self->spans[self->list.count - 1] : NULL;
    if (!last || last->region != original ||
        last->offset + last->memory.size != page * page_bytes) {
        self->runs[self->list.count] = (page_run){original, copy, page};
        *(last = &self->spans[self->list.count++]) =
            (span){.memory = {.name = original->name, .base = self->buffer + self->buffer_bytes},
                   .offset = page * page_bytes,
                   .region = original,
                   .space = self->source_space,
                   .skipped = true};
    }
    last->memory.size += length;
    self->buffer_bytes += length;
    return FLASHSTORE_OK;
}

/* `earlier` may be NULL. */
static flashstore_status want_region(resealer *self, region_map *original,
                                     const region_map *earlier, region_map *copy)
{
    copy_target *out = self->out;
    uint32_t page_bytes = out->to->keys->page_bytes;
    bool is_aligned = page_bytes == out->from->keys->page_bytes;
    for (uint64_t page = 0; page < copy->page_count; page++) {
        if (is_aligned && page_id_is_zero(&original->ids[page]))
            region_set_id(copy, page, &original->ids[page]);
        else if (!is_aligned || !earlier || region_has_extents(earlier) ||
                 page >= earlier->page_count ||
                 !page_id_equal(&earlier->ids[page], &original->ids[page]) ||
                 !store_find_page(out->to, out->index, &copy->ids[page]))
            TRY(want_page(self, original, copy, page));
        out->progress.done_bytes += region_page_length(copy, page, page_bytes);
    }
    return FLASHSTORE_OK;
}

static flashstore_status reseal(resealer *self, const snapshot_map *original,
                                const snapshot_map *earlier, snapshot_map *copy)
{
    TRY(workspaces_get(&self->out->from->spaces, NOT_ON_A_GPU, &self->source_space));
    TRY(workspaces_get(&self->out->to->spaces, NOT_ON_A_GPU, &self->target_space));
    for (size_t i = 0; i < original->count; i++)
        if (!region_has_extents(original->regions[i]))
            self->out->progress.total_bytes += original->regions[i]->info.size;
    for (size_t i = 0; i < original->count; i++) {
        const char *name = original->regions[i]->name;
        if (!region_has_extents(original->regions[i]))
            TRY(want_region(self, original->regions[i], snapshot_map_find(earlier, name),
                            snapshot_map_find(copy, name)));
    }
    if (self->list.count > 0)
        TRY(empty_buffer(self));
    return finish_writing(self);
}

flashstore_status copy_resealing_pages(copy_target *out, const snapshot_map *original,
                                       const snapshot_map *earlier, snapshot_map *copy)
{
    resealer *self = calloc(1, sizeof *self);
    /* The buffer is filled at once, so a remote source needs one that keeps its connections busy.
     */
    const flashstore *from = out->from;
    size_t room = storage_is_remote(&from->storage)
                      ? host_ring_bytes(&from->storage, from->spaces.budget.host_bytes)
                      : LOCAL_BUFFER_BYTES;
    uint8_t *buffer = self ? malloc(room) : NULL;
    if (!buffer) {
        free(self);
        return FAIL_NO_MEMORY();
    }
    self->out = out;
    self->original = original;
    self->buffer = buffer;
    self->buffer_room = room;
    self->list.spans = self->spans;
    begin_writing(self);
    flashstore_status status = reseal(self, original, earlier, copy);
    page_writer_free(&self->writer, true);
    secret_wipe(buffer, self->touched_bytes);
    free(buffer);
    free((void *)self->query.ids);
    free(self);
    return status;
}
