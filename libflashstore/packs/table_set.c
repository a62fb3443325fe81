#include "libflashstore/packs/table_set.h"

#include <stdlib.h>

#include "support/array.h"
#include "support/secret.h"

/* An open-addressed table of 8 bytes a slot, because a general one would take more than the 150
 * bytes of host memory that a page may cost. A slot is 0, or holds some bits of an id, to spare
 * most comparisons, and a location. Ids are keyed hashes, so they need no further mixing. */
enum {
    ENTRY_BITS = 20,
    PACK_BITS = 28,
    LOCATION_BITS = ENTRY_BITS + PACK_BITS,
    CHUNK_KEYS = 4 * MAX_PACK_KEYS - 1
};

_Static_assert(MAX_PACK_PAGES <= 1 << ENTRY_BITS, "an entry's number must fit its bits");

typedef struct key_chunk {
    struct key_chunk *next;
    size_t used;
    secret_key keys[CHUNK_KEYS];
} key_chunk;

void pack_table_discard(pack_table *table)
{
    if (!table)
        return;
    secret_wipe(table->keys, table->summary.key_count * sizeof *table->keys);
    free(table->entries);
    free(table->forms);
    free(table);
}

void table_set_clear(table_set *set)
{
    for (size_t i = 0; i < set->pack_count; i++)
        pack_table_discard(set->packs[i]);
    while (set->keys) {
        key_chunk *chunk = set->keys;
        set->keys = chunk->next;
        secret_free(chunk, sizeof *chunk);
    }
    free(set->packs);
    free(set->slots);
    *set = (table_set){0};
}

static secret_key *allocate_keys(table_set *set, size_t count)
{
    if (!set->keys || set->keys->used + count > CHUNK_KEYS) {
        key_chunk *chunk = secret_allocate_keys(sizeof *chunk);
        if (!chunk)
            return NULL;
        chunk->next = set->keys;
        set->keys = chunk;
    }
    set->keys->used += count;
    return &set->keys->keys[set->keys->used - count];
}

flashstore_status table_set_new_table(table_set *set, const pack_summary *summary,
                                      pack_table **table)
{
    secret_key *keys = allocate_keys(set, summary->key_count);
    pack_entry *entries = malloc(summary->page_count * sizeof *entries);
    bool has_forms = pack_has_forms(summary);
    page_form *forms = has_forms ? malloc(summary->page_count * sizeof *forms) : NULL;
    *table = keys && entries && (forms || !has_forms) ? calloc(1, sizeof(indexed_table)) : NULL;
    if (!*table) {
        free(entries);
        free(forms);
        return FAIL_NO_MEMORY();
    }
    **table = (pack_table){*summary, keys, entries, forms};
    return FLASHSTORE_OK;
}

static size_t home_of(const table_set *set, const page_id *id)
{
    uint64_t word;
    memcpy(&word, id->bytes, sizeof word);
    return (size_t)(__extension__(unsigned __int128) word * set->slot_count >> 64);
}

static uint64_t fingerprint_of(const page_id *id)
{
    return (uint64_t)id->bytes[8] << 8 | id->bytes[9];
}

static inline page_location location_in(uint64_t slot)
{
    return (page_location){(uint32_t)(slot >> ENTRY_BITS & ((1 << PACK_BITS) - 1)) - 1,
                           (uint32_t)(slot & ((1 << ENTRY_BITS) - 1))};
}

/* Whether the full `slot` is that of a page whose id starts with so many bytes of this one. */
static inline bool slot_holds(const table_set *set, uint64_t slot, const page_id *id, size_t bytes,
                              page_location *location)
{
    if (slot >> LOCATION_BITS != fingerprint_of(id))
        return false;
    *location = location_in(slot);
    return memcmp(&table_set_entry(set, *location)->id, id, bytes) == 0;
}

