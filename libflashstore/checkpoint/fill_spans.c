#include "libflashstore/checkpoint/fill_spans.h"

#include <stdlib.h>

#include "format/extents.h"
#include "libflashstore/dirty/marks.h"
#include "libflashstore/packs/parallel_reader.h"
#include "libflashstore/packs/prefetch.h"
#include "libflashstore/pipeline/scanner.h"
#include "libflashstore/store/damage.h"
#include "libflashstore/store/page_locator.h"
#include "libflashstore/store/root.h"
#include "support/array.h"

enum {
    PAGES_AT_ONCE = 512,
    SCATTERED_SHARE = 16 /* pages are scattered if fewer than one in so many differ */
};

typedef struct filler {
    flashstore *store;
    const span_list *list;
    const flashstore_restore_options *options;
    progress *reports;
    flashstore_stats *stats;
    page_id **held; /* if the store has encoded pages: what the scan found in the differing pages */
    prefetched_pages *prefetched; /* or NULL; it has the wanted pages as they are located now */
    workspace_loads loads;
    page_locator pages;
    uint64_t scattered_bytes;
    bool has_met_damage;
    bool has_every_table;             /* if so, a damaged page has no better copy */
    const pack_table *dropped_pack;   /* the last pack that gc was found to have dropped */
    wanted_pages missed;              /* pages to locate again, since gc may have moved them */
    wanted_pages wanted[MAX_DEVICES]; /* one for each of the loads */
} filler;

static size_t load_of(const filler *self, const workspace *space)
{
    size_t load = 0;
    while (self->loads.items[load].space != space)
        load++;
    return load;
}

static flashstore_status want_pages(filler *self, size_t load, const span_page *pages, size_t count)
{
    wanted_pages *wanted = &self->wanted[load];
    for (size_t i = 0; i < count; i++) {
        self->stats->changed_bytes += span_fragment(self->list, pages[i]).length;
        TRY(wanted_pages_add(wanted, UNLOCATED, pages[i]));
    }
    /* Chains are followed afterwards, by all the cores at once. */
    return pack_index_has_deltas(self->pages.index)
               ? FLASHSTORE_OK
               : locator_find_known(&self->pages, &wanted->pages[wanted->count - count], count);
}

/* Scattered pages will take the ring, so it is pinned while the scan goes on. */
static void expect_scattered(filler *self, const scanned_pages *scanned, size_t count)
{
    size_t runs = 0;
    for (size_t i = 1; i < count; i++)
        runs += scanned->pages[i].page != scanned->pages[i - 1].page + 1;
    if (count >= scanned->count / SCATTERED_SHARE || runs <= count / 2)
        return;
    self->scattered_bytes += count * self->list->page_bytes;
    workspace_expect(scanned->space, self->scattered_bytes, THROUGH_RING);
}

static flashstore_status note_held(filler *self, span_page at, const page_id *id)
{
    page_id **ids = &self->held[at.span];
    if (!*ids && !(*ids = calloc(self->list->spans[at.span].region->page_count, sizeof **ids)))
        return FAIL_NO_MEMORY();
    (*ids)[at.page] = *id;
    return FLASHSTORE_OK;
}

static flashstore_status want_differing(void *context, const scanned_pages *scanned)
{
    filler *self = context;
    size_t load = load_of(self, scanned->space);
    uint64_t changed_before = self->stats->changed_bytes;
    size_t count = 0;
    for (size_t i = 0; i < scanned->count; i++) {
        if (page_id_equal(span_page_id(self->list, scanned->pages[i]), &scanned->ids[i]))
            continue;
        if (self->held)
            TRY(note_held(self, scanned->pages[i], &scanned->ids[i]));
        scanned->pages[count++] = scanned->pages[i];
    }
    TRY(want_pages(self, load, scanned->pages, count));
    self->stats->scanned_bytes += scanned->bytes;
    expect_scattered(self, scanned, count);
    self->reports->done_bytes += scanned->bytes - (self->stats->changed_bytes - changed_before);
    return progress_report(self->reports);
}

static uint64_t page_at(const region_map *region, uint64_t offset, uint32_t page_bytes)
{
    return region_has_extents(region) ? region_extent_at(region, offset) : offset / page_bytes;
}

