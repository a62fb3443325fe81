#include "libflashstore/checkpoint/classify.h"

#include <inttypes.h>

#include "libflashstore/checkpoint/dependencies.h"
#include "libflashstore/checkpoint/page_encoder.h"
#include "libflashstore/pipeline/scanner.h"
#include "libflashstore/store/page_lookup.h"
#include "support/bitmap.h"
#include "support/clock.h"

enum {
    QUICK_PAGES = 8,
    PREFETCH_PAGES = 96,
    WORTH_PREALLOCATING = 2048, /* pages */
    DEFERRED_PAGES_AT_ONCE = 2048
};

/* The longest that a bandwidth limit sleeps at a time, and the most unused time that it saves up.
 */
static const double pace_seconds = 0.002;

static bool is_stored(capture *self, const page_id *id)
{
    return page_id_is_zero(id) || store_find_page(self->lineage->store, self->index, id);
}

static flashstore_status check_interruption(const pass *now)
{
    return now->in_background ? capture_check_interruption(now->capture) : FLASHSTORE_OK;
}

flashstore_status pass_limit_bandwidth(const pass *now, uint64_t stored_bytes)
{
    capture *self = now->capture;
    if (!now->in_background || self->options.background_bytes_per_second == 0)
        return check_interruption(now);
    double earliest = seconds_now() - pace_seconds;
    self->paced_until = (self->paced_until > earliest ? self->paced_until : earliest) +
                        (double)stored_bytes / (double)self->options.background_bytes_per_second;
    while (seconds_now() + pace_seconds < self->paced_until) {
        TRY(check_interruption(now));
        TRY(progress_report(&self->progress)); /* lets the caller cancel a waiting commit */
        TRY(page_writer_poll(&self->writer));
        sleep_ns((uint64_t)(pace_seconds * 1e9));
    }
    return check_interruption(now);
}

static flashstore_status store_page(const pass *now, span_page at)
{
    capture *self = now->capture;
    const span *holder = &now->set->spans.spans[at.span];
    member *owner = holder->owner;
    uint64_t before = self->writer.added_bytes;
    const page_id *id = span_page_id(&now->set->spans, at);
    bool is_found = page_id_is_zero(id);
    if (!is_found)
        TRY(capture_finds_page(self, id, now->stages, &is_found));
    if (!is_found) {
        /* requeue_torn_pages() visits only changed pages, so even a page that is just being stored
         * again is marked. */
        bitmap_set(holder->region->changed, at.page);
        TRY(page_encoder_add(self, &now->set->spans, at, now->stages));
    }
    bitmap_unset(owner->pending, at.page);
    return pass_limit_bandwidth(now, self->writer.added_bytes - before);
}

static void report_missed(const pass *now, span_page at)
{
    capture *self = now->capture;
    const span_list *spans = &now->set->spans;
    uint32_t length = span_fragment(spans, at).length;
    self->stats.missed_bytes += length;
    self->options.audit(self->options.context, spans->spans[at.span].memory.name,
                        (uint64_t)at.page * spans->page_bytes, length);
}

/* Takes a page's id into the baseline, and says whether to store the page now. */
static bool note_page(const pass *now, span_page at, const page_id *id)
{
    member *owner = owner_of(now->set, at.span);
    region_map *region = now->set->spans.spans[at.span].region;
    if (!page_id_equal(&region->ids[at.page], id)) {
        if (owner->deltas.bases && !bitmap_has(region->changed, at.page))
            owner->deltas.bases[at.page] = region->ids[at.page];
        region->ids[at.page] = *id;
        bitmap_set(region->changed, at.page);
        bitmap_set(owner->pending, at.page);
        owner->changed_pages++;
        if (now->audits && owner->tracker && !bitmap_has(owner->tracker->dirty, at.page))
            report_missed(now, at);
    }
    if (owner->tracker)
        bitmap_unset(owner->tracker->dirty, at.page);
    if (page_id_is_zero(id))
        bitmap_unset(owner->pending, at.page);
    return bitmap_has(owner->pending, at.page) && !owner->is_deferred;
}

