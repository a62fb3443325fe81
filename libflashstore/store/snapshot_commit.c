#include "libflashstore/store/snapshot_commit.h"

#include <stdlib.h>

#include "format/manifest.h"
#include "libflashstore/pipeline/objects.h"
#include "libflashstore/store/damage.h"
#include "libflashstore/store/internal.h"
#include "libflashstore/store/missing_objects.h"
#include "libflashstore/store/page_lookup.h"
#include "libflashstore/store/retention.h"
#include "libflashstore/store/snapshot_find.h"
#include "libflashstore/store/snapshot_load.h"
#include "support/array.h"

flashstore_status store_take_precondition(flashstore *store, uint32_t rank,
                                          commit_precondition *taken, uint64_t *parent_generation,
                                          pack_index **index)
{
    store_lock(store);
    flashstore_status status = root_follow_index(store);
    if (status == FLASHSTORE_OK) {
        const catalog *list = &store->state->catalog;
        const catalog_entry *parent = reference_is_null(&taken->parent)
                                          ? NULL
                                          : catalog_find_manifest(list, rank, &taken->parent);
        *taken = (commit_precondition){.sequence = store->state->root.sequence,
                                       .version = catalog_version_of(list),
                                       .repair = list->state.repair,
                                       .parent = parent ? taken->parent
                                                        : (object_reference){.tail_bytes = 0}};
        if (parent)
            *parent_generation = parent->info.generation;
    }
    store_unlock(store);
    TRY(status);
    return store_update_index(store, index);
}

flashstore_status store_put_manifest(flashstore *store, pack_index *index, const snapshot_map *map,
                                     const table_set *own, short_ids *hints, snapshot_part *part)
{
    const object_reference *parent = &part->precondition.parent;
    TRY(pack_index_add_hints(index, map, reference_is_null(parent) ? EVERY_PAGE : CHANGED_PAGES,
                             own, hints));
    short_ids_sort(hints);
    encoder body = {0};
    manifest_encode(&body, map, parent, hints);
    return object_put(&store->objects, OBJECT_MANIFEST, part->precondition.sequence, &body,
                      &part->rank.manifest);
}

flashstore_status part_set_packs(snapshot_part *part, const table_set *packs)
{
    part->pack_count = packs->pack_count;
    if (!(part->packs = calloc(part->pack_count + 1, sizeof *part->packs)))
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < part->pack_count; i++)
        part->packs[i] = packs->packs[i]->summary;
    return FLASHSTORE_OK;
}

flashstore_status fail_replaced(const char *lineage)
{
    return FAIL(
        FLASHSTORE_CONFLICT,
        "'%s' has had another commit since this writer last saved or restored it, so another may "
        "have replaced it: stop it, restore the newest snapshot first, or save to another lineage",
        lineage);
}

static flashstore_status fail_collected(snapshot_commit *self, const char *what)
{
    self->can_retry = true;
    return FAIL(FLASHSTORE_CONFLICT,
                "gc or a repair took %s that the snapshot of '%s' counted on: save it again", what,
                self->entry.info.lineage);
}

static flashstore_status read_own_tables(const flashstore *store, const snapshot_part *part,
                                         pack_index **own)
{
    return pack_index_load_packs(&store->objects, own, part->packs, part->pack_count);
}

/* The pages of a listed parent are safe, so a delta need only check its own. */
static flashstore_status check_map(const snapshot_commit *self, const snapshot_part *part,
                                   pack_index **index, page_query *missing)
{
    TRY(page_query_add_map(missing, self->map,
                           reference_is_null(&part->precondition.parent) ? EVERY_PAGE
                                                                         : CHANGED_PAGES));
    missing->own = self->change.packs;
    return store_search_pages(self->store, index, missing);
}

static flashstore_status add_to_query(void *query, const page_id *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(page_query_add(query, &ids[i]));
    return FLASHSTORE_OK;
}

