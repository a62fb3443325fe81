#include "libflashstore/store/publish.h"

#include <stdlib.h>

#include "libflashstore/store/catalog_index.h"
#include "libflashstore/store/retention.h"
#include "libflashstore/store/snapshot_load.h"
#include "support/array.h"

flashstore_status store_take_footing(flashstore *store, uint32_t rank, footing *taken,
                                     uint64_t *parent_generation, catalog_index **index)
{
    pthread_mutex_lock(&store->root_lock);
    flashstore_status status = catalog_index_update(store);
    if (status == FLASHSTORE_OK) {
        const catalog *list = &store->catalog;
        const catalog_entry *parent = reference_is_null(&taken->parent)
                                          ? NULL
                                          : catalog_find_manifest(list, rank, &taken->parent);
        *taken = (footing){.sequence = store->root.sequence,
                           .mark = catalog_mark_of(list),
                           .repair = list->state.repair,
                           .parent = parent ? taken->parent : (object_reference){.tail_bytes = 0}};
        if (parent)
            *parent_generation = parent->info.generation;
        *index = catalog_index_hold(store->index);
    }
    pthread_mutex_unlock(&store->root_lock);
    return status;
}

flashstore_status part_set_packs(snapshot_part *part, const page_index *packs)
{
    part->pack_count = packs->contents.pack_count;
    if (!(part->packs = calloc(part->pack_count + 1, sizeof *part->packs)))
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < part->pack_count; i++)
        part->packs[i] = packs->contents.packs[i]->summary;
    return FLASHSTORE_OK;
}

static flashstore_status fail_overtaken(publication *self, const char *what)
{
    self->was_overtaken = true;
    return FAIL(FLASHSTORE_CONFLICT,
                "gc or a repair took %s that the snapshot of '%s' counted on: save it again", what,
                self->entry.info.lineage);
}

static flashstore_status read_own_tables(const flashstore *store, const snapshot_part *part,
                                         catalog_index **own)
{
    catalog packs = {0};
    flashstore_status status = FLASHSTORE_OK;
    for (size_t i = 0; i < part->pack_count && status == FLASHSTORE_OK; i++)
        status = catalog_add_pack(&packs, &part->packs[i], false);
    if (status == FLASHSTORE_OK)
        status = catalog_index_follow(store, own, &packs);
    catalog_free(&packs);
    return status;
}

static flashstore_status check_pages(const publication *self, const snapshot_part *part,
                                     catalog_index *index, bool *has_all)
{
    if (self->map) {
        *has_all = catalog_index_covers(index, self->change.packs, self->map);
        return FLASHSTORE_OK;
    }
    resolved_snapshot snapshot = resolved_snapshot_empty(self->store);
    catalog_index *own = NULL;
    flashstore_status status = snapshot_resolve(self->store, &part->rank.manifest, &snapshot);
    if (status == FLASHSTORE_OK)
        status = read_own_tables(self->store, part, &own);
    *has_all = status == FLASHSTORE_OK && catalog_index_covers(index, &own->pages, &snapshot.map);
    if (status == FLASHSTORE_OK && !*has_all)
        status = catalog_index_require_reached(own);
    catalog_index_release(own);
    resolved_snapshot_clear(&snapshot);
    return status == FLASHSTORE_DAMAGED ? FLASHSTORE_OK : status;
}

static flashstore_status renew_footing(publication *self, uint32_t rank)
{
    snapshot_part *part = &self->parts[rank];
    footing now = part->footing;
    catalog_index *index = NULL;
    TRY(store_take_footing(self->store, rank, &now, &(uint64_t){0}, &index));
    bool has_parent =
        reference_is_null(&part->footing.parent) ||
        (!reference_is_null(&now.parent) && random_id_equal(&now.repair, &part->footing.repair));
    bool has_pages = false;
    flashstore_status status =
        has_parent ? check_pages(self, part, index, &has_pages) : FLASHSTORE_OK;
    catalog_index_release(index);
    TRY(status);
    if (!has_pages)
        return fail_overtaken(self, has_parent ? "pages" : "the parent");
    part->footing.mark = now.mark;
    return FLASHSTORE_OK;
}

static flashstore_status renew_footings(commit *change)
{
    publication *self = (publication *)change;
    for (uint32_t rank = 0; rank < self->entry.info.rank_count; rank++)
        TRY(renew_footing(self, rank));
    return FLASHSTORE_OK;
}

static flashstore_status check_footings(publication *self, const catalog *list,
                                        commit_verdict *verdict)
{
    const char *lineage = self->entry.info.lineage;
    if (self->last_generation && *self->last_generation != catalog_last_generation(list, lineage))
        return FAIL(FLASHSTORE_CONFLICT,
                    "'%s' has had another commit since these parts were saved: save them again",
                    lineage);
    for (uint32_t rank = 0; rank < self->entry.info.rank_count; rank++) {
        const footing *each = &self->parts[rank].footing;
        uint64_t oldest = each->sequence;
        for (size_t i = 0; i < self->parts[rank].pack_count; i++)
            oldest = smaller(oldest, self->parts[rank].packs[i].reference.id.sequence);
        flashstore_status status = commit_check_fence(list, oldest);
        self->was_overtaken = status != FLASHSTORE_OK;
        if (self->was_overtaken)
            return flashstore_fail(status, "cannot commit a snapshot of '%s': %s", lineage,
                                   flashstore_error_message());
        if (!catalog_extends(list, &each->mark))
            *verdict = COMMIT_IS_STALE;
    }
    return FLASHSTORE_OK;
}

static flashstore_status list_snapshot(publication *self, catalog *list)
{
    catalog_entry entry = self->entry;
    entry.info.generation = self->wished_generation;
    if (entry.info.time_ns == 0)
        entry.info.time_ns = list->state.time_ns;
    if (random_id_equal(&entry.id, &(random_id){{0}}))
        entry.id = self->change.id;
    if (self->wished_generation == 0)
        memcpy(entry.numbered_by, self->store->keys->authority_id, AUTHORITY_ID_BYTES);
    for (uint32_t rank = 0; rank < entry.info.rank_count; rank++)
        TRY(commit_add_packs(list, self->parts[rank].packs, self->parts[rank].pack_count, false));
    TRY(catalog_add_snapshot(list, &entry));
    if (self->wished_generation && self->wished_generation != entry.info.generation)
        list->entries[list->count.entries - 1].info.parent_generation = 0;
    self->entry.info.generation = entry.info.generation;
    return retention_apply(list, entry.info.lineage, &self->retention, NULL);
}

static flashstore_status apply(commit *change, catalog *list, commit_verdict *verdict)
{
    publication *self = (publication *)change;
    const catalog_entry *known =
        random_id_equal(&self->entry.id, &(random_id){{0}})
            ? NULL
            : catalog_find_id(list, self->entry.info.lineage, &self->entry.id);
    if (known) {
        self->entry.info.generation = known->info.generation;
        *verdict = COMMIT_IS_NEEDLESS;
        return FLASHSTORE_OK;
    }
    TRY(check_footings(self, list, verdict));
    return *verdict == COMMIT_GOES_AHEAD ? list_snapshot(self, list) : FLASHSTORE_OK;
}

flashstore_status store_publish(publication *self)
{
    flashstore_snapshot_info *info = &self->entry.info;
    catalog_rank *ranks = calloc(info->rank_count, sizeof *ranks);
    if (!ranks)
        return FAIL_NO_MEMORY();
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
    self->change.catch_up = renew_footings;
    flashstore_status status = store_commit(self->store, &self->change);
    self->entry.ranks = NULL;
    free(ranks);
    return status;
}
