#include "libflashstore/store/leases.h"

#include <stdlib.h>

#include "format/primitives.h"
#include "libflashstore/store/internal.h"
#include "libflashstore/store/page_lookup.h"
#include "libflashstore/store/root.h"
#include "support/array.h"
#include "support/secret.h"

flashstore_status lineage_tag_of(const flashstore *store, const char *lineage, lineage_tag *tag)
{
    /* The tag comes from the first store key, so that rotations do not change it. */
    static const uint8_t salt[16] = "flashstore lease";
    secret_key derived;
    TRY(derive_key(&store->keys->store_keys[0], salt, sizeof salt, (const uint8_t *)lineage,
                   strlen(lineage), &derived));
    memcpy(tag, &derived, sizeof *tag);
    return FLASHSTORE_OK;
}

bool leases_cover(const note *notes, size_t count, uint64_t sequence)
{
    for (const note *each = notes; count > 0; each++, count--)
        if ((each->kind == NOTE_USING && each->id.sequence == sequence) ||
            (each->kind == NOTE_USING_UP_TO && each->id.sequence >= sequence))
            return true;
    return false;
}

static void add(lease_set *set, note_kind kind, uint64_t sequence)
{
    note *added = &set->notes[set->count++];
    *added = (note){.kind = kind, .id.sequence = sequence};
    memcpy(added->id.authority, &set->tag, sizeof set->tag);
}

void leases_add_saving(lease_set *set, uint64_t sequence)
{
    add(set, NOTE_SAVING, sequence);
}

void leases_add_packs(lease_set *set, uint64_t sequence)
{
    if (set->count == MAX_LEASES || leases_cover(set->notes, set->count, sequence))
        return;
    /* The last lease covers every pack that the store has when the lease is put. */
    if (set->count < MAX_LEASES - 1)
        add(set, NOTE_USING, sequence);
    else
        add(set, NOTE_USING_UP_TO, UINT64_MAX);
}

void leases_put(flashstore *store, lease_set *set)
{
    for (; set->put_count < set->count; set->put_count++) {
        note *each = &set->notes[set->put_count];
        each->id.sequence = min_u64(each->id.sequence, store_last_root(store).sequence);
        IGNORE(random_fill(each->id.random, sizeof each->id.random));
        note_put(&store->storage, each);
    }
}

void leases_begin_opening(flashstore *store, lease_set *set)
{
    if (store->notes->reads_too_slowly)
        add(set, NOTE_OPENING, 0);
    leases_put(store, set);
}

void leases_end_opening(const flashstore *store, lease_set *set)
{
    if (set->count == 0 || set->notes[0].kind != NOTE_OPENING)
        return;
    notes_remove(&store->storage, set->notes, 1);
    memmove(set->notes, set->notes + 1, --set->count * sizeof *set->notes);
    set->put_count--;
}

flashstore_status leases_take_for_reading(flashstore *store, lease_set *set,
                                          const snapshot_map *map)
{
    if (!store->notes->reads_too_slowly)
        return FLASHSTORE_OK;
    pack_index *index = NULL;
    flashstore_status status = store_update_index(store, &index);
    if (status == FLASHSTORE_OK)
        status = store_search_map(store, &index, map, EVERY_PAGE, &(bool){false});
    chain_finder finder = store_chain_finder(store, index);
    for (size_t i = 0; status == FLASHSTORE_OK && i < map->count && set->count < MAX_LEASES; i++) {
        for (uint64_t page = 0; page < map->regions[i]->page_count; page++) {
            page_chain chain;
            chain_find(&finder, &map->regions[i]->ids[page], MAX_DELTA_DEPTH, NULL, &chain);
            for (uint32_t j = 0; j < chain.length; j++)
                leases_add_packs(set, chain.links[j].table->summary.reference.id.sequence);
        }
    }
    pack_index_release(index);
    leases_put(store, set);
    return status;
}

void leases_release(const flashstore *store, lease_set *set)
{
    notes_remove(&store->storage, set->notes, set->put_count);
    set->count = set->put_count = 0;
}

static bool is_former_lease(const note *each, void *context)
{
    const former_leases *ended = context;
    return note_is_lease(each) && each->time_ns < ended->before_ns &&
           memcmp(each->id.authority, &ended->tag, sizeof ended->tag) == 0;
}

void leases_end_all(const flashstore *store, former_leases ended)
{
    if (ended.before_ns == 0)
        return;
    note_list notes = {0};
    IGNORE(notes_list(&store->storage, &notes));
    notes_remove_if(&store->storage, &notes, is_former_lease, &ended);
    free(notes.items);
}