static inline bool find(const table_set *set, const page_id *id, size_t bytes,
                        page_location *location)
{
    if (set->slot_count == 0)
        return false;
    page_location unwanted;
    location = location ? location : &unwanted;
    uint64_t latest_delta = 0;
    for (size_t at = home_of(set, id);; at = at + 1 == set->slot_count ? 0 : at + 1) {
        uint64_t slot = set->slots[at];
        if (slot == 0) {
            *location = location_in(latest_delta);
            return latest_delta != 0;
        }
        if (!slot_holds(set, slot, id, bytes, location) ||
            table_set_pack(set, location->pack)->is_retired)
            continue;
        if (!table_set_is_delta(set, *location))
            return true;
        latest_delta = max_u64(latest_delta, slot);
    }
}

bool table_set_next_copy(const table_set *set, const page_id *id, size_t *probes,
                         page_location *location)
{
    while (set->slot_count > 0) {
        size_t at = home_of(set, id) + (*probes)++;
        uint64_t slot = set->slots[at < set->slot_count ? at : at - set->slot_count];
        if (slot == 0)
            break;
        if (slot_holds(set, slot, id, sizeof *id, location) &&
            !table_set_pack(set, location->pack)->is_retired)
            return true;
    }
    return false;
}

bool table_set_find(const table_set *set, const page_id *id, page_location *location)
{
    return find(set, id, sizeof *id, location);
}

bool table_set_find_next(const table_set *set, const page_id *id, page_location *last)
{
    page_location at = {last->pack, last->entry + 1};
    const indexed_table *pack = at.pack < set->pack_count ? table_set_pack(set, at.pack) : NULL;
    bool is_next = pack && at.entry < pack->table.summary.page_count && pack->changes == 0 &&
                   !pack->is_retired && page_id_equal(&pack->table.entries[at.entry].id, id);
    if (!is_next && !find(set, id, sizeof *id, &at))
        return false;
    *last = at;
    return true;
}

bool table_set_find_start(const table_set *set, const page_id *id, size_t bytes,
                          page_location *location)
{
    return find(set, id, bytes, location);
}

void table_set_prefetch(const table_set *set, const page_id *id)
{
    if (set->slots)
        __builtin_prefetch(&set->slots[home_of(set, id)]);
}

/* Gives the slot of an id, which holds `found`, to the later of two packs with that page. Equal ids
 * have equal fingerprints, so that is the higher value. */
static void contest_slot(table_set *set, _Atomic uint64_t *slot, uint64_t found, uint64_t filled)
{
    indexed_table *own = table_set_pack(set, location_in(filled).pack);
    while (found != filled) {
        indexed_table *other = table_set_pack(set, location_in(found).pack);
        bool wins = other->is_retired || found < filled;
        if (!other->is_retired) {
            (wins ? own : other)->hides_pages = true;
            (wins ? other : own)->changes++;
        }
        if (!wins || atomic_compare_exchange_strong(slot, &found, filled))
            return;
    }
}

/* Either pack may be the one that lookups prefer, now or once a third is retired. */
static void note_shared_page(table_set *set, page_location own, page_location other)
{
    indexed_table *tables[] = {table_set_pack(set, own.pack), table_set_pack(set, other.pack)};
    for (size_t i = 0; i < 2 && !tables[1]->is_retired; i++) {
        tables[i]->hides_pages = true;
        tables[i]->changes++;
    }
}

void table_set_insert(table_set *set, page_location location)
{
    const bool is_delta = table_set_is_delta(set, location);
    if (is_delta && !set->has_deltas)
        set->has_deltas = true;
    const page_id *id = &table_set_entry(set, location)->id;
    uint64_t filled = fingerprint_of(id) << LOCATION_BITS |
                      (uint64_t)(location.pack + 1) << ENTRY_BITS | location.entry;
    bool is_placed = false;
    for (size_t at = home_of(set, id);; at = at + 1 == set->slot_count ? 0 : at + 1) {
        uint64_t slot = set->slots[at];
        if (slot == 0 &&
            (is_placed || atomic_compare_exchange_strong(&set->slots[at], &slot, filled)))
            return;
        page_location other;
        if (!slot_holds(set, slot, id, sizeof(page_id), &other))
            continue;
        if (slot == filled || !(is_delta || table_set_is_delta(set, other))) {
            contest_slot(set, &set->slots[at], slot, filled);
            is_placed = true;
        } else {
            note_shared_page(set, location, other);
        }
    }
}

