#include "libflashstore/packs/page_writer.h"

#include <stdlib.h>

#include "libflashstore/pipeline/remover.h"
#include "support/array.h"
#include "support/secret.h"
#include "support/thread.h"

enum {
    MIN_BACKGROUND_PUTS = 3,
    BACKGROUND_EIGHTHS = 5 /* of the cores */
};

typedef struct new_pack {
    uint32_t number; /* among the writer's tables */
    pack_draft draft;
} new_pack;

/* A batch is filled here, and sealed by one lane. Through the ring it is one pack, which is put
 * from a slot. Through windows it is several, which are put from the lane, since writes to one file
 * take turns. */
typedef struct new_batch {
    struct new_batch *next;
    workspace *space;
    route way;
    new_pack packs[MAX_BATCH_PARTS];
    uint32_t pack_count;
    uint32_t page_count;
    fragment *sources;
    void *slot;
    lane *lane;
} new_batch;

static void new_batch_free(new_batch *batch)
{
    if (batch->slot)
        pool_give(&batch->space->ring->slots, batch->slot);
    free(batch->sources);
    free(batch);
}

static route route_of(const page_writer *writer, const workspace *space)
{
    return writer->may_use_windows ? workspace_best_route(space) : THROUGH_RING;
}

static uint32_t most_packs(const new_batch *batch)
{
    return batch->way == THROUGH_WINDOWS ? MAX_BATCH_PARTS : 1;
}

/* A put to tmpfs keeps a core busy, so background work leaves some cores to the application. */
static uint32_t most_puts(const page_writer *writer, const workspace *space)
{
    if (writer->background_multiprocessors == 0 || !space->is_on_tmpfs)
        return UINT32_MAX;
    return (uint32_t)max_u64(MIN_BACKGROUND_PUTS, usable_cores() * BACKGROUND_EIGHTHS / 8);
}

void page_writer_expect(const page_writer *writer, workspace *space, uint64_t bytes)
{
    workspace_expect(space,
                     min_u64(bytes, (uint64_t)most_puts(writer, space) * space->shape.slot_bytes),
                     route_of(writer, space));
}

flashstore_status page_writer_begin_draft(page_writer *writer, uint32_t key_room,
                                          uint32_t page_room, pack_draft *draft, uint32_t *number)
{
    *draft = (pack_draft){0};
    *number = (uint32_t)writer->packs.pack_count;
    pack_summary room = {.key_count = key_room, .page_count = page_room};
    TRY(table_set_new_table(&writer->packs, &room, &draft->table));
    draft->table->summary = (pack_summary){.key_count = 0};
    flashstore_status status = table_set_reserve(&writer->packs, (size_t)*number + 1, 0);
    if (status == FLASHSTORE_OK)
        table_set_put(&writer->packs, *number, draft->table);
    else
        pack_table_discard(draft->table);
    return status;
}

flashstore_status page_writer_add_entry(page_writer *writer, pack_draft *draft, uint32_t number,
                                        const pack_entry *entry, uint32_t key_number)
{
    TRY(table_set_reserve(&writer->packs, 0, 1));
    pack_draft_add_page(draft, entry, key_number);
    table_set_insert(&writer->packs, (page_location){number, draft->table->summary.page_count - 1});
    writer->added_bytes += entry->length;
    return FLASHSTORE_OK;
}

/* Each pack has a key of its own, so no key comes near the limit of what it may seal. */
static flashstore_status add_pack(page_writer *writer, new_batch *batch)
{
    new_pack *pack = &batch->packs[batch->pack_count];
    TRY(page_writer_begin_draft(writer, 1, batch->space->shape.pages / most_packs(batch),
                                &pack->draft, &pack->number));
    batch->pack_count++;
    pack_draft_add_key(&pack->draft, &(secret_key){{0}});
    return random_fill(pack->draft.table->keys, sizeof(secret_key));
}

/* A copy, not realloc(): the large block is then reused whole, and the heap stays compact. */
flashstore_status page_writer_shrink_draft(pack_draft *draft)
{
    pack_table *table = draft->table;
    size_t entry_bytes = table->summary.page_count * sizeof *table->entries;
    pack_entry *entries = malloc(entry_bytes);
    if (!entries)
        return FAIL_NO_MEMORY();
    memcpy(entries, table->entries, entry_bytes);
    free(table->entries);
    table->entries = entries;
    page_form *forms =
        table->forms ? realloc(table->forms, table->summary.page_count * sizeof *forms) : NULL;
    table->forms = forms ? forms : table->forms;
    return FLASHSTORE_OK;
}

static flashstore_status open_batch(page_writer *writer, workspace *space)
{
    new_batch *batch = calloc(1, sizeof *batch);
    if (!batch)
        return FAIL_NO_MEMORY();
    *batch = (new_batch){.next = writer->filling,
                         .space = space,
                         .way = route_of(writer, space),
                         .sources = malloc(space->shape.pages * sizeof *batch->sources)};
    writer->filling = batch;
    /* A save that has come this far is likely to go as far again. */
    page_writer_expect(writer, space, 2 * writer->added_bytes);
    return batch->sources ? add_pack(writer, batch) : FAIL_NO_MEMORY();
}

