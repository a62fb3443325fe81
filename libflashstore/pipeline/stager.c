#include "libflashstore/pipeline/stager.h"

#include <stdlib.h>

#include "format/pack_table.h"
#include "support/array.h"

static flashstore_status take_outcome(void *context, batch *results, void *work,
                                      flashstore_status outcome)
{
    (void)context, (void)results, (void)work;
    return outcome;
}

flashstore_status stager_open(stager *self, const span_list *spans)
{
    self->spans = spans;
    self->lanes = (lane_queue){.retire = take_outcome};
    workspace_loads loads = spans_by_workspace(spans);
    for (size_t i = 0; i < loads.count; i++) {
        workspace *space = loads.items[i].space;
        void *area = NULL;
        flashstore_status status = pool_take(&space->staging_areas, &area);
        if (status != FLASHSTORE_OK && status != FLASHSTORE_NO_MEMORY)
            return status;
        staged_pages *staged = &self->devices[self->device_count++];
        *staged = (staged_pages){.space = space, .area = area};
        /* So that the pause allocates as little as it can. */
        TRY(ARRAY_RESERVE(staged->pages, staged->capacity,
                          stager_capacity(self, space) / spans->page_bytes));
        TRY(pool_fill(&space->scan_lanes, SCAN_DEPTH + STAGE_DEPTH));
    }
    return FLASHSTORE_OK;
}

void stager_close(stager *self)
{
    if (self->lanes.count > 0)
        IGNORE(lane_queue_drain(&self->lanes, FLASHSTORE_CANCELLED));
    while (self->device_count > 0) {
        staged_pages *staged = &self->devices[--self->device_count];
        if (staged->area)
            pool_give(&staged->space->staging_areas, staged->area);
        free(staged->pages);
    }
}

static size_t number_of(const stager *self, const workspace *space)
{
    size_t number = 0;
    while (self->devices[number].space != space)
        number++;
    return number;
}

uint64_t stager_capacity(const stager *self, const workspace *space)
{
    const staging_area *area = self->devices[number_of(self, space)].area;
    return area ? area->size : 0;
}

flashstore_status stager_add(stager *self, workspace *space, const span_page *pages, size_t count,
                             size_t *taken)
{
    *taken = 0;
    staged_pages *staged = &self->devices[number_of(self, space)];
    uint64_t capacity = stager_capacity(self, space);
    if (count == 0 || span_fragment(self->spans, pages[0]).length > capacity - staged->used_bytes)
        return FLASHSTORE_OK;
    TRY(ARRAY_RESERVE(staged->pages, staged->capacity, staged->count + count));
    while (self->lanes.count >= STAGE_DEPTH * self->device_count)
        TRY(lane_queue_retire_oldest(&self->lanes));
    void *borrowed = NULL;
    TRY(lane_queue_borrow(&self->lanes, &space->scan_lanes, &borrowed));

    lane *copying = borrowed;
    batch *out = &copying->batch;
    out->staging = staged->area->address + staged->used_bytes;
    out->streams = span_streams(self->spans);
    out->background_multiprocessors = 0;
    for (out->fragment_count = 0; out->fragment_count < smaller(count, copying->shape.fragments);) {
        fragment page = span_fragment(self->spans, pages[out->fragment_count]);
        if (page.length > capacity - staged->used_bytes)
            break;
        staged->pages[staged->count++] = pages[out->fragment_count];
        staged->used_bytes += padded_length(page.length);
        self->staged_bytes += page.length;
        out->fragments[out->fragment_count++] = page;
    }
    *taken = out->fragment_count;
    return lane_queue_start(&self->lanes, copying, &space->scan_lanes, LANE_STAGE, NULL);
}

flashstore_status stager_finish(stager *self, flashstore_status so_far)
{
    return lane_queue_drain(&self->lanes, so_far);
}
