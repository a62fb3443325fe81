#include "libflashstore/kv/tier/inventory.h"

#include <stdlib.h>

#include "support/array.h"
#include "support/clock.h"

enum {
    WAS_USED = 1, /* in an entry's `flags` */
    MAX_SEARCHED_USES = 1 << 16
};

flashstore_status inventory_init(pack_inventory *self, kv_events *events)
{
    *self = (pack_inventory){.events = events};
    TRY(kv_index_init(&self->evicted, NO_ENTRY));
    return kv_index_init(&self->index, NO_ENTRY);
}

static void pack_free(tier_pack *pack)
{
    kv_table_free(&pack->table);
    free(pack->pages);
    free(pack);
}

void inventory_free(pack_inventory *self)
{
    for (size_t i = 0; i < self->pack_count; i++)
        pack_free(self->packs[i]);
    free(self->packs);
    kv_index_free(&self->index);
    kv_index_free(&self->evicted);
}

int pack_id_compare(const kv_pack_id *a, const kv_pack_id *b)
{
    /* Packs of the same time are in the order of their names. */
    const uint64_t first[] = {a->time_ns, a->owner, a->epoch, a->tail_bytes, a->random};
    const uint64_t second[] = {b->time_ns, b->owner, b->epoch, b->tail_bytes, b->random};
    for (size_t i = 0; i < COUNT_OF(first); i++)
        if (first[i] != second[i])
            return first[i] < second[i] ? -1 : 1;
    return 0;
}

flashstore_status inventory_add_pack(pack_inventory *self, const kv_pack_id *id, uint64_t bytes,
                                     pack_state state, tier_pack **pack)
{
    TRY(ARRAY_RESERVE(self->packs, self->pack_capacity, self->pack_count + 1));
    if (!(*pack = malloc(sizeof **pack)))
        return FAIL_NO_MEMORY();
    **pack = (tier_pack){.id = *id,
                         .bytes = bytes,
                         .created_ns = min_u64(id->time_ns, clock_wall_ns()),
                         .state = state};
    self->packs[self->pack_count++] = *pack;
    self->bytes += bytes;
    return FLASHSTORE_OK;
}

flashstore_status pack_set_table(tier_pack *pack, kv_table *table)
{
    if (!(pack->pages = calloc((size_t)table->record_count + 1, sizeof *pack->pages))) {
        kv_table_free(table);
        return FAIL_NO_MEMORY();
    }
    uint64_t offset = 0;
    for (uint32_t i = 0; i < table->record_count; i++) {
        pack->pages[i] = (tier_page){pack, &table->records[i], offset, .entry = NO_ENTRY};
        offset += table->records[i].length;
    }
    pack->table = *table;
    *table = (kv_table){0};
    return FLASHSTORE_OK;
}

static void set_stored(pack_inventory *self, tier_pack *pack)
{
    pack->state = PACK_STORED;
    self->may_have_dead = true;
}

void inventory_discard_pack(pack_inventory *self, tier_pack *pack)
{
    set_stored(self, pack);
}

static void make_dead(pack_inventory *self, tier_page *page)
{
    self->index.entries[page->entry].record = NULL;
    page->entry = NO_ENTRY;
    page->pack->live_bytes -= stored_bytes_of(page->record->length, page->record->piece_count);
    self->may_have_dead |= page->pack->live_bytes == 0;
}

static void report(pack_inventory *self, flashstore_kv_event_kind kind, const tier_page *page)
{
    kv_events_add(self->events, kind, FLASHSTORE_KV_IN_TIER, page->record->label,
                  page->record->group);
}

/* Makes `page` the entry's live copy, unless the entry has one in a later pack. */
static void choose_copy(pack_inventory *self, uint32_t entry, tier_page *page)
{
    tier_page *current = inventory_page(self, entry);
    if (current && pack_id_compare(&current->pack->id, &page->pack->id) >= 0)
        return;
    if (current) {
        make_dead(self, current);
    } else {
        self->ready_pages++;
        report(self, FLASHSTORE_KV_STORED, page);
    }
    self->index.entries[entry].state = ENTRY_READY;
    self->index.entries[entry].record = page;
    page->entry = entry;
    page->pack->live_bytes += stored_bytes_of(page->record->length, page->record->piece_count);
}

/* Returns the entry with that name, or else a new one without a pin. Returns NO_ENTRY if memory
 * runs out. */
static uint32_t find_or_add(kv_index *index, const kv_label *label)
{
    uint32_t entry = kv_index_find(index, &label->name);
    if (entry == NO_ENTRY && kv_index_add(index, label, &entry) == FLASHSTORE_OK)
        kv_index_unpin(index, entry);
    return entry;
}

static void accept_pack(pack_inventory *self, tier_pack *pack)
{
    set_stored(self, pack);
    self->latest_ns = max_u64(self->latest_ns, pack->id.time_ns);
}

void inventory_add_found_pages(pack_inventory *self, tier_pack *pack, const kv_index *removed)
{
    accept_pack(self, pack);
    for (uint32_t i = 0; i < pack->table.record_count; i++) {
        const kv_label *label = pack->table.records[i].label;
        if (kv_index_find(removed, &label->name) != NO_ENTRY)
            continue;
        uint32_t entry = find_or_add(&self->index, label);
        if (entry != NO_ENTRY)
            choose_copy(self, entry, &pack->pages[i]);
    }
}

