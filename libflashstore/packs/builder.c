#include "libflashstore/packs/builder.h"

#include <stdlib.h>

#include "format/tail.h"
#include "libflashstore/pipeline/pool.h"
#include "libflashstore/pipeline/remover.h"
#include "support/array.h"

typedef struct pack_put {
    transfer put;
    pack_summary summary;
    uint32_t page_bytes;
    encoder tail;
    flashstore_piece pieces[2];
} pack_put;

static flashstore_status pack_list_add(pack_list *list, const pack_summary *pack)
{
    TRY(ARRAY_RESERVE(list->items, list->capacity, list->count + 1));
    list->items[list->count++] = *pack;
    return FLASHSTORE_OK;
}

void pack_list_abandon(pack_list *list, const flashstore_storage *storage)
{
    remover unwanted;
    remover_begin(&unwanted, storage);
    while (list->count > 0)
        remover_add(&unwanted, OBJECT_PACK, &list->items[--list->count].reference);
    remover_end_quietly(&unwanted);
}

uint32_t pack_draft_add_key(pack_draft *draft, const secret_key *key)
{
    draft->table->keys[draft->table->summary.key_count] = *key;
    return draft->table->summary.key_count++;
}

pack_entry *pack_draft_add_page(pack_draft *draft, const pack_entry *entry, uint32_t key_number)
{
    pack_entry *added = &draft->table->entries[draft->table->summary.page_count++];
    *added = *entry;
    added->offset = draft->data_bytes;
    added->key = pack_entry_at(0, 0, key_number).key;
    draft->data_bytes += padded_length(entry->length);
    draft->page_bytes += entry->length;
    return added;
}

flashstore_status pack_draft_set_next_form(pack_draft *draft, const page_form *form,
                                           uint32_t page_room)
{
    pack_table *table = draft->table;
    if (form->encoding == ENCODING_PLAIN)
        return FLASHSTORE_OK;
    if (!table->forms && !(table->forms = calloc(page_room, sizeof *table->forms)))
        return FAIL_NO_MEMORY();
    table->forms[table->summary.page_count] = *form;
    return FLASHSTORE_OK;
}

void pack_builder_init(pack_builder *builder, const flashstore_storage *storage,
                       const keyring *keys)
{
    *builder = (pack_builder){.keys = keys};
    transfer_queue_init(&builder->puts, storage);
}

static flashstore_status seal_table(const pack_builder *builder, const pack_draft *draft,
                                    const pack_data *data, encoder *tail)
{
    checksum *own_sums = NULL;
    if (!data->sums) {
        own_sums = calloc(divide_up(draft->data_bytes, CHECKSUM_BLOCK_BYTES), sizeof *own_sums);
        if (!own_sums)
            return FAIL_NO_MEMORY();
        checksum_blocks(data->bytes, draft->data_bytes, own_sums);
    }
    pack_table_encode(tail, draft->table);
    object_draft object = {OBJECT_PACK, builder->sequence, draft->data_bytes,
                           own_sums ? own_sums : data->sums};
    flashstore_status status =
        tail_seal(builder->keys, &object, tail, &draft->table->summary.reference);
    free(own_sums);
    return status;
}

static void pack_put_free(pack_put *pack)
{
    if (pack)
        free(pack->tail.bytes);
    free(pack);
}

flashstore_status pack_builder_put(pack_builder *builder, const pack_draft *draft,
                                   const pack_data *data)
{
    pack_put *pack = calloc(1, sizeof *pack);
    flashstore_status status =
        pack ? seal_table(builder, draft, data, &pack->tail) : FAIL_NO_MEMORY();
    if (status != FLASHSTORE_OK) {
        pack_put_free(pack);
        pool_give(data->slot_home, data->slot);
        return status;
    }
    pack->summary = draft->table->summary;
    pack->page_bytes = draft->page_bytes;
    pack->pieces[0] = (flashstore_piece){0, (void *)data->bytes, draft->data_bytes};
    pack->pieces[1] = (flashstore_piece){draft->data_bytes, pack->tail.bytes, pack->tail.size};
    pack->put = (transfer){
        .request = {.pieces = pack->pieces, .piece_count = COUNT_OF(pack->pieces), .owner = pack},
        .name = object_name_of(OBJECT_PACK, &pack->summary.reference.id, 0),
        .slot_home = data->slot_home,
        .slot = data->slot,
        .range = data->range};
    transfer_start(&builder->puts, builder->puts.storage->put, &pack->put);
    return FLASHSTORE_OK;
}

flashstore_status pack_builder_collect(pack_builder *builder, bool wait, bool *collected)
{
    flashstore_status outcome;
    transfer *put = transfer_collect(&builder->puts, wait, &outcome);
    *collected = put;
    if (!put)
        return FLASHSTORE_OK;
    pack_put *pack = put->request.owner;
    builder->durable_bytes += pack->page_bytes;
    builder->written_bytes += reference_object_bytes(&pack->summary.reference);
    if (outcome == FLASHSTORE_OK && builder->durable)
        outcome = pack_list_add(builder->durable, &pack->summary);
    pack_put_free(pack);
    return outcome;
}

flashstore_status pack_builder_end(pack_builder *builder)
{
    kept_error failure = {0};
    for (bool collected = true; collected;)
        error_keep(&failure, pack_builder_collect(builder, true, &collected));
    transfer_queue_free(&builder->puts);
    return error_raise(&failure);
}
