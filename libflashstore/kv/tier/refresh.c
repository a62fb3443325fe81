#include "libflashstore/kv/tier/refresh.h"

#include <stdlib.h>

#include "libflashstore/kv/tier/removed.h"
#include "libflashstore/kv/tier/secret.h"
#include "support/array.h"
#include "support/secret.h"

enum {
    TABLES_IN_FLIGHT = 32
};

typedef struct listed_pack {
    kv_pack_id id;
    uint64_t bytes;
} listed_pack;

typedef struct pack_listing {
    listed_pack *packs;
    size_t count;
    size_t capacity;
    bool out_of_memory;
} pack_listing;

typedef struct table_read {
    transfer transfer;
    flashstore_piece piece;
    tier_pack *pack;
    kv_table table;
    flashstore_status status;
} table_read;

static void on_found(flashstore_request *request, const char *name, uint64_t size)
{
    pack_listing *listing = request->owner;
    listed_pack found = {.bytes = min_u64(size, MAX_SECTION_BYTES)};
    if (!kv_pack_id_parse(name, &found.id))
        return;
    if (ARRAY_RESERVE(listing->packs, listing->capacity, listing->count + 1) == FLASHSTORE_OK)
        listing->packs[listing->count++] = found;
    else
        listing->out_of_memory = true;
}

static int compare_listed(const void *a, const void *b)
{
    return pack_id_compare(&((const listed_pack *)a)->id, &((const listed_pack *)b)->id);
}

static int compare_packs(const void *a, const void *b)
{
    return pack_id_compare(&(*(tier_pack *const *)a)->id, &(*(tier_pack *const *)b)->id);
}

static void sort_packs(pack_inventory *inventory)
{
    if (inventory->pack_count > 1)
        qsort(inventory->packs, inventory->pack_count, sizeof(tier_pack *), compare_packs);
}

/* The secret is loaded after the listing, so no listed pack can be sealed under a newer secret. A
 * listed pack of this owner with another epoch is therefore stale. */
static flashstore_status list_packs(kv_tier *tier, pack_listing *listing)
{
    transfer request = {.request = {.found = on_found, .owner = listing}, .name = {KV_FOLDER}};
    TRY(storage_run(&tier->storage, tier->storage.list, &request));
    if (listing->out_of_memory)
        return FAIL_NO_MEMORY();
    if (listing->count > 1)
        qsort(listing->packs, listing->count, sizeof *listing->packs, compare_listed);
    return tier->store ? tier_load_secret(tier) : FLASHSTORE_OK;
}

/* Adds the listed packs that the inventory lacks, and sorts the inventory's packs by time. */
static flashstore_status merge_listing(kv_tier *tier, const pack_listing *listing)
{
    pack_inventory *inventory = &tier->inventory;
    sort_packs(inventory);
    size_t known = inventory->pack_count, next = 0;
    for (size_t i = 0; i < known; i++)
        inventory->packs[i]->is_listed = inventory->packs[i]->delete_failed = false;
    for (size_t i = 0; i < listing->count; i++) {
        const listed_pack *listed = &listing->packs[i];
        if (i > 0 && compare_listed(listed - 1, listed) == 0)
            continue;
        while (next < known && pack_id_compare(&inventory->packs[next]->id, &listed->id) < 0)
            next++;
        tier_pack *pack = next < known ? inventory->packs[next] : NULL;
        if (!pack || pack_id_compare(&pack->id, &listed->id) != 0)
            TRY(inventory_add_pack(
                inventory, &listed->id, listed->bytes,
                listed->id.owner == tier->settings.owner ? PACK_UNREAD : PACK_FOREIGN, &pack));
        pack->is_listed = true;
    }
    sort_packs(inventory);
    inventory->may_have_dead = true;
    return FLASHSTORE_OK;
}

static flashstore_status start_table_read(transfer_queue *queue, table_read *read)
{
    const tier_pack *pack = read->pack;
    if (pack->id.tail_bytes > pack->bytes)
        return FAIL(FLASHSTORE_DAMAGED, "it is cut short");
    TRY(kv_table_allocate(&read->table, pack->id.tail_bytes));
    read->piece = (flashstore_piece){pack->bytes - pack->id.tail_bytes, read->table.tail,
                                     pack->id.tail_bytes};
    read->transfer = (transfer){.name = kv_pack_name(&pack->id),
                                .request = {.pieces = &read->piece, .piece_count = 1}};
    transfer_start(queue, queue->storage->read, &read->transfer);
    return FLASHSTORE_OK;
}

/* `failure` gets the first failure that may concern more than one pack, such as a refusal by the
 * storage. */