void inventory_add_written_pages(pack_inventory *self, tier_pack *pack,
                                 const entry_reference *references)
{
    accept_pack(self, pack);
    for (uint32_t i = 0; i < pack->table.record_count; i++) {
        if (inventory_still_has(self, references[i]))
            choose_copy(self, references[i].entry, &pack->pages[i]);
        else
            pack->needs_purge = true;
    }
}

void inventory_touch_pack(pack_inventory *self, const tier_pack *pack)
{
    for (uint32_t i = pack->table.record_count; i-- > 0;)
        if (pack->pages[i].entry != NO_ENTRY)
            kv_index_touch(&self->index, pack->pages[i].entry);
    for (uint32_t i = 0; i < pack->table.used_count; i++) {
        uint32_t entry = kv_index_find(&self->index, &pack->table.used[i]);
        if (entry != NO_ENTRY)
            kv_index_touch(&self->index, entry);
    }
}

void inventory_drop(pack_inventory *self, uint32_t entry)
{
    tier_page *page = inventory_page(self, entry);
    if (page) {
        self->ready_pages--;
        report(self, FLASHSTORE_KV_EVICTED, page);
        make_dead(self, page);
    }
    kv_index_drop(&self->index, entry);
}

bool inventory_drop_pages_of(pack_inventory *self, const tier_pack *pack, bool pinned_too)
{
    uint64_t before = self->evictions;
    for (uint32_t i = pack->table.record_count; i-- > 0;) {
        uint32_t entry = pack->pages[i].entry;
        if (entry != NO_ENTRY && (pinned_too || self->index.entries[entry].pins == 0)) {
            inventory_drop(self, entry);
            self->evictions++;
        }
    }
    return self->evictions > before;
}

void inventory_evict(pack_inventory *self, uint32_t entry)
{
    tier_page *page = inventory_page(self, entry);
    inventory_drop(self, entry);
    self->evictions++;
    uint32_t number = find_or_add(&self->evicted, page->record->label);
    if (number != NO_ENTRY)
        self->evicted.entries[number].record = page;
}

/* Forgets and returns the evicted copy of a page. Returns NULL if there is none, or if `only` is
 * given and is another copy. */
static tier_page *take_evicted(pack_inventory *self, const kv_name *name, const tier_page *only)
{
    uint32_t number = kv_index_find(&self->evicted, name);
    tier_page *page = number == NO_ENTRY ? NULL : self->evicted.entries[number].record;
    if (!page || (only && page != only))
        return NULL;
    kv_index_drop(&self->evicted, number);
    return page;
}

void inventory_undo_eviction(pack_inventory *self, const kv_name *name)
{
    tier_page *page = take_evicted(self, name, NULL);
    if (!page || page->pack->state != PACK_STORED || page->pack->needs_purge)
        return;
    uint32_t entry = find_or_add(&self->index, page->record->label);
    if (entry == NO_ENTRY)
        return;
    choose_copy(self, entry, page);
    kv_index_link(&self->index, entry);
}

void inventory_remove(pack_inventory *self, const kv_name *name)
{
    uint32_t entry = kv_index_find(&self->index, name);
    if (entry != NO_ENTRY)
        inventory_drop(self, entry);
    take_evicted(self, name, NULL);
}

void inventory_forget_pack(pack_inventory *self, tier_pack *pack)
{
    for (uint32_t i = pack->table.record_count; i-- > 0;) {
        if (pack->pages[i].entry != NO_ENTRY)
            inventory_drop(self, pack->pages[i].entry);
        else
            take_evicted(self, &pack->table.records[i].label->name, &pack->pages[i]);
    }
    size_t place = self->pack_count - 1;
    while (self->packs[place] != pack)
        place--;
    self->packs[place] = self->packs[--self->pack_count];
    self->bytes -= pack->bytes;
    pack_free(pack);
}

void inventory_clear(pack_inventory *self)
{
    for (uint32_t entry = self->index.count; entry-- > 0;) {
        if (inventory_page(self, entry))
            make_dead(self, inventory_page(self, entry));
        kv_index_drop(&self->index, entry);
    }
    for (uint32_t number = self->evicted.count; number-- > 0;)
        kv_index_drop(&self->evicted, number);
    self->ready_pages = 0;
    kv_events_add(self->events, FLASHSTORE_KV_CLEARED, FLASHSTORE_KV_IN_TIER, NULL, 0);
}

uint32_t inventory_find_ready(const pack_inventory *self, const kv_name *name)
{
    uint32_t entry = kv_index_find(&self->index, name);
    return entry != NO_ENTRY && inventory_page(self, entry) ? entry : NO_ENTRY;
}

void inventory_use(pack_inventory *self, uint32_t entry)
{
    kv_index_touch(&self->index, entry);
    self->index.entries[entry].flags = WAS_USED;
}

uint32_t inventory_take_used(pack_inventory *self, kv_name *names, uint32_t room)
{
    uint32_t first = room, number = self->index.newest;
    for (int searched = 0; first > 0 && number != NO_ENTRY && searched < MAX_SEARCHED_USES;
         searched++) {
        kv_entry *entry = &self->index.entries[number];
        if (entry->flags == WAS_USED)
            names[--first] = entry->label.name;
        entry->flags = 0;
        number = entry->older;
    }
    memmove(names, names + first, (room - first) * sizeof *names);
    return room - first;
}