static void insert_pages(table_set *set, uint32_t pack)
{
    const pack_table *table = set->packs[pack];
    uint32_t count =
        table && !table_set_pack(set, pack)->is_retired ? table->summary.page_count : 0;
    for (uint32_t entry = 0; entry < count; entry++) {
        if (entry + PREFETCH_DISTANCE < count)
            table_set_prefetch(set, &table->entries[entry + PREFETCH_DISTANCE].id);
        table_set_insert(set, (page_location){pack, entry});
    }
}

void table_set_put(table_set *set, uint32_t pack, pack_table *table)
{
    set->packs[pack] = table;
    insert_pages(set, pack);
}

void table_set_retire(table_set *set, uint32_t pack)
{
    indexed_table *table = table_set_pack(set, pack);
    if (table && !atomic_exchange(&table->is_retired, true))
        set->has_uncovered_pages |= table->hides_pages;
}

void table_set_finish_retiring(table_set *set)
{
    for (uint32_t pack = 0; set->has_uncovered_pages && pack < set->pack_count; pack++) {
        indexed_table *table = table_set_pack(set, pack);
        if (table && table->changes > 0) {
            insert_pages(set, pack);
            table->changes++;
        }
    }
    set->has_uncovered_pages = false;
}

static flashstore_status reserve_slots(table_set *set, size_t pages)
{
    if (pages * 5 < set->slot_count * 4)
        return FLASHSTORE_OK;
    size_t slot_count = pages + pages / 2 + pages / 8 + 64;
    _Atomic uint64_t *slots = calloc(slot_count, sizeof *slots);
    if (!slots)
        return FAIL_NO_MEMORY();
    array_advise_huge_pages(slots, slot_count * sizeof *slots);
    free(set->slots);
    set->slots = slots;
    set->slot_count = slot_count;
    for (uint32_t pack = 0; pack < set->pack_count; pack++)
        insert_pages(set, pack);
    return FLASHSTORE_OK;
}

void table_set_expect(table_set *set, size_t pages)
{
    if (pages > set->reserved_pages)
        IGNORE(reserve_slots(set, pages));
}

flashstore_status table_set_reserve(table_set *set, size_t pack_count, size_t more_pages)
{
    if (pack_count >= 1 << PACK_BITS)
        return FAIL(FLASHSTORE_NO_SPACE, "the store has reached its limit of %d packs",
                    (1 << PACK_BITS) - 1);
    TRY(ARRAY_RESERVE(set->packs, set->pack_capacity, pack_count));
    TRY(reserve_slots(set, set->reserved_pages + more_pages));
    set->reserved_pages += more_pages;
    while (set->pack_count < pack_count)
        set->packs[set->pack_count++] = NULL;
    return FLASHSTORE_OK;
}

flashstore_status table_set_absorb(table_set *set, table_set *from)
{
    if (set->pack_count == 0) {
        table_set_clear(set);
        *set = *from;
        *from = (table_set){0};
        return FLASHSTORE_OK;
    }

    /* The keys are copied, or each small commit would leave a chunk that is nearly empty. */
    secret_key **keys = calloc(from->pack_count + 1, sizeof(secret_key *));
    bool have_keys = keys;
    size_t first = set->pack_count, pages = 0;
    for (size_t i = 0; have_keys && i < from->pack_count; i++) {
        have_keys = (keys[i] = allocate_keys(set, from->packs[i]->summary.key_count));
        pages += from->packs[i]->summary.page_count;
    }
    flashstore_status status =
        have_keys ? table_set_reserve(set, first + from->pack_count, pages) : FAIL_NO_MEMORY();
    if (status == FLASHSTORE_OK) {
        for (size_t i = 0; i < from->pack_count; i++) {
            pack_table *table = from->packs[i];
            table->keys = memcpy(keys[i], table->keys, table->summary.key_count * sizeof **keys);
            table_set_put(set, (uint32_t)(first + i), table);
        }
        from->pack_count = 0;
        table_set_clear(from);
    }
    free(keys);
    return status;
}