static flashstore_status want_whole_span(filler *self, uint32_t number)
{
    const span *whole = &self->list->spans[number];
    size_t load = load_of(self, whole->space);
    uint64_t end =
        page_at(whole->region, whole->offset + whole->memory.size - 1, self->list->page_bytes) + 1;
    for (uint64_t page = page_at(whole->region, whole->offset, self->list->page_bytes);
         page < end;) {
        span_page pages[PAGES_AT_ONCE];
        size_t count = 0;
        while (count < COUNT_OF(pages) && page < end)
            pages[count++] = (span_page){number, (uint32_t)page++};
        TRY(want_pages(self, load, pages, count));
    }
    return FLASHSTORE_OK;
}

static flashstore_status take_miss(void *context, const wanted_page *page, flashstore_status cause,
                                   bool is_lost)
{
    (void)is_lost;
    filler *self = context;
    const pack_table *table = pack_index_table(self->pages.index, page->location.pack);
    const object_id *id = &table->summary.reference.id;
    /* Not every storage says "not found" of an object that is deleted while it is read. */
    if (table == self->dropped_pack || store_has_dropped(self->store, OBJECT_PACK, id)) {
        self->dropped_pack = table;
        return wanted_pages_add(&self->missed, page->location, page->destination);
    }
    if (cause == FLASHSTORE_DAMAGED) {
        store_record_damage(self->store, id);
        /* An unread table may have a later copy of the page, and any table a delta. */
        self->has_met_damage = true;
        if (!self->has_every_table && (!pack_index_is_complete(self->pages.index) ||
                                       pack_index_has_deltas(self->pages.index)))
            return wanted_pages_add(&self->missed, page->location, page->destination);
    }
    return fail_in_region(self->list, page->destination, cause);
}

static page_reader reader_of(filler *self)
{
    return (page_reader){.storage = &self->store->storage,
                         .index = self->pages.index,
                         .spans = self->list,
                         .progress = self->reports,
                         .on_damage = {take_miss, self},
                         .filter = store_suspect_packs(self->store, true),
                         .held = self->held,
                         .again = &self->missed,
                         .prefetched = self->prefetched};
}

static flashstore_status read_pages(filler *self, size_t load, wanted_pages *wanted)
{
    page_reader reader = reader_of(self);
    flashstore_status status =
        page_reader_run_parallel(&reader, self->loads.items[load].space, wanted);
    self->stats->moved_bytes += reader.opened_bytes;
    self->stats->storage_bytes += reader.read_bytes;
    return status;
}

/* Locates the missed pages anew, and with them those of the loads that are still to be read. */
static flashstore_status locate_again(filler *self, size_t load, const wanted_pages *missed)
{
    wanted_pages lists[MAX_DEVICES] = {*missed};
    size_t count = self->loads.count - load;
    memcpy(lists + 1, self->wanted + load + 1, (count - 1) * sizeof *lists);
    self->dropped_pack = NULL;
    prefetched_free(self->prefetched);
    self->prefetched = NULL;
    self->has_every_table = self->has_met_damage;
    return locator_find_again(&self->pages, lists, count);
}

/* Reads a load's pages, and keeps retrying those that gc moves meanwhile. */
static flashstore_status follow_pages(filler *self, size_t load)
{
    flashstore_status status = read_pages(self, load, &self->wanted[load]);
    while (status == FLASHSTORE_OK && self->missed.count > 0) {
        wanted_pages again = self->missed;
        self->missed = (wanted_pages){0};
        if ((status = locate_again(self, load, &again)) == FLASHSTORE_OK)
            status = read_pages(self, load, &again);
        free(again.pages);
    }
    return status;
}

/* Makes the lanes and slots that the pause will use, since making them stalls the GPU's calls, and
 * puts the pages in the reader's order. */
static flashstore_status prepare_pause(filler *self)
{
    for (size_t load = 0; load < self->loads.count; load++) {
        workspace *space = self->loads.items[load].space;
        /* A batch that is decoded takes room for its pages both as stored and as decoded. */
        uint64_t bytes = 2 * (uint64_t)self->wanted[load].count * self->list->page_bytes;
        /* Each lane has a slot, and each reader fills one. Two are added to those that fit. */
        uint64_t most_bytes = (space->lane_count + PARALLEL_READERS - 2) * space->shape.slot_bytes;
        TRY(workspace_prepare(space, min_u64(bytes, most_bytes), THROUGH_RING));
        TRY(wanted_pages_sort(&self->wanted[load]));
    }
    return FLASHSTORE_OK;
}

