#include "libflashstore/store/page_lookup.h"

#include <stdlib.h>

#include "libflashstore/store/damage.h"
#include "libflashstore/store/internal.h"
#include "libflashstore/store/record_access.h"
#include "libflashstore/store/root.h"

enum {
    MAX_UPDATES = 100
};

flashstore_status root_follow_index(flashstore *store)
{
    root_state *state = store->state;
    if (!root_has_catalog(store))
        TRY(root_refresh(store));
    flashstore_status status =
        pack_index_follow(&store->objects, &state->index, &state->catalog, &state->committed);
    table_set_clear(&state->committed);
    return status;
}

static flashstore_status hold_locked(flashstore *store, pack_index **held)
{
    TRY(root_follow_index(store));
    pack_index_release(*held);
    *held = pack_index_hold(store->state->index);
    return FLASHSTORE_OK;
}

flashstore_status store_hold_index(flashstore *store, pack_index **held)
{
    store_lock(store);
    flashstore_status status = hold_locked(store, held);
    store_unlock(store);
    return status;
}

typedef flashstore_status table_reader_fn(pack_index *index, void *context, bool *has_new_loss);

/* gc may have deleted the pack of a lost table, so the read is retried with the newest catalog. */
static flashstore_status read_tables(flashstore *store, pack_index **held, table_reader_fn *read,
                                     void *context)
{
    for (int updates = 1;; updates++) {
        bool has_new_loss = false;
        TRY(read(*held, context, &has_new_loss));
        if (!has_new_loss || updates == MAX_UPDATES)
            return FLASHSTORE_OK;
        TRY(store_refresh(store));
        TRY(store_hold_index(store, held));
    }
}

static flashstore_status read_all(pack_index *index, void *context, bool *has_new_loss)
{
    (void)context;
    return pack_index_read_all(index, has_new_loss);
}

static flashstore_status read_hinted(pack_index *index, void *hints, bool *has_new_loss)
{
    return pack_index_read_hinted(index, hints, has_new_loss);
}

static flashstore_status search(pack_index *index, void *query, bool *has_new_loss)
{
    return pack_index_search(index, query, has_new_loss);
}

static flashstore_status preload(pack_index *index, void *context, bool *has_new_loss)
{
    (void)context;
    return pack_index_preload(index, has_new_loss);
}

flashstore_status store_preload_index(flashstore *store, pack_index **held)
{
    return read_tables(store, held, preload, NULL);
}

flashstore_status store_read_all_tables(flashstore *store, pack_index **held)
{
    return read_tables(store, held, read_all, NULL);
}

flashstore_status store_read_hinted_tables(flashstore *store, pack_index **held,
                                           const short_ids *hints)
{
    return read_tables(store, held, read_hinted, (void *)hints);
}

flashstore_status store_update_index(flashstore *store, pack_index **held)
{
    TRY(store_hold_index(store, held));
    TRY(pack_index_retry_lost(*held));
    return store_damage_count(store) > 0 ? store_read_all_tables(store, held) : FLASHSTORE_OK;
}

flashstore_status store_search_pages(flashstore *store, pack_index **held, page_query *query)
{
    return read_tables(store, held, search, query);
}

/* `*has_changed` says whether the newest catalog has packs that the search did not know. */
static flashstore_status search_and_refresh(flashstore *store, pack_index **held, page_query *query,
                                            bool *has_changed)
{
    pack_index *searched = pack_index_hold(*held);
    uint32_t pack_count = pack_index_count(searched);
    flashstore_status status = store_search_pages(store, held, query);
    if (status == FLASHSTORE_OK && query->count > 0 &&
        (status = store_refresh(store)) == FLASHSTORE_OK)
        status = store_hold_index(store, held);
    *has_changed = *held != searched || pack_index_count(searched) != pack_count;
    pack_index_release(searched);
    return status;
}

