#include "libflashstore/checkpoint/base_tables.h"

#include "libflashstore/pipeline/transfer.h"
#include "libflashstore/store/damage.h"

/* Enough for the longest chains of a state of 16 MiB, in pages of the default size. */
enum {
    MOST_BASES = 1024,
    MOST_TABLE_BYTES = 2 << 20
};

typedef struct table_check {
    const sealed_storage *objects;
    const object_reference *packs;
    bool is_damaged[MOST_BASE_TABLES];
} table_check;

static void add_table(base_tables *self, const object_reference *pack)
{
    if (self->count == MOST_BASE_TABLES || self->bytes + pack->tail_bytes > MOST_TABLE_BYTES)
        return;
    for (uint32_t i = 0; i < self->count; i++)
        if (reference_equal(&self->packs[i], pack))
            return;
    self->packs[self->count++] = *pack;
    self->bytes += pack->tail_bytes;
}

void base_tables_add(base_tables *self, chain_finder *finder, const page_id *base)
{
    page_chain chain;
    if (self->base_count == MOST_BASES || !chain_find(finder, base, MAX_DELTA_DEPTH, NULL, &chain))
        return;
    self->base_count++;
    for (uint32_t i = 0; i < chain.length; i++)
        add_table(self, &chain.links[i].table->summary.reference);
}

/* An I/O error does not count as damage. */
static flashstore_status check_table(void *context, size_t step, uint32_t worker)
{
    (void)worker;
    table_check *check = context;
    loaded_object loaded;
    flashstore_status status =
        object_load(check->objects, OBJECT_PACK, &check->packs[step], &loaded);
    if (status == FLASHSTORE_OK)
        loaded_object_free(&loaded);
    check->is_damaged[step] = status == FLASHSTORE_DAMAGED;
    return is_loss(status) ? FLASHSTORE_OK : status;
}

flashstore_status base_tables_check(base_tables *self, flashstore *store)
{
    table_check check = {.objects = &store->objects, .packs = self->packs};
    TRY(workers_run(store->objects.readers, self->count, check_table, &check));
    for (uint32_t i = 0; i < self->count; i++)
        if (check.is_damaged[i])
            store_record_damage_unless_dropped(store, OBJECT_PACK, &self->packs[i].id);
    *self = (base_tables){0};
    return FLASHSTORE_OK;
}
