#include "gpu/batch_check.h"

#include "gpu/math/deltas.h"
#include "support/array.h"

#define BAD_BATCH(...) FAIL(FLASHSTORE_INVALID, "bad batch: " __VA_ARGS__)

enum {
    MAX_SLOT_BYTES = 1 << 30,
    /* Keeps every count of a batch's pieces within 32 bits. */
    MAX_LANE_ITEMS = 1 << 22,
    MAX_STAGED_FRAGMENTS = (UINT32_MAX / MAX_PAGE_BYTES + 1) * PAGE_ALIGNMENT
};

flashstore_status lane_shape_check(const lane_shape *shape)
{
    if (shape->fragments > MAX_LANE_ITEMS || shape->pages > MAX_LANE_ITEMS ||
        shape->keys > MAX_LANE_ITEMS || shape->slot_bytes > MAX_SLOT_BYTES)
        return FAIL(FLASHSTORE_INVALID,
                    "a lane takes at most 1 GiB, and %d fragments, pages or keys", MAX_LANE_ITEMS);
    return FLASHSTORE_OK;
}

static flashstore_status check_fragments(const lane_batch *work, bool takes_streams)
{
    for (uint32_t i = 0; i < work->fragment_count; i++) {
        const fragment *piece = &work->fragments[i];
        if (piece->length == 0 || piece->length > MAX_PAGE_BYTES)
            return BAD_BATCH("fragment %u has a length of %u", i, piece->length);
        if (piece->stream && !takes_streams)
            return BAD_BATCH("fragment %u is in a stream, which nothing here reaches", i);
    }
    return FLASHSTORE_OK;
}

static flashstore_status check_scan(const lane_batch *work, const lane_shape *shape)
{
    uint64_t pages = 0;
    for (uint32_t i = 0; i < work->fragment_count; i++) {
        uint64_t count = (uint64_t)work->repeats[i] + 1, length = work->fragments[i].length;
        if (count > 1 && (length > MAX_RUN_PAGE_BYTES || length & (length - 1)))
            return BAD_BATCH("fragment %u has no length for a run", i);
        if (work->fingerprints && work->fragments[i].page + count > work->fingerprint_count)
            return BAD_BATCH("fragment %u has no entry in the table of fingerprints", i);
        pages += count;
    }
    return pages <= shape->fragments ? FLASHSTORE_OK : BAD_BATCH("it is larger than its lane");
}

/* `room` is how far the pages may reach. */
static flashstore_status check_pages(const lane_batch *work, lane_task task, uint32_t room)
{
    bool packed = task == LANE_SEAL || task == LANE_ENCODE;
    uint64_t end = 0;
    for (uint32_t i = 0; i < work->page_count; i++) {
        const batch_page *page = &work->pages[i];
        if (page->length == 0 || page->length > MAX_PAGE_BYTES)
            return BAD_BATCH("page %u has a length of %u", i, page->length);
        if (task != LANE_ENCODE && page->key >= work->key_count)
            return BAD_BATCH("page %u has no key", i);
        if (page->offset % PAGE_ALIGNMENT || page->offset < end || (packed && page->offset > end))
            return BAD_BATCH("page %u is out of place, at offset %u", i, page->offset);
        end = page->offset + round_up(page->length, PAGE_ALIGNMENT);
    }
    if (end > room || (packed && end < room))
        return BAD_BATCH("its pages do not match its slot");
    return FLASHSTORE_OK;
}

static flashstore_status check_gathering(const lane_batch *work)
{
    uint32_t page = 0;
    uint32_t covered = 0;
    for (uint32_t i = 0; i < work->fragment_count; i++) {
        const fragment *piece = &work->fragments[i];
        if (page == work->page_count || piece->page != page || piece->page_offset != covered ||
            piece->length > work->pages[page].length - covered)
            return BAD_BATCH("fragment %u does not continue its page", i);
        covered += piece->length;
        if (covered == work->pages[page].length) {
            page++;
            covered = 0;
        }
    }
    return page == work->page_count ? FLASHSTORE_OK : BAD_BATCH("page %u is not covered", page);
}

static flashstore_status check_scattering(const lane_batch *work)
{
    for (uint32_t i = 0; i < work->fragment_count; i++) {
        const fragment *piece = &work->fragments[i];
        if (i && piece->page < piece[-1].page)
            return BAD_BATCH("fragment %u is out of order", i);
        if (piece->page == ZERO_PAGE)
            continue;
        if (piece->page >= work->page_count ||
            (uint64_t)piece->page_offset + piece->length > work->pages[piece->page].length)
            return BAD_BATCH("fragment %u lies outside its page", i);
    }
    return FLASHSTORE_OK;
}

static flashstore_status check_places(const lane_batch *work)
{
    for (uint32_t i = 0; i < work->page_count; i++) {
        const block_place *place = &work->places[i];
        if (!place->ciphertext || place->fragment_count == 0 ||
            (uint64_t)place->first_fragment + place->fragment_count > work->fragment_count)
            return BAD_BATCH("page %u has no place", i);
        const block_fragment *first = &work->layout[place->first_fragment];
        const block_fragment *last = first + place->fragment_count - 1;
        if (first->page_offset != 0 || last->page_offset + last->length != work->pages[i].length)
            return BAD_BATCH("page %u is not covered", i);
    }
    return FLASHSTORE_OK;
}

