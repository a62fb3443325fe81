#include "libflashstore/packs/fetch.h"

#include <stdlib.h>

#include "support/array.h"

flashstore_status wanted_pages_add(wanted_pages *wanted, page_location location,
                                   span_page destination)
{
    TRY(ARRAY_RESERVE(wanted->pages, wanted->capacity, wanted->count + 1));
    wanted->pages[wanted->count++] = (wanted_page){location, destination};
    return FLASHSTORE_OK;
}

static int compare_locations(const void *a, const void *b)
{
    return page_location_compare(((const wanted_page *)a)->location,
                                 ((const wanted_page *)b)->location);
}

static bool is_in_order(const wanted_page *a, const wanted_page *b)
{
    return page_location_compare(a->location, b->location) <= 0;
}

static size_t end_of_run(const wanted_page *pages, size_t start, size_t count)
{
    while (++start < count && is_in_order(&pages[start - 1], &pages[start]))
        continue;
    return min_u64(start, count);
}

/* Merges each two sorted runs. Returns whether that has left only one. */
static bool merge_runs(const wanted_page *from, wanted_page *to, size_t count)
{
    size_t merged = 0;
    for (size_t left = 0; left < count; merged++) {
        const size_t middle = end_of_run(from, left, count), end = end_of_run(from, middle, count);
        for (size_t right = middle; left < middle || right < end;)
            *to++ = right == end || (left < middle && is_in_order(&from[left], &from[right]))
                        ? from[left++]
                        : from[right++];
        left = end;
    }
    return merged == 1;
}

/* Pages come in a few long runs, of which qsort() makes no use. */
flashstore_status wanted_pages_sort(wanted_pages *wanted)
{
    const size_t count = wanted->count;
    if (end_of_run(wanted->pages, 0, count) == count)
        return FLASHSTORE_OK;
    wanted_page *spare = malloc(count * sizeof *spare);
    if (!spare)
        return FAIL_NO_MEMORY();
    do
        merge_runs(wanted->pages, spare, count);
    while (!merge_runs(spare, wanted->pages, count));
    free(spare);
    return FLASHSTORE_OK;
}

flashstore_status wanted_pages_sort_unique(wanted_pages *wanted)
{
    TRY(wanted_pages_sort(wanted));
    wanted->count =
        array_drop_repeats(wanted->pages, wanted->count, sizeof *wanted->pages, compare_locations);
    return FLASHSTORE_OK;
}

const wanted_page *wanted_pages_find(const wanted_pages *wanted, page_location location)
{
    return bsearch(&(wanted_page){.location = location}, wanted->pages, wanted->count,
                   sizeof *wanted->pages, compare_locations);
}

/* Pages that are neighbours in their pack share a piece. */
static void add_page(fetch_plan *plan, pack_read *read, const pack_entry *entry)
{
    flashstore_piece *next = &plan->pieces[plan->piece_count];
    if (read->transfer.request.piece_count == 0 ||
        next[-1].offset + next[-1].size != entry->offset) {
        void *data = plan->windows ? NULL : (uint8_t *)plan->slot + plan->slot_bytes;
        *next++ = (flashstore_piece){entry->offset, data, 0};
        plan->piece_count++;
        read->transfer.request.piece_count++;
    }
    next[-1].size += padded_length(entry->length);
    plan->slot_bytes += padded_length(entry->length);
}

static bool is_long_read(const pack_table *table, const wanted_page *wanted, size_t count)
{
    const uint32_t first = wanted->location.entry;
    uint32_t bytes = 0;
    for (size_t i = 0;
         i < count && bytes < LONG_READ_BYTES &&
         page_location_compare(wanted[i].location,
                               (page_location){wanted->location.pack, first + (uint32_t)i}) == 0;
         i++)
        bytes += table->entries[first + i].length;
    return bytes >= LONG_READ_BYTES;
}

/* Adds a read of the leading wanted pages that are in one pack and fit. Returns how many keys they
 * may use, or 0 if no page fits. */