flashstore_status store_search_everywhere(flashstore *store, pack_index **held, page_query *query)
{
    for (int updates = 0; updates < MAX_UPDATES; updates++) {
        bool had_all_tables = pack_index_is_complete(*held), has_changed;
        TRY(search_and_refresh(store, held, query, &has_changed));
        if (query->count == 0 || (had_all_tables && !has_changed))
            break;
        if (!has_changed || updates > 0)
            TRY(store_read_all_tables(store, held));
    }
    return FLASHSTORE_OK;
}

flashstore_status store_search_new_pages(flashstore *store, pack_index **held, page_query *query)
{
    query->may_miss = true;
    flashstore_status status = store_search_pages(store, held, query);
    query->may_miss = false;
    query->count = 0;
    return status;
}

flashstore_status store_search_map(flashstore *store, pack_index **held, const snapshot_map *map,
                                   page_choice choice, bool *has_all)
{
    page_query query = {.hints = &map->hints};
    flashstore_status status = page_query_add_map(&query, map, choice);
    if (status == FLASHSTORE_OK)
        status = store_search_pages(store, held, &query);
    *has_all = query.count == 0;
    free((void *)query.ids);
    return status;
}

static flashstore_status index_newest_catalog(flashstore *store, pack_index **held)
{
    bool has_new_loss = true;
    for (int updates = 0; has_new_loss && updates < MAX_UPDATES; updates++) {
        has_new_loss = false;
        TRY(root_refresh(store));
        TRY(hold_locked(store, held));
        TRY(pack_index_retry_lost(*held));
        TRY(pack_index_read_all(*held, &has_new_loss));
    }
    return FLASHSTORE_OK;
}

flashstore_status store_read_indexed_catalog(flashstore *store, pack_index **held,
                                             catalog_reader_fn *read, void *context)
{
    /* Most of the tables are read before the root lock is taken. */
    TRY(store_hold_index(store, held));
    TRY(store_read_all_tables(store, held));
    store_lock(store);
    flashstore_status status = index_newest_catalog(store, held);
    if (status == FLASHSTORE_OK)
        status = read(context, &store->state->catalog, &store->state->root);
    store_unlock(store);
    return status;
}

static bool is_suspect(void *store, const pack_table *pack)
{
    return store_suspects(store, &pack->summary.reference.id);
}

pack_filter store_suspect_packs(flashstore *store, bool is_preference)
{
    return (pack_filter){store_damage_count(store) > 0 ? is_suspect : NULL, store, is_preference};
}

bool store_find_chain(flashstore *store, pack_index *index, const page_id *id, page_chain *chain)
{
    chain->length = 1;
    stored_page found = chain->links[0] = pack_index_find(index, id);
    if (!found.table)
        return false;
    if (stored_page_form(found)->depth == 0 && !is_suspect(store, found.table))
        return true;
    chain_finder finder = store_chain_finder(store, index);
    return chain_find(&finder, id, MAX_DELTA_DEPTH, NULL, chain);
}

const object_reference *store_find_page(flashstore *store, pack_index *index, const page_id *id)
{
    page_chain chain;
    return store_find_chain(store, index, id, &chain) ? &chain.links[0].table->summary.reference
                                                      : NULL;
}

bool store_needs_index(flashstore *store)
{
    store_lock(store);
    bool needs_index = catalog_needs_index(&store->state->catalog);
    store_unlock(store);
    return needs_index;
}

static flashstore_status write_index(flashstore *store, pack_index **held, index_effort effort)
{
    TRY(store_hold_index(store, held));
    if (store_needs_index(store))
        TRY(store_upgrade_format(store));
    return store->keys->format_version < FORMAT_VERSION ? FLASHSTORE_OK
                                                        : pack_index_write(*held, effort);
}

void store_write_index(flashstore *store, index_effort effort)
{
    kept_error before;
    error_message_save(&before);
    pack_index *index = NULL;
    IGNORE(write_index(store, &index, effort));
    pack_index_release(index);
    error_message_restore(&before);
}