static void read_tables(const kv_tier *tier, const secret_key *secret, table_read *reads,
                        size_t count, kept_error *failure)
{
    transfer_queue queue;
    transfer_queue_init(&queue, &tier->storage);
    for (size_t i = 0; i < count; i++)
        reads[i].status = start_table_read(&queue, &reads[i]);
    flashstore_status status;
    for (table_read *read; (read = (table_read *)transfer_collect(&queue, true, &status));) {
        if (status == FLASHSTORE_OK)
            status = kv_table_open(&read->table, secret, &read->transfer.name, read->piece.offset);
        else if (!is_loss(status) && status != FLASHSTORE_NOT_FOUND)
            error_keep(failure, status);
        read->status = status;
    }
    transfer_queue_free(&queue);
}

static void apply_table(kv_tier *tier, table_read *read)
{
    tier_pack *pack = read->pack;
    if (pack->id.epoch != tier_epoch(tier) || read->status == FLASHSTORE_DAMAGED) {
        inventory_discard_pack(&tier->inventory, pack);
    } else if (read->status == FLASHSTORE_UNSUPPORTED) {
        pack->state = PACK_FOREIGN;
    } else if (read->status == FLASHSTORE_OK &&
               pack_set_table(pack, &read->table) == FLASHSTORE_OK) {
        inventory_add_found_pages(&tier->inventory, pack, &tier->removed);
        inventory_touch_pack(&tier->inventory, pack);
    }
    /* A pack that has vanished since the listing is no error: another process rewrote or evicted
     * it. */
    tier->counts.tier_errors += read->status != FLASHSTORE_OK &&
                                read->status != FLASHSTORE_NOT_FOUND &&
                                read->status != FLASHSTORE_UNSUPPORTED;
    kv_table_free(&read->table);
}

/* Reads the tables of the next few unread packs, from `*next` on. Releases the lock. */
static void load_some_tables(kv_tier *tier, size_t *next, kept_error *failure)
{
    table_read reads[TABLES_IN_FLIGHT];
    size_t count = 0;
    for (; *next < tier->inventory.pack_count && count < TABLES_IN_FLIGHT; ++*next) {
        tier_pack *pack = tier->inventory.packs[*next];
        if (pack->state == PACK_UNREAD && pack->id.epoch != tier_epoch(tier))
            inventory_discard_pack(&tier->inventory, pack);
        else if (pack->state == PACK_UNREAD && pack->is_listed)
            reads[count++] = (table_read){.pack = pack};
    }
    secret_key secret = *tier_secret_key(tier);
    pthread_mutex_unlock(&tier->lock);
    read_tables(tier, &secret, reads, count, failure);
    secret_wipe(&secret, sizeof secret);
    pthread_mutex_lock(&tier->lock);
    for (size_t i = 0; i < count; i++)
        apply_table(tier, &reads[i]);
}

/* Links pages to their parents. This waits until all tables are read, since a prefix that was
 * rewritten lies in a later pack than the pages that follow it. */
static void link_new_pages(pack_inventory *inventory)
{
    for (size_t i = 0; i < inventory->pack_count; i++) {
        tier_pack *pack = inventory->packs[i];
        for (uint32_t j = 0; !pack->is_linked && j < pack->table.record_count; j++)
            if (pack->pages[j].entry != NO_ENTRY)
                kv_index_link(&inventory->index, pack->pages[j].entry);
        pack->is_linked = pack->state == PACK_STORED;
    }
}

static void forget_unlisted(pack_inventory *inventory)
{
    for (size_t i = inventory->pack_count; i-- > 0;) {
        tier_pack *pack = inventory->packs[i];
        if (!pack->is_listed && pack->state != PACK_WRITING && pack->state != PACK_DELETING)
            inventory_forget_pack(inventory, pack);
    }
}

flashstore_status tier_refresh(kv_tier *tier)
{
    pack_listing listing = {0};
    tier_note_listing_begun(tier);
    pthread_mutex_unlock(&tier->lock);
    flashstore_status status = list_packs(tier, &listing);
    pthread_mutex_lock(&tier->lock);
    if (status == FLASHSTORE_OK)
        status = merge_listing(tier, &listing);
    free(listing.packs);
    if (status != FLASHSTORE_OK) {
        tier_note_error(tier, status, false);
        return status;
    }

    kept_error failure = {0};
    for (size_t next = 0; next < tier->inventory.pack_count;)
        load_some_tables(tier, &next, &failure);
    link_new_pages(&tier->inventory);
    /* This comes last, so that a page that has only moved to another pack keeps its entry and its
     * pins. */
    forget_unlisted(&tier->inventory);
    return error_raise(&failure);
}