static flashstore_status check_manifest(flashstore *store, const snapshot_part *part,
                                        pack_index **index, pack_index **own, page_query *missing)
{
    TRY(read_own_tables(store, part, own));
    loaded_object loaded;
    TRY(object_load(&store->objects, OBJECT_MANIFEST, &part->rank.manifest, &loaded));
    manifest_decode_parent(&loaded.body);
    flashstore_status status = manifest_visit(&loaded.body, add_to_query, missing);
    missing->own = pack_index_tables(*own);
    if (status == FLASHSTORE_OK)
        status = store_search_pages(store, index, missing);
    loaded_object_free(&loaded);
    TRY(status);
    return missing->count == 0 ? FLASHSTORE_OK : pack_index_require_reached(*own);
}

static flashstore_status check_pages(const snapshot_commit *self, const snapshot_part *part,
                                     pack_index **index, bool *has_all)
{
    page_query missing = {0};
    pack_index *own = NULL;
    flashstore_status status = self->map ? check_map(self, part, index, &missing)
                                         : check_manifest(self->store, part, index, &own, &missing);
    *has_all = status == FLASHSTORE_OK && missing.count == 0;
    pack_index_release(own);
    free((void *)missing.ids);
    return status == FLASHSTORE_DAMAGED ? FLASHSTORE_OK : status;
}

static flashstore_status renew_precondition(snapshot_commit *self, uint32_t rank)
{
    snapshot_part *part = &self->parts[rank];
    commit_precondition now = part->precondition;
    pack_index *index = NULL;
    TRY(store_take_precondition(self->store, rank, &now, &(uint64_t){0}, &index));
    bool has_parent = reference_is_null(&part->precondition.parent) ||
                      (!reference_is_null(&now.parent) &&
                       random_id_equal(&now.repair, &part->precondition.repair));
    bool has_pages = false;
    flashstore_status status =
        has_parent ? check_pages(self, part, &index, &has_pages) : FLASHSTORE_OK;
    pack_index_release(index);
    TRY(status);
    if (!has_pages)
        return fail_collected(self, has_parent ? "pages" : "the parent");
    part->precondition.version = now.version;
    return FLASHSTORE_OK;
}

static flashstore_status renew_preconditions(commit *change)
{
    snapshot_commit *self = (snapshot_commit *)change;
    for (uint32_t rank = 0; rank < self->entry.info.rank_count; rank++)
        TRY(renew_precondition(self, rank));
    return FLASHSTORE_OK;
}

static flashstore_status check_preconditions(snapshot_commit *self, const catalog *list,
                                             commit_decision *decision)
{
    const char *lineage = self->entry.info.lineage;
    if (self->last_generation && *self->last_generation != catalog_last_generation(list, lineage))
        return fail_replaced(lineage);
    for (uint32_t rank = 0; rank < self->entry.info.rank_count; rank++) {
        const commit_precondition *each = &self->parts[rank].precondition;
        uint64_t oldest = each->sequence;
        for (size_t i = 0; i < self->parts[rank].pack_count; i++)
            oldest = min_u64(oldest, self->parts[rank].packs[i].reference.id.sequence);
        flashstore_status status = commit_check_fence(list, oldest);
        self->can_retry = status != FLASHSTORE_OK;
        if (self->can_retry)
            return flashstore_fail(status, "cannot commit a snapshot of '%s': %s", lineage,
                                   flashstore_error_message());
        if (!catalog_extends(list, &each->version))
            *decision = COMMIT_IS_STALE;
    }
    return FLASHSTORE_OK;
}

static flashstore_status list_snapshot(snapshot_commit *self, catalog *list)
{
    catalog_entry entry = self->entry;
    entry.info.generation = self->preferred_generation;
    if (entry.info.time_ns == 0)
        entry.info.time_ns = list->state.time_ns;
    if (random_id_equal(&entry.id, &(random_id){{0}}))
        entry.id = self->change.id;
    if (self->preferred_generation == 0)
        memcpy(entry.numbered_by, self->store->keys->authority_id, AUTHORITY_ID_BYTES);
    for (uint32_t rank = 0; rank < entry.info.rank_count; rank++)
        TRY(commit_add_packs(list, self->parts[rank].packs, self->parts[rank].pack_count, false));
    TRY(catalog_add_snapshot(list, &entry));
    if (self->preferred_generation && self->preferred_generation != entry.info.generation)
        list->entries[list->count.entries - 1].info.parent_generation = 0;
    self->entry.info.generation = entry.info.generation;
    return retention_apply(list, entry.info.lineage, &self->retention, NULL);
}

