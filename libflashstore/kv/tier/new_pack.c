#include "libflashstore/kv/tier/new_pack.h"

#include <stdlib.h>

#include "libflashstore/kv/tier/removed.h"
#include "libflashstore/kv/tier/rounds.h"
#include "libflashstore/kv/tier/secret.h"
#include "libflashstore/kv/tier/space.h"
#include "support/array.h"
#include "support/secret.h"

bool new_pack_has_room(const kv_tier *tier, const new_pack *self, uint64_t data_bytes,
                       uint64_t record_bytes)
{
    uint64_t tail_bytes = KV_EMPTY_TAIL_BYTES + self->record_bytes + record_bytes;
    return tail_bytes <= MAX_TABLE_BYTES &&
           self->data_bytes + data_bytes + tail_bytes <= tier->settings.pack_bytes;
}

flashstore_status new_pack_add(const kv_tier *tier, new_pack *self, uint32_t entry,
                               const kv_record *record, void *data)
{
    TRY(ARRAY_RESERVE(self->records, self->record_capacity, self->count + 1));
    TRY(ARRAY_RESERVE(self->references, self->reference_capacity, self->count + 1));
    TRY(ARRAY_RESERVE(self->pieces, self->piece_capacity, self->count + 2));
    self->records[self->count] = *record;
    self->references[self->count] =
        (entry_reference){entry, tier->inventory.index.entries[entry].version};
    self->pieces[self->count++] = (flashstore_piece){self->data_bytes, data, record->length};
    self->data_bytes += record->length;
    self->record_bytes += kv_record_bytes(record->piece_count);
    return FLASHSTORE_OK;
}

static flashstore_status make_table(kv_tier *tier, const new_pack *self, uint32_t use_limit,
                                    kv_table *table)
{
    kv_name *used = malloc(((size_t)use_limit + 1) * sizeof *used);
    if (!used)
        return FAIL_NO_MEMORY();
    uint32_t used_count = inventory_take_used(&tier->inventory, used, use_limit);
    flashstore_status status = kv_table_create(table, self->records, self->count, used, used_count);
    free(used);
    return status;
}

/* The pack gets a later time than every known pack, whatever other hosts' clocks say, so that its
 * copies become the live ones. */
static flashstore_status seal_table(kv_tier *tier, new_pack *self, kv_table *table)
{
    kv_pack_id id = {.owner = tier->settings.owner,
                     .epoch = tier_epoch(tier),
                     .time_ns = max_u64(clock_wall_ns(), tier->inventory.latest_ns + 1),
                     .tail_bytes = table->tail_bytes};
    TRY(random_fill(&id.random, sizeof id.random));
    self->put.name = kv_pack_name(&id);
    if (!(self->sealed_tail = malloc(table->tail_bytes)))
        return FAIL_NO_MEMORY();
    TRY(kv_table_seal(table, tier_secret_key(tier), &self->put.name, self->sealed_tail));
    self->pieces[self->count] =
        (flashstore_piece){self->data_bytes, self->sealed_tail, id.tail_bytes};
    self->put.request =
        (flashstore_request){.pieces = self->pieces, .piece_count = self->count + 1};
    tier->inventory.latest_ns = id.time_ns;
    TRY(inventory_add_pack(&tier->inventory, &id, self->data_bytes + id.tail_bytes, PACK_WRITING,
                           &self->pack));
    return pack_set_table(self->pack, table);
}

flashstore_status new_pack_seal(kv_tier *tier, new_pack *self, uint32_t use_limit)
{
    kv_table table = {0};
    flashstore_status status = make_table(tier, self, use_limit, &table);
    if (status == FLASHSTORE_OK)
        status = seal_table(tier, self, &table);
    kv_table_free(&table);
    return status;
}

/* If the pack reached the storage despite the failure, a refresh finds it. That must not bring back
 * the pages that were removed during the put. */
static void forget_failed(kv_tier *tier, const new_pack *self)
{
    kept_error cause;
    error_message_save(&cause);
    const kv_table *table = &self->pack->table;
    for (uint32_t i = 0; i < table->record_count; i++)
        if (!inventory_still_has(&tier->inventory, self->references[i]))
            error_keep(&tier->flush_error, tier_note_removed(tier, &table->records[i].label->name));
    error_message_restore(&cause);
    inventory_forget_pack(&tier->inventory, self->pack);
}

void new_pack_finish(kv_tier *tier, new_pack *self, flashstore_status status)
{
    if (status == FLASHSTORE_OK && self->pack) {
        inventory_add_written_pages(&tier->inventory, self->pack, self->references);
        tier_note_written(tier, self->pack->bytes);
    } else if (self->pack) {
        forget_failed(tier, self);
    }
    if (status == FLASHSTORE_NO_SPACE)
        tier_note_storage_full(tier);
    free(self->records);
    free(self->references);
    free(self->pieces);
    free(self->sealed_tail);
}