/* Whether the next QUICK_PAGES pages are neighbours in an untracked region, have their old ids, and
 * are not pending. They start at a multiple of that number, and so share a word of the bitmap. */
static bool are_all_unchanged(const pass *now, const span_page *pages, const page_id *found,
                              size_t left)
{
    span_page first = pages[0];
    if (left < QUICK_PAGES || first.page % QUICK_PAGES != 0 ||
        pages[QUICK_PAGES - 1].span != first.span ||
        pages[QUICK_PAGES - 1].page != first.page + QUICK_PAGES - 1)
        return false;
    const member *owner = owner_of(now->set, first.span);
    const region_map *region = now->set->spans.spans[first.span].region;
    if (first.page + PREFETCH_PAGES + QUICK_PAGES <= region->page_count)
        for (size_t i = 0; i < QUICK_PAGES; i += 2)
            __builtin_prefetch(&region->ids[first.page + PREFETCH_PAGES + i]);
    uint64_t pending = owner->pending[first.page / 64] >> first.page % 64;
    return !owner->tracker && pending % (1 << QUICK_PAGES) == 0 &&
           memcmp(&region->ids[first.page], found, QUICK_PAGES * sizeof *found) == 0;
}

/* Leaves in `scanned->pages` only the pages to store now, and returns their count. Most pages of a
 * full scan are unchanged, and this loop must skip them faster than the GPU reads them. */
static size_t note_changes(const pass *now, const scanned_pages *scanned)
{
    span_page *pages = scanned->pages;
    size_t kept = 0, count = scanned->count;
    for (size_t i = 0; i < count;) {
        if (are_all_unchanged(now, &pages[i], &scanned->ids[i], count - i)) {
            i += QUICK_PAGES;
            continue;
        }
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(span_page_id(&now->set->spans, pages[i + PREFETCH_DISTANCE]));
        if (note_page(now, pages[i], &scanned->ids[i]))
            pages[kept++] = pages[i];
        i++;
    }
    return kept;
}

/* Sizes the writer's tables, assuming that the rest of the scan finds new pages at the same
 * rate. */
static void preallocate_tables(const pass *now)
{
    capture *self = now->capture;
    if (now->stages || now->pages_to_store < WORTH_PREALLOCATING)
        return;
    double share = (double)now->scanned_bytes / (double)(self->progress.total_bytes + 1);
    double most = (double)self->lineage->baseline.map.page_count;
    double pages = (double)now->pages_to_store / share;
    table_set_expect(&self->writer.packs, (size_t)(pages < most ? pages : most));
}

/* Asks for buffers for the `count` pages that a scan left, unless the store seems to have them. A
 * checkpoint does not, since pinning would hold up the CUDA calls of a model that is serving. */
static void preallocate_buffers(const pass *now, const scanned_pages *scanned, size_t count)
{
    if (count > 0 && !now->stages && !now->in_background &&
        !is_stored(now->capture, span_page_id(&now->set->spans, scanned->pages[0])))
        page_writer_expect(&now->capture->writer, scanned->space,
                           scanned->bytes / scanned->count * count);
}

/* Loads the tables that may have these pages already. A cut that follows pre-copy skips this,
 * since its pages were only just written. */
static flashstore_status search_pages(const pass *now, const span_page *pages, size_t count)
{
    capture *self = now->capture;
    if (count == 0 || (now->stages && self->is_precopied) || pack_index_is_complete(self->index))
        return FLASHSTORE_OK;
    for (size_t i = 0; i < count; i++)
        TRY(page_query_add(&self->query, span_page_id(&now->set->spans, pages[i])));
    return store_search_new_pages(self->lineage->store, &self->index, &self->query);
}