static uint32_t add_read(fetch_plan *plan, const pack_table *table, const fetch_limits *limits,
                         uint32_t key_room, const wanted_page *wanted, size_t count)
{
    if (limits->aligns_reads && is_long_read(table, wanted, count))
        plan->slot_bytes +=
            (table->entries[wanted->location.entry].offset - plan->slot_bytes) % READ_ALIGNMENT;
    pack_read *read = &plan->reads[plan->read_count];
    *read = (pack_read){
        .transfer = {.request = {.pieces = &plan->pieces[plan->piece_count], .owner = read},
                     .name = object_name_of(OBJECT_PACK, &table->summary.reference.id, 0)},
        .plan = plan,
        .offset = plan->slot_bytes,
        .table = table,
        .wanted = wanted};
    uint32_t start = plan->slot_bytes, pages = 0;
    uint32_t most_pages = table->summary.key_count > key_room ? key_room : UINT32_MAX;
    size_t taken = 0;
    for (; taken < count && wanted[taken].location.pack == wanted->location.pack; taken++) {
        const pack_entry *entry = &table->entries[wanted[taken].location.entry];
        if (repeats_page(wanted, taken))
            continue;
        if (plan->slot_bytes + entry->length > limits->slot_bytes || pages == most_pages ||
            plan->slot_bytes - start >= limits->read_bytes)
            break;
        add_page(plan, read, entry);
        pages++;
    }
    read->wanted_count = taken;
    if (plan->windows)
        read->transfer.range = (window_range){
            plan->slot, plan->windows, LANE_OPEN, start, plan->slot_bytes - start, NULL};
    plan->wanted_count += taken;
    plan->read_count += taken > 0;
    return (uint32_t)min_u64(table->summary.key_count, pages);
}

/* A whole pack is best read to the start of a slot: one request, aligned for direct I/O. */
static bool deserves_next_slot(const fetch_plan *plan, const pack_table *table,
                               const fetch_limits *limits, const wanted_page *wanted, size_t count)
{
    size_t last = table->summary.page_count - 1;
    return limits->keeps_packs_whole && plan->slot_bytes > limits->slot_bytes / 4 &&
           plan->slot_bytes + table->summary.reference.data_bytes > limits->slot_bytes &&
           last < count && wanted[last].location.pack == wanted->location.pack;
}

flashstore_status fetch_plan_create(pack_index *index, const fetch_limits *limits,
                                    const wanted_page *wanted, size_t count, void *slot,
                                    fetch_plan **created)
{
    count = min_u64(count, limits->pages);
    size_t most_reads = min_u64(count, limits->reads);
    fetch_plan *plan =
        malloc(sizeof *plan + most_reads * sizeof(pack_read) + count * sizeof(flashstore_piece));
    if (!plan)
        return FAIL_NO_MEMORY();
    *plan = (fetch_plan){.slot = slot,
                         .windows = limits->windows,
                         .pieces = (flashstore_piece *)&plan->reads[most_reads]};
    for (uint32_t key_room = limits->keys;
         plan->wanted_count < count && plan->read_count < most_reads;) {
        const wanted_page *next = &wanted[plan->wanted_count];
        size_t left = count - plan->wanted_count;
        const pack_table *table = pack_index_table(index, next->location.pack);
        uint32_t keys = (limits->stops_at_encoded_pages && table->forms) ||
                                deserves_next_slot(plan, table, limits, next, left)
                            ? 0
                            : add_read(plan, table, limits, key_room, next, left);
        if (keys == 0)
            break;
        key_room -= keys;
    }
    *created = plan;
    return FLASHSTORE_OK;
}

void fetch_start(fetch_plan *plan, transfer_queue *queue, size_t most_reads)
{
    while (plan->started_reads < plan->read_count && queue->uncollected < most_reads)
        transfer_start(queue, queue->storage->read, &plan->reads[plan->started_reads++].transfer);
}

flashstore_status fetch_take_read(transfer *ended, flashstore_status outcome,
                                  const damage_handler *handler, fetch_plan **plan)
{
    pack_read *read = ended->request.owner;
    (*plan = read->plan)->ended_reads++;
    read->failed = outcome != FLASHSTORE_OK;
    if (!read->failed || !handler)
        return outcome;
    kept_error cause = {0};
    error_keep(&cause, fail_on_object(outcome, &read->transfer.name));
    if (!is_loss(cause.status))
        return cause.status;
    for (size_t i = 0; i < read->wanted_count; i++)
        TRY(handler->report(handler->context, &read->wanted[i], error_raise(&cause), true));
    return FLASHSTORE_OK;
}

flashstore_status fetch_report_page(const pack_read *read, size_t i, const char *problem,
                                    bool is_lost, const damage_handler *handler)
{
    flashstore_fail(FLASHSTORE_DAMAGED, "%s is damaged: the page at byte %u %s",
                    read->transfer.name.text,
                    read->table->entries[read->wanted[i].location.entry].offset, problem);
    do
        TRY(handler->report(handler->context, &read->wanted[i], FLASHSTORE_DAMAGED, is_lost));
    while (++i < read->wanted_count && repeats_page(read->wanted, i));
    return FLASHSTORE_OK;
}
