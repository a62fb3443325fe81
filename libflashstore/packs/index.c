/* Lookups in the tables that the index has read. */
#include "libflashstore/packs/index.h"

#include <stdlib.h>

#include "libflashstore/packs/chains.h"
#include "libflashstore/packs/internal.h"
#include "support/array.h"
#include "support/bitmap.h"

pack_index *pack_index_hold(pack_index *index)
{
    atomic_fetch_add(&index->holders, 1);
    return index;
}

void pack_index_find_many(pack_index *index, const page_id *const *ids, size_t count,
                          stored_page *found)
{
    page_location at = NOWHERE;
    pthread_rwlock_rdlock(&index->lock);
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            table_set_prefetch(&index->tables, ids[i + PREFETCH_DISTANCE]);
        found[i] = table_set_find_next(&index->tables, ids[i], &at)
                       ? (stored_page){.at = at, .table = index->tables.packs[at.pack]}
                       : (stored_page){0};
    }
    pthread_rwlock_unlock(&index->lock);
}

void pack_index_prefetch(pack_index *index, const page_id *id)
{
    pthread_rwlock_rdlock(&index->lock);
    table_set_prefetch(&index->tables, id);
    pthread_rwlock_unlock(&index->lock);
}

stored_page pack_index_find(pack_index *index, const page_id *id)
{
    stored_page found;
    pack_index_find_many(index, &id, 1, &found);
    return found;
}

stored_page pack_index_find_start(pack_index *index, const page_id *id, size_t bytes)
{
    stored_page found = {0};
    pthread_rwlock_rdlock(&index->lock);
    if (table_set_find_start(&index->tables, id, bytes, &found.at))
        found.table = index->tables.packs[found.at.pack];
    pthread_rwlock_unlock(&index->lock);
    return found;
}

flashstore_status stored_pages_add(stored_pages *list, stored_page page)
{
    TRY(ARRAY_RESERVE(list->items, list->capacity, list->count + 1));
    list->items[list->count++] = page;
    return FLASHSTORE_OK;
}

static flashstore_status find_copies_locked(const pack_index *index, const page_id *id,
                                            stored_pages *copies)
{
    page_location first, at;
    if (!table_set_find(&index->tables, id, &first))
        return FLASHSTORE_OK;
    TRY(stored_pages_add(copies, (stored_page){index->tables.packs[first.pack], first}));
    for (size_t probes = 0; table_set_next_copy(&index->tables, id, &probes, &at);)
        if (page_location_compare(at, first) != 0)
            TRY(stored_pages_add(copies, (stored_page){index->tables.packs[at.pack], at}));
    return FLASHSTORE_OK;
}

flashstore_status pack_index_find_copies(pack_index *index, const page_id *id, stored_pages *copies)
{
    copies->count = 0;
    pthread_rwlock_rdlock(&index->lock);
    flashstore_status status = find_copies_locked(index, id, copies);
    pthread_rwlock_unlock(&index->lock);
    return status;
}

bool pack_index_has_forms(const pack_index *index)
{
    return index->has_forms;
}

bool pack_index_has_deltas(const pack_index *index)
{
    return index->has_forms && index->tables.has_deltas;
}

const table_set *pack_index_tables(const pack_index *index)
{
    return &index->tables;
}

flashstore_status page_query_add(page_query *query, const page_id *id)
{
    if (page_id_is_zero(id))
        return FLASHSTORE_OK;
    TRY(ARRAY_RESERVE(query->ids, query->capacity, query->count + 1));
    query->ids[query->count++] = id;
    return FLASHSTORE_OK;
}

/* The first chosen page from `page` on, or the region's count of pages. */
static uint64_t next_chosen(const region_map *region, page_choice choice, uint64_t page)
{
    if (choice == CHANGED_PAGES)
        return bitmap_next(region->changed, page, region->page_count);
    while (choice == UNCHANGED_PAGES && page < region->page_count &&
           bitmap_has(region->changed, page))
        page++;
    return page;
}

flashstore_status page_query_add_map(page_query *query, const snapshot_map *map, page_choice choice)
{
    for (size_t i = 0; i < map->count; i++) {
        const region_map *region = map->regions[i];
        for (uint64_t page = 0; (page = next_chosen(region, choice, page)) < region->page_count;
             page++)
            TRY(page_query_add(query, &region->ids[page]));
    }
    return FLASHSTORE_OK;
}

void pack_index_drop_present(pack_index *index, page_query *query)
{
    size_t kept = 0;
    pthread_rwlock_rdlock(&index->lock);
    for (size_t i = 0; i < query->count; i++) {
        if (i + PREFETCH_DISTANCE < query->count)
            table_set_prefetch(&index->tables, query->ids[i + PREFETCH_DISTANCE]);
        if (!(query->own && table_set_find(query->own, query->ids[i], NULL)) &&
            !table_set_find(&index->tables, query->ids[i], NULL))
            query->ids[kept++] = query->ids[i];
    }
    pthread_rwlock_unlock(&index->lock);
    query->count = kept;
}

void pack_index_drop_found(pack_index *index, page_query *query)
{
    chain_finder finder = {.index = index, .own = query->own};
    size_t kept = 0;
    for (size_t i = 0; i < query->count; i++)
        if (!chain_exists(&finder, query->ids[i]))
            query->ids[kept++] = query->ids[i];
    query->count = kept;
}

typedef struct chain_marking {
    pack_index *index;
    const table_set *own;
    const snapshot_map *map;
    page_choice choice;
    uint64_t *used;
    uint32_t pack_count;
} chain_marking;