static flashstore_status take_results(page_writer *writer, const new_pack *pack,
                                      const batch_page *sealed)
{
    for (uint32_t i = 0; i < pack->draft.table->summary.page_count; i++) {
        pack_entry *entry = &pack->draft.table->entries[i];
        memcpy(entry->tag, sealed[i].tag, sizeof entry->tag);
        if (sealed[i].encoding == ENCODING_PLAIN && !page_id_equal(&entry->id, &sealed[i].id)) {
            writer->torn_pages++;
            TRY(table_set_reserve(&writer->packs, 0, 1));
            entry->id = sealed[i].id;
            table_set_insert(&writer->packs, (page_location){pack->number, i});
        }
    }
    return FLASHSTORE_OK;
}

static flashstore_status put_packs(page_writer *writer, const new_batch *batch,
                                   const lane_batch *results)
{
    workspace *space = batch->space;
    pack_data data = {&space->ring->slots, batch->slot, batch->slot, results->checksums, {0}};
    if (batch->way == THROUGH_WINDOWS)
        data = (pack_data){&space->cipher_lanes,
                           batch->lane,
                           NULL,
                           results->checksums,
                           {.lane = batch->lane, .windows = &space->windows, .task = LANE_SEAL}};
    const batch_page *sealed = results->pages;
    for (const new_pack *pack = batch->packs; pack < batch->packs + batch->pack_count; pack++) {
        TRY(take_results(writer, pack, sealed));
        data.range.offset = sealed->offset;
        data.range.size = pack->draft.data_bytes;
        pool_share(data.slot_home, data.slot);
        TRY(pack_builder_put(&writer->builder, &pack->draft, &data));
        sealed += pack->draft.table->summary.page_count;
        data.sums += divide_up(pack->draft.data_bytes, CHECKSUM_BLOCK_BYTES);
    }
    return FLASHSTORE_OK;
}

static flashstore_status put_sealed(void *context, lane_batch *results, void *work,
                                    flashstore_status outcome)
{
    if (outcome == FLASHSTORE_OK)
        outcome = put_packs(context, work, results);
    new_batch_free(work);
    return outcome;
}

static flashstore_status assign_nonces(pack_table *table)
{
    uint8_t nonce[NONCE_BYTES];
    TRY(random_fill(nonce, sizeof nonce));
    for (uint32_t i = 0; i < table->summary.page_count; i++) {
        memcpy(table->entries[i].nonce, nonce, sizeof nonce);
        nonce_advance(nonce, 1);
    }
    return FLASHSTORE_OK;
}

static void describe_pack(const pack_draft *draft, lane_batch *out)
{
    for (uint32_t i = 0; i < draft->table->summary.page_count; i++) {
        const pack_entry *entry = &draft->table->entries[i];
        batch_page *page = &out->pages[out->page_count++];
        *page = (batch_page){.offset = out->slot_bytes + entry->offset,
                             .length = entry->length,
                             .key = out->key_count,
                             .encoding = pack_table_form(draft->table, i)->encoding};
        memcpy(page->nonce, entry->nonce, sizeof entry->nonce);
    }
    out->keys[out->key_count++] = draft->table->keys[0];
    out->slot_bytes += draft->data_bytes;
    out->part_ends[out->part_count++] = out->slot_bytes;
}

static void describe_batch(const page_writer *writer, const new_batch *batch, lane_batch *out)
{
    out->page_count = out->key_count = out->part_count = out->slot_bytes = 0;
    for (uint32_t i = 0; i < batch->pack_count; i++)
        describe_pack(&batch->packs[i].draft, out);
    memcpy(out->fragments, batch->sources, batch->page_count * sizeof *out->fragments);
    out->fragment_count = batch->page_count;
    out->slot = batch->slot;
    out->uses_windows = batch->way == THROUGH_WINDOWS;
    out->streams = writer->streams;
    out->background_multiprocessors = writer->background_multiprocessors;
}

static flashstore_status borrow_buffers(page_writer *writer, new_batch *batch)
{
    workspace *space = batch->space;
    for (uint32_t i = 0; i < batch->pack_count; i++) {
        TRY(page_writer_shrink_draft(&batch->packs[i].draft));
        TRY(assign_nonces(batch->packs[i].draft.table));
    }
    TRY(page_writer_poll(writer));
    for (uint32_t most = most_puts(writer, space);
         writer->lanes.count + writer->builder.puts.uncollected >= most;)
        TRY(writer->lanes.count > 0 ? lane_queue_retire_oldest(&writer->lanes)
                                    : pack_builder_collect(&writer->builder, true, &(bool){false}));
    if (batch->way == THROUGH_RING)
        TRY(lane_queue_borrow(&writer->lanes, &space->ring->slots, &batch->slot));
    void *borrowed = NULL;
    TRY(lane_queue_borrow(&writer->lanes, &space->cipher_lanes, &borrowed));
    batch->lane = borrowed;
    return FLASHSTORE_OK;
}