static flashstore_status apply(commit *change, catalog *list, commit_decision *decision)
{
    snapshot_commit *self = (snapshot_commit *)change;
    const catalog_entry *known =
        random_id_equal(&self->entry.id, &(random_id){{0}})
            ? NULL
            : catalog_find_id(list, self->entry.info.lineage, &self->entry.id);
    if (known) {
        self->entry.info.generation = known->info.generation;
        *decision = COMMIT_IS_NEEDLESS;
        return FLASHSTORE_OK;
    }
    TRY(check_preconditions(self, list, decision));
    return *decision == COMMIT_GOES_AHEAD ? list_snapshot(self, list) : FLASHSTORE_OK;
}

flashstore_status store_commit_snapshot(snapshot_commit *self)
{
    flashstore_snapshot_info *info = &self->entry.info;
    catalog_rank *ranks = calloc(info->rank_count, sizeof *ranks);
    if (!ranks)
        return FAIL_NO_MEMORY();
    uint64_t given_bytes = info->added_bytes;
    info->parent_generation = self->parts->parent_generation;
    for (uint32_t rank = 0; rank < info->rank_count; rank++) {
        const snapshot_part *part = &self->parts[rank];
        ranks[rank] = part->rank;
        info->added_bytes += part->rank.manifest.tail_bytes;
        for (size_t i = 0; i < part->pack_count; i++)
            info->added_bytes += reference_object_bytes(&part->packs[i].reference);
    }
    self->entry.ranks = ranks;
    self->change.apply = apply;
    self->change.catch_up = renew_preconditions;
    flashstore_status status = store_commit(self->store, &self->change);
    self->entry.ranks = NULL;
    if (status != FLASHSTORE_OK)
        info->added_bytes = given_bytes;
    free(ranks);
    return status;
}

static bool has_whole_pages(flashstore *store, pack_index *index, pack_index *own,
                            const snapshot_map *map)
{
    chain_finder finder = store_chain_finder(store, index);
    finder.own = pack_index_tables(own);
    for (size_t i = 0; i < map->count; i++) {
        const page_id *ids = map->regions[i]->ids;
        for (const page_id *id = ids; id < ids + map->regions[i]->page_count; id++)
            if (!page_id_is_zero(id) && !chain_exists(&finder, id))
                return false;
    }
    return true;
}

static flashstore_status confirm_part(snapshot_commit *self, const snapshot_part *part)
{
    flashstore *store = self->store;
    resolved_snapshot resolved = resolved_snapshot_empty(store);
    pack_index *index = NULL, *own = NULL;
    flashstore_status status = store_update_index(store, &index);
    if (status == FLASHSTORE_OK)
        status = read_own_tables(store, part, &own);
    if (status == FLASHSTORE_OK)
        status = snapshot_resolve(store, NULL, &part->rank.manifest, &resolved);
    if (is_loss(status) ||
        (status == FLASHSTORE_OK && !has_whole_pages(store, index, own, &resolved.map)))
        status =
            FAIL(FLASHSTORE_CONFLICT,
                 "%s has lost, or gc took, what the snapshot of '%s' counted on: save it again",
                 store->location, self->entry.info.lineage);
    resolved_snapshot_clear(&resolved);
    pack_index_release(index);
    pack_index_release(own);
    return status;
}

flashstore_status store_confirm_parts(snapshot_commit *self)
{
    flashstore *store = self->store;
    TRY(store_refresh_notes(store));
    flashstore_status status = store_find_snapshot_id(store, self->entry.info.lineage,
                                                      &self->entry.id, 0, &(found_snapshot){0});
    if (status != FLASHSTORE_NOT_FOUND)
        return status;
    TRY(store_check_all_packs(store, self->parts, self->entry.info.rank_count));
    for (uint32_t rank = 0; store->notes->damage_count > 0 && rank < self->entry.info.rank_count;
         rank++)
        TRY(confirm_part(self, &self->parts[rank]));
    return FLASHSTORE_OK;
}