static void mark_chain(const chain_marking *self, const page_chain *chain)
{
    for (uint32_t i = 0; i < chain->length; i++) {
        const uint32_t pack = chain->links[i].at.pack;
        const uint64_t bit = UINT64_C(1) << pack % 64;
        if (pack < self->pack_count &&
            !(__atomic_load_n(&self->used[pack / 64], __ATOMIC_RELAXED) & bit))
            __atomic_fetch_or(&self->used[pack / 64], bit, __ATOMIC_RELAXED);
    }
}

static void mark_chains(void *context, work_share share)
{
    const chain_marking *self = context;
    const table_set *own = self->own;
    chain_finder finder = {.index = self->index};
    page_location at = NOWHERE;
    for (size_t i = 0; i < self->map->count; i++) {
        const region_map *region = self->map->regions[i];
        const uint64_t end = share_end(share, region->page_count);
        for (uint64_t page = share_start(share, region->page_count);
             (page = next_chosen(region, self->choice, page)) < end; page++) {
            const page_id *id = &region->ids[page];
            if (own && table_set_find_next(own, id, &at)) {
                if (!table_set_is_delta(own, at))
                    continue;
                id = &own->packs[at.pack]->forms[at.entry].base;
            }
            page_chain chain;
            chain_find(&finder, id, MAX_DELTA_DEPTH, NULL, &chain);
            mark_chain(self, &chain);
        }
    }
}

flashstore_status pack_index_mark_used(pack_index *index, const snapshot_map *map,
                                       page_choice choice, const table_set *own, uint64_t *used,
                                       uint32_t pack_count)
{
    if (pack_index_has_deltas(index) || (own && own->has_deltas))
        return workers_divide(index->objects->workers, map->page_count, mark_chains,
                              &(chain_marking){index, own, map, choice, used, pack_count});
    page_location at = NOWHERE, own_at = NOWHERE;
    pthread_rwlock_rdlock(&index->lock);
    for (size_t i = 0; index->tables.reserved_pages > 0 && i < map->count; i++) {
        const region_map *region = map->regions[i];
        uint64_t count = region->page_count;
        for (uint64_t page = 0; (page = next_chosen(region, choice, page)) < count; page++) {
            if (choice != CHANGED_PAGES && page + PREFETCH_DISTANCE < count)
                table_set_prefetch(&index->tables, &region->ids[page + PREFETCH_DISTANCE]);
            const page_id *id = &region->ids[page];
            if (!(own && table_set_find_next(own, id, &own_at)) &&
                table_set_find_next(&index->tables, id, &at) && at.pack < pack_count)
                bitmap_set(used, at.pack);
        }
    }
    pthread_rwlock_unlock(&index->lock);
    return FLASHSTORE_OK;
}

flashstore_status pack_index_add_hints(pack_index *index, const snapshot_map *map,
                                       page_choice choice, const table_set *own, short_ids *hints)
{
    uint32_t count = pack_index_count(index);
    uint64_t *used = calloc(bitmap_words(count), sizeof *used);
    if (!used)
        return FAIL_NO_MEMORY();
    flashstore_status status = pack_index_mark_used(index, map, choice, own, used, count);
    for (size_t i = 0; status == FLASHSTORE_OK && own && i < own->pack_count; i++)
        status = short_ids_add(hints, short_id_of(&own->packs[i]->summary.reference.id));
    for (uint64_t pack = 0;
         status == FLASHSTORE_OK && (pack = bitmap_next(used, pack, count)) < count; pack++)
        status = short_ids_add(
            hints, short_id_of(&pack_index_table(index, (uint32_t)pack)->summary.reference.id));
    free(used);
    return status;
}

bool pack_index_is_complete(pack_index *index)
{
    pthread_rwlock_rdlock(&index->lock);
    bool is_complete = index->unread_count == 0;
    pthread_rwlock_unlock(&index->lock);
    return is_complete;
}

bool pack_index_has_lost_tables(pack_index *index)
{
    pthread_rwlock_rdlock(&index->lock);
    bool has_lost = index->lost_count > 0;
    pthread_rwlock_unlock(&index->lock);
    return has_lost;
}

flashstore_status pack_index_check_tables(pack_index *index)
{
    pthread_rwlock_rdlock(&index->lock);
    flashstore_status status = index->lost_count ? error_raise(&index->loss) : FLASHSTORE_OK;
    pthread_rwlock_unlock(&index->lock);
    return status;
}

flashstore_status pack_index_require_reached(pack_index *index)
{
    flashstore_status status = pack_index_check_tables(index);
    return status == FLASHSTORE_IO ? status : FLASHSTORE_OK;
}

flashstore_status pack_index_fail_missing(pack_index *index)
{
    TRY(pack_index_check_tables(index));
    return FAIL(FLASHSTORE_DAMAGED, "no pack has that page");
}

uint32_t pack_index_count(pack_index *index)
{
    pthread_rwlock_rdlock(&index->lock);
    size_t count = index->tables.pack_count;
    pthread_rwlock_unlock(&index->lock);
    return (uint32_t)count;
}

indexed_pack pack_index_pack(pack_index *index, uint32_t pack)
{
    pthread_rwlock_rdlock(&index->lock);
    indexed_pack found = {.listed = index->packs[pack].listed};
    if (index->packs[pack].state == TABLE_READ && !found.listed.is_removed) {
        found.table = index->tables.packs[pack];
        found.changes = table_set_pack(&index->tables, pack)->changes;
    }
    pthread_rwlock_unlock(&index->lock);
    return found;
}

const pack_table *pack_index_table(pack_index *index, uint32_t pack)
{
    pthread_rwlock_rdlock(&index->lock);
    const pack_table *table = index->tables.packs[pack];
    pthread_rwlock_unlock(&index->lock);
    return table;
}