/* Takes the batch at `link` out of the list of those that are filling. */
static flashstore_status start_sealing(page_writer *writer, new_batch **link)
{
    new_batch *batch = *link;
    TRY(borrow_buffers(writer, batch));
    *link = batch->next;
    describe_batch(writer, batch, &batch->lane->batch);
    free(batch->sources);
    batch->sources = NULL;
    return lane_queue_start(&writer->lanes, batch->lane, &batch->space->cipher_lanes, LANE_SEAL,
                            batch);
}

static bool last_pack_has_room(const new_batch *batch, uint32_t length)
{
    const pack_draft *draft = &batch->packs[batch->pack_count - 1].draft;
    const lane_shape *shape = &batch->space->shape;
    return draft->table->summary.page_count < shape->pages / most_packs(batch) &&
           draft->data_bytes + length <= shape->slot_bytes / most_packs(batch);
}

static flashstore_status find_room(page_writer *writer, workspace *space, uint32_t length,
                                   new_batch **batch)
{
    new_batch **link = &writer->filling;
    while (*link && (*link)->space != space)
        link = &(*link)->next;
    *batch = *link;
    if (*batch && last_pack_has_room(*batch, length))
        return FLASHSTORE_OK;
    if (*batch && (*batch)->pack_count < most_packs(*batch))
        return add_pack(writer, *batch);
    if (*batch)
        TRY(start_sealing(writer, link));
    TRY(open_batch(writer, space));
    *batch = writer->filling;
    return FLASHSTORE_OK;
}

flashstore_status page_writer_add(page_writer *writer, workspace *space, const fragment *source,
                                  const page_id *id)
{
    static const page_form plain = {.encoding = ENCODING_PLAIN};
    return page_writer_add_encoded(writer, space, source, id, &plain);
}

flashstore_status page_writer_add_encoded(page_writer *writer, workspace *space,
                                          const fragment *source, const page_id *id,
                                          const page_form *form)
{
    if (table_set_find(&writer->packs, id, NULL))
        return FLASHSTORE_OK;
    new_batch *batch;
    TRY(find_room(writer, space, source->length, &batch));
    batch->sources[batch->page_count] = *source;
    batch->sources[batch->page_count].page = batch->page_count;
    batch->page_count++;
    new_pack *pack = &batch->packs[batch->pack_count - 1];
    pack_entry entry = pack_entry_at(0, source->length, 0);
    entry.id = *id;
    TRY(pack_draft_set_next_form(&pack->draft, form, space->shape.pages / most_packs(batch)));
    return page_writer_add_entry(writer, &pack->draft, pack->number, &entry, 0);
}

flashstore_status page_writer_poll(page_writer *writer)
{
    TRY(lane_queue_retire_finished(&writer->lanes));
    for (bool collected = true; collected;)
        TRY(pack_builder_collect(&writer->builder, false, &collected));
    return FLASHSTORE_OK;
}

flashstore_status page_writer_flush(page_writer *writer)
{
    while (writer->filling)
        TRY(start_sealing(writer, &writer->filling));
    return lane_queue_drain(&writer->lanes, FLASHSTORE_OK);
}

flashstore_status page_writer_wait(page_writer *writer, bool *all_durable)
{
    bool collected;
    TRY(pack_builder_collect(&writer->builder, true, &collected));
    *all_durable = pack_builder_is_idle(&writer->builder);
    return FLASHSTORE_OK;
}

void page_writer_init(page_writer *writer, const flashstore_storage *storage, const keyring *keys,
                      stream_access streams)
{
    *writer = (page_writer){.streams = streams, .lanes = {.retire = put_sealed, .context = writer}};
    pack_builder_init(&writer->builder, storage, keys);
}

void page_writer_free(page_writer *writer, bool remove_packs)
{
    kept_error before;
    error_message_save(&before);
    IGNORE(lane_queue_drain(&writer->lanes, FLASHSTORE_CANCELLED));
    const flashstore_storage *storage = writer->builder.puts.storage;
    IGNORE(pack_builder_end(&writer->builder));
    while (writer->filling) {
        new_batch *batch = writer->filling;
        writer->filling = batch->next;
        new_batch_free(batch);
    }
    remover unwanted;
    remover_begin(&unwanted, storage);
    for (size_t i = 0; remove_packs && i < writer->packs.pack_count; i++)
        remover_add(&unwanted, OBJECT_PACK, &writer->packs.packs[i]->summary.reference);
    remover_end_quietly(&unwanted);
    table_set_clear(&writer->packs);
    error_message_restore(&before);
}