static flashstore_status check_encoding(const lane_batch *work, const lane_shape *shape)
{
    if (work->page_count > lane_coded_pages(shape) || !work->staging ||
        work->staging % PAGE_ALIGNMENT)
        return BAD_BATCH("it has nowhere to encode to, or too much");
    for (uint32_t i = 0; i < work->page_count; i++) {
        const page_coding *coding = &work->codings[i];
        uint32_t delta = coding->delta_encoding, length = work->pages[i].length;
        if (encoding_is_delta(coding->float_encoding) ||
            ((delta || coding->replaces_base) &&
             (!coding->base || coding->base % PAGE_ALIGNMENT)) ||
            (delta && (!encoding_is_delta(delta) || delta >= ENCODING_COUNT ||
                       length % delta_element_bytes(delta) || coding->most_delta_bytes > length)))
            return BAD_BATCH("page %u cannot be encoded so", i);
    }
    return check_gathering(work);
}

static bool has_chain(const lane_batch *work, const page_coding *coding)
{
    if (coding->link_count == 0 ||
        (uint64_t)coding->first_link + coding->link_count > work->link_count)
        return false;
    for (uint32_t i = 0; i < coding->link_count; i++) {
        uint32_t link = work->links[coding->first_link + i];
        if (link >= work->stored_count || work->pages[link].encoding >= ENCODING_COUNT ||
            (i > 0 && !encoding_is_delta(work->pages[link].encoding)))
            return false;
    }
    return true;
}

static flashstore_status check_decoding(const lane_batch *work, const lane_shape *shape,
                                        bool takes_streams)
{
    const uint32_t stored = work->stored_count;
    if (stored > work->page_count || work->page_count - stored > lane_coded_pages(shape) ||
        work->link_count > shape->pages)
        return BAD_BATCH("it is larger than its lane");
    if (stored > 0 && work->pages[stored - 1].offset + work->pages[stored - 1].length >
                          work->slot_bytes / PAGE_ALIGNMENT * PAGE_ALIGNMENT)
        return BAD_BATCH("its pages do not match its slot");
    for (uint32_t i = stored; i < work->page_count; i++) {
        const page_coding *coding = &work->codings[i - stored];
        if (!has_chain(work, coding) ||
            (coding->base_stream && !(takes_streams && work->streams.read)))
            return BAD_BATCH("page %u cannot be decoded so", i);
    }
    if (work->fragment_count > 0 && (work->fragments[0].page < stored ||
                                     work->fragments[work->fragment_count - 1].page == ZERO_PAGE))
        return BAD_BATCH("a fragment is not of a decoded page");
    return check_scattering(work);
}

static bool has_whole_parts(const lane_batch *work)
{
    uint32_t end = 0;
    for (uint32_t i = 0; i < work->part_count; i++) {
        if (i == MAX_BATCH_PARTS || work->part_ends[i] <= end ||
            work->part_ends[i] % PAGE_ALIGNMENT)
            return false;
        end = work->part_ends[i];
    }
    return end == work->slot_bytes;
}

flashstore_status batch_check(const lane *self, lane_task task, bool takes_streams)
{
    const lane_batch *work = &self->batch;
    const lane_shape *shape = &self->shape;
    if (work->fragment_count > shape->fragments)
        return BAD_BATCH("it is larger than its lane");
    bool reaches_streams = task_opens_slot(task) ? !!work->streams.write : !!work->streams.read;
    if (!task_is_for_blocks(task))
        TRY(check_fragments(work, takes_streams && reaches_streams));
    if (task == LANE_SCAN)
        return check_scan(work, shape);
    if (task == LANE_STAGE)
        return work->staging && work->staging % PAGE_ALIGNMENT == 0 &&
                       work->fragment_count <= MAX_STAGED_FRAGMENTS
                   ? FLASHSTORE_OK
                   : BAD_BATCH("it has nowhere to stage, or too much");

    if (work->page_count > shape->pages || work->key_count > shape->keys ||
        work->slot_bytes > shape->slot_bytes)
        return BAD_BATCH("it is larger than its lane");
    TRY(check_pages(work, task, task == LANE_DECODE ? shape->slot_bytes : work->slot_bytes));
    if (task == LANE_ENCODE)
        return check_encoding(work, shape);
    if (task_is_for_blocks(task))
        return check_places(work);
    if (work->uses_windows ? !self->device->functions->window_create ||
                                 (task == LANE_SEAL && !has_whole_parts(work))
                           : work->page_count && !work->slot)
        return BAD_BATCH("its pages do not match its slot");
    if (task == LANE_DECODE)
        return check_decoding(work, shape, takes_streams);
    return task == LANE_SEAL ? check_gathering(work) : check_scattering(work);
}