static flashstore_status take_scanned(void *context, const scanned_pages *scanned)
{
    pass *now = context;
    capture *self = now->capture;
    TRY(check_interruption(now));
    size_t count = note_changes(now, scanned), staged = 0;
    self->stats.scanned_bytes += scanned->bytes;
    now->scanned_bytes += scanned->bytes;
    now->pages_to_store += count;
    preallocate_tables(now);
    if (now->stages)
        TRY(stager_add(&self->stager, scanned->space, scanned->pages, count, &staged));
    TRY(search_pages(now, scanned->pages + staged, count - staged));
    preallocate_buffers(now, scanned, count);
    for (size_t i = staged; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count) {
            const page_id *coming =
                span_page_id(&now->set->spans, scanned->pages[i + PREFETCH_DISTANCE]);
            table_set_prefetch(&self->writer.packs, coming);
            pack_index_prefetch(self->index, coming);
        }
        TRY(store_page(now, scanned->pages[i]));
    }
    TRY(page_writer_poll(&self->writer));
    return now->stages ? FLASHSTORE_OK : capture_report(self, self->stats.scanned_bytes);
}

flashstore_status classify_pages(pass *now)
{
    capture *self = now->capture;
    uint32_t multiprocessors = now->in_background ? self->options.background_multiprocessors : 0;
    self->writer.background_multiprocessors = multiprocessors;
    return scan_spans(&now->set->spans, multiprocessors, take_scanned, now);
}

/* Lists the pending pages of deferred regions from `*next` on, as many as fit. */
static size_t list_deferred_pages(const page_set *set, span_page *next, span_page *pages)
{
    size_t count = 0;
    while (next->span < set->spans.count && count < DEFERRED_PAGES_AT_ONCE) {
        const member *owner = owner_of(set, next->span);
        uint64_t end = owner->is_deferred ? set->spans.spans[next->span].region->page_count : 0;
        next->page = (uint32_t)bitmap_next(owner->pending, next->page, end);
        if (next->page < end)
            pages[count++] = (span_page){next->span, next->page++};
        else
            *next = (span_page){next->span + 1, 0};
    }
    return count;
}

flashstore_status store_deferred_pages(const pass *now)
{
    capture *self = now->capture;
    self->writer.background_multiprocessors = self->options.background_multiprocessors;
    span_page pages[DEFERRED_PAGES_AT_ONCE], next = {0};
    for (size_t count; (count = list_deferred_pages(now->set, &next, pages)) > 0;) {
        TRY(search_pages(now, pages, count));
        for (size_t i = 0; i < count; i++)
            TRY(store_page(now, pages[i]));
        TRY(capture_report(self, self->writer.added_bytes));
    }
    return FLASHSTORE_OK;
}

/* Makes pending the pages whose id is not stored because a page was torn. In a last pass, such a
 * page is an error. */
static flashstore_status requeue_torn_pages(capture *self, const page_set *set, bool is_last)
{
    for (size_t i = 0; i < set->spans.count; i++) {
        const region_map *region = set->spans.spans[i].region;
        uint64_t *pending = owner_of(set, i)->pending, count = region->page_count;
        for (uint64_t page = 0; (page = bitmap_next(region->changed, page, count)) < count;
             page++) {
            if (bitmap_has(pending, page) ||
                table_set_find(&self->writer.packs, &region->ids[page], NULL) ||
                is_stored(self, &region->ids[page]))
                continue;
            if (is_last)
                return FAIL(FLASHSTORE_CONFLICT,
                            "region '%s' changed, near byte %" PRIu64 ", while it was being saved",
                            region->name, page * set->spans.page_bytes);
            bitmap_set(pending, page);
        }
    }
    return FLASHSTORE_OK;
}

flashstore_status capture_flush(capture *self, bool is_last)
{
    TRY(page_encoder_flush(self));
    TRY(page_writer_flush(&self->writer));
    if (self->torn_pages_seen == self->writer.torn_pages)
        return FLASHSTORE_OK;
    self->torn_pages_seen = self->writer.torn_pages;
    /* A blob never changes, but it may share an id with a region's torn page. */
    TRY(requeue_torn_pages(self, &self->regions, is_last));
    return requeue_torn_pages(self, &self->blobs, is_last);
}