/* After this, a page is read from the storage only if its destination has changed meanwhile. */
static flashstore_status prefetch_and_pause(filler *self)
{
    for (;; self->missed.count = 0) {
        page_reader reader = reader_of(self);
        TRY(prefetch_pages(&reader, self->store->objects.workers, self->wanted, self->loads.count,
                           &self->prefetched));
        self->stats->storage_bytes += reader.read_bytes;
        if (self->missed.count == 0)
            break;
        TRY(locate_again(self, 0, &self->wanted[0]));
    }
    TRY(prepare_pause(self));
    TRY(progress_report(self->reports));
    /* The pause must end with every page written, so nothing can cancel the rest. */
    self->reports->callback = NULL;
    cancel_binding own = cancel_bind((cancel_binding){0});
    bool goes_on = self->options->before_writing(self->options->context);
    cancel_bind(own);
    return goes_on ? spans_drain(self->list) : FAIL(FLASHSTORE_CANCELLED, "cancelled");
}

/* A read of most of the snapshot takes its tables first, and then locates pages as it scans. */
static flashstore_status take_index(filler *self)
{
    page_locator *pages = &self->pages;
    TRY(store_update_index(self->store, &pages->index));
    if (2 * self->reports->total_bytes < pages->map->page_count * self->list->page_bytes)
        return FLASHSTORE_OK;
    return store_read_hinted_tables(self->store, &pages->index, &pages->map->hints);
}

static flashstore_status fill(filler *self)
{
    TRY(take_index(self));
    if (pack_index_has_forms(self->pages.index) &&
        !(self->pages.held = self->held = calloc(self->list->count + 1, sizeof(page_id *))))
        return FAIL_NO_MEMORY();
    TRY(spans_drain(self->list));
    /* The lists get their full size at once, since growing them would leave garbage. Memory that is
     * never touched costs nothing. */
    for (size_t load = 0; load < self->loads.count; load++)
        TRY(ARRAY_RESERVE(self->wanted[load].pages, self->wanted[load].capacity,
                          self->loads.items[load].bytes / self->list->page_bytes +
                              self->list->count + 1));
    for (uint32_t i = 0; i < self->list->count; i++)
        if (self->list->spans[i].space && self->list->spans[i].skipped)
            TRY(want_whole_span(self, i));
    TRY(scan_spans(self->list, 0, want_differing, self));

    TRY(locator_find_all(&self->pages, self->wanted, self->loads.count));
    if (self->options->before_writing)
        TRY(prefetch_and_pause(self));
    for (size_t load = 0; load < self->loads.count; load++)
        TRY(follow_pages(self, load));
    return FLASHSTORE_OK;
}

/* Marks the wanted pages as dirty, neighbours together. This runs after a failure too, since some
 * of them may have been written. */
static void mark_written(const span_list *list, const wanted_pages *wanted)
{
    uint64_t start = 0, end = 0;
    for (size_t i = 0; i < wanted->count; i++) {
        fragment written = span_fragment(list, wanted->pages[i].destination);
        if (written.stream)
            continue;
        if (written.address != end) {
            marks_add_finished(start, end - start);
            start = written.address;
        }
        end = written.address + written.length;
    }
    marks_add_finished(start, end - start);
}

flashstore_status fill_spans(flashstore *store, const snapshot_map *map, const span_list *list,
                             const flashstore_restore_options *options, progress *reports,
                             flashstore_stats *stats)
{
    filler self = {.store = store,
                   .list = list,
                   .options = options,
                   .pages = {.store = store, .spans = list, .map = map},
                   .reports = reports,
                   .stats = stats,
                   .loads = spans_by_workspace(list)};
    for (size_t load = 0; load < self.loads.count; load++) {
        reports->total_bytes += self.loads.items[load].bytes;
        /* Pinning goes on while the tables are read. Most restores need all that they could. */
        workspace *space = self.loads.items[load].space;
        if (!options->before_writing)
            workspace_expect(space, self.loads.items[load].bytes,
                             space->reads_through_windows ? THROUGH_WINDOWS : THROUGH_RING);
    }
    flashstore_status status = fill(&self);
    for (size_t load = 0; load < self.loads.count; load++) {
        mark_written(list, &self.wanted[load]);
        free(self.wanted[load].pages);
        workspace_free_extra_lanes(self.loads.items[load].space);
    }
    free(self.missed.pages);
    for (size_t i = 0; self.held && i < list->count; i++)
        free(self.held[i]);
    free((void *)self.held);
    prefetched_free(self.prefetched);
    pack_index_release(self.pages.index);
    return status;
}
