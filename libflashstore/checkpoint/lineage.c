#include "libflashstore/checkpoint/lineage.h"

#include <inttypes.h>
#include <stdlib.h>

#include "libflashstore/arguments.h"
#include "libflashstore/checkpoint/page_set.h"
#include "libflashstore/pipeline/transfer.h"
#include "libflashstore/store/catalog_index.h"
#include "libflashstore/store/damage.h"
#include "support/bitmap.h"

flashstore_status flashstore_lineage_open(flashstore *store, const char *name,
                                          flashstore_lineage **lineage)
{
    return flashstore_lineage_open_rank(store, name, 0, 1, lineage);
}

flashstore_status flashstore_lineage_open_rank(flashstore *store, const char *name, uint32_t rank,
                                               uint32_t rank_count, flashstore_lineage **lineage)
{
    REQUIRE(lineage);
    *lineage = NULL;
    TRY(store_enter(store));
    TRY(check_name("lineage", name, FLASHSTORE_MAX_LINEAGE_NAME_BYTES));
    if (rank >= rank_count || rank_count > FLASHSTORE_MAX_RANKS)
        return FAIL(FLASHSTORE_INVALID,
                    "there is no rank %u of %u: ranks count from 0, and a group has at most %d",
                    rank, rank_count, FLASHSTORE_MAX_RANKS);
    size_t name_bytes = strlen(name) + 1;
    flashstore_lineage *opened = calloc(1, sizeof *opened + name_bytes);
    if (!opened)
        return FAIL_NO_MEMORY();
    memcpy(opened->name, name, name_bytes);
    opened->store = store_hold(store);
    opened->rank = rank;
    opened->rank_count = rank_count;
    opened->baseline = resolved_snapshot_empty(store);
    *lineage = opened;
    return FLASHSTORE_OK;
}

void flashstore_lineage_close(flashstore_lineage *lineage)
{
    if (!lineage || store_is_inherited(lineage->store))
        return;
    flashstore_checkpoint_abort(lineage->checkpoint);
    free(lineage->checkpoint);
    free(lineage->part.bytes);
    member_set_free(&lineage->regions);
    member_set_free(&lineage->blobs);
    resolved_snapshot_clear(&lineage->baseline);
    flashstore_close(lineage->store);
    free(lineage);
}

flashstore_status lineage_enter(const flashstore_lineage *lineage)
{
    return lineage ? store_enter(lineage->store) : FAIL(FLASHSTORE_INVALID, "the lineage is NULL");
}

flashstore_status lineage_enter_idle(const flashstore_lineage *lineage)
{
    TRY(lineage_enter(lineage));
    if (lineage->is_checkpointing)
        return FAIL(FLASHSTORE_INVALID,
                    "lineage '%s' has a checkpoint under way: commit or abort that first",
                    lineage->name);
    return FLASHSTORE_OK;
}

flashstore_status lineage_require_single(const flashstore_lineage *lineage)
{
    if (lineage->rank_count == 1)
        return FLASHSTORE_OK;
    return FAIL(FLASHSTORE_INVALID,
                "rank %u of '%s' cannot commit alone: it gives a part to the group's commit",
                lineage->rank, lineage->name);
}

member *lineage_find(const flashstore_lineage *lineage, const char *name)
{
    member *region = member_set_find(&lineage->regions, name);
    return region ? region : member_set_find(&lineage->blobs, name);
}

static flashstore_status check_region(const flashstore_region *region)
{
    TRY(check_name("region", region->name, FLASHSTORE_MAX_REGION_NAME_BYTES));
    if (is_streamed(region) && region->base)
        return FAIL(FLASHSTORE_INVALID, "region '%s' has both a base and functions", region->name);
    if (is_streamed(region) && region->ciphertext_source)
        return FAIL(FLASHSTORE_INVALID, "region '%s' has both a ciphertext source and functions",
                    region->name);
    if (!is_streamed(region) && !region->ciphertext_source && !region->base && region->size > 0)
        return FAIL(FLASHSTORE_INVALID, "region '%s' has %" PRIu64 " bytes at NULL", region->name,
                    region->size);
    if (region->size > (uint64_t)INT64_MAX || region->size > UINTPTR_MAX - (uintptr_t)region->base)
        return FAIL(FLASHSTORE_INVALID, "region '%s' has an impossible size, %" PRIu64 " bytes",
                    region->name, region->size);
    return FLASHSTORE_OK;
}

static flashstore_status fail_name_taken(const flashstore_lineage *lineage, const member *holder)
{
    return FAIL(FLASHSTORE_EXISTS, "lineage '%s' already has a %s named '%s'", lineage->name,
                holder->is_blob ? "blob" : "region", holder->name);
}

flashstore_status flashstore_region_add(flashstore_lineage *lineage,
                                        const flashstore_region *region)
{
    TRY(lineage_enter_idle(lineage));
    REQUIRE(region);
    flashstore_region memory;
    TRY(STRUCT_IN(&memory, region));
    TRY(check_region(&memory));
    flashstore_ciphertext_source source;
    TRY(STRUCT_IN(&source, memory.ciphertext_source));
    if (memory.ciphertext_source && !source.read)
        return FAIL(FLASHSTORE_INVALID, "region '%s': a ciphertext source needs a read function",
                    memory.name);
    member *added = lineage_find(lineage, memory.name);
    if (added)
        return fail_name_taken(lineage, added);
    TRY(member_create(&memory, &added));
    flashstore_status status = tracker_create(&added->memory, lineage->baseline.map.page_bytes,
                                              &lineage->store->spaces, &added->tracker);
    if (status == FLASHSTORE_OK)
        status = member_set_put(&lineage->regions, member_hold(added));
    /* The caller keeps the source of a region that was not added. */
    if (status != FLASHSTORE_OK && added->tracker && memory.dirty_source)
        added->tracker->source.close = NULL;
    if (status == FLASHSTORE_OK)
        added->source = source;
    member_release(added);
    return status == FLASHSTORE_OK ? status
                                   : flashstore_fail(status, "region '%s': %s", memory.name,
                                                     flashstore_error_message());
}

flashstore_status flashstore_region_remove(flashstore_lineage *lineage, const char *name)
{
    TRY(lineage_enter(lineage));
    REQUIRE(name);
    member *removed = lineage_find(lineage, name);
    if (!removed)
        return FAIL(FLASHSTORE_NOT_FOUND, "lineage '%s' has no region or blob named '%s'",
                    lineage->name, name);
    if (!removed->is_blob)
        TRY(lineage_enter_idle(lineage));
    member_set_remove(removed->is_blob ? &lineage->blobs : &lineage->regions, removed);
    return FLASHSTORE_OK;
}

flashstore_status flashstore_blob_set(flashstore_lineage *lineage, const char *name,
                                      const void *data, size_t size)
{
    TRY(lineage_enter(lineage));
    TRY(check_name("blob", name, FLASHSTORE_MAX_REGION_NAME_BYTES));
    if (size > 0)
        REQUIRE(data);
    member *blob = lineage_find(lineage, name);
    if (blob && !blob->is_blob)
        return fail_name_taken(lineage, blob);
    TRY(member_create_blob(name, size, &blob));
    if (size > 0)
        memcpy(blob->memory.base, data, size);
    return member_set_put(&lineage->blobs, blob);
}

flashstore_status flashstore_blob_get(flashstore_lineage *lineage, const char *name,
                                      const void **data, size_t *size)
{
    TRY(lineage_enter(lineage));
    REQUIRE(name);
    REQUIRE(data);
    REQUIRE(size);
    const member *blob = member_set_find(&lineage->blobs, name);
    if (!blob)
        return FAIL(FLASHSTORE_NOT_FOUND, "lineage '%s' has no blob named '%s'", lineage->name,
                    name);
    *data = blob->memory.base;
    *size = blob->memory.size;
    return FLASHSTORE_OK;
}

const flashstore_stats *flashstore_lineage_stats(const flashstore_lineage *lineage)
{
    return lineage ? &lineage->stats : NULL;
}

const flashstore_region_stats *flashstore_lineage_region_stats(const flashstore_lineage *lineage,
                                                               const char *name)
{
    const member *region = lineage && name ? member_set_find(&lineage->regions, name) : NULL;
    return region ? &region->stats : NULL;
}

void lineage_set_baseline(flashstore_lineage *lineage, resolved_snapshot *snapshot,
                          uint64_t generation)
{
    resolved_snapshot_clear(&lineage->baseline);
    lineage->baseline = *snapshot;
    lineage->parent_generation = generation;
    lineage->baseline_state = BASELINE_SETTLED;
    lineage->repair_seen = (random_id){{0}};
    for (size_t i = 0; i < lineage->regions.count; i++)
        if (lineage->regions.in_order[i]->tracker)
            tracker_dirty_all(lineage->regions.in_order[i]->tracker);
    *snapshot = resolved_snapshot_empty(lineage->store);
}

void lineage_give_up_baseline(flashstore_lineage *lineage, resolved_snapshot *snapshot)
{
    if (lineage->baseline_state != BASELINE_SETTLED)
        resolved_snapshot_clear(&lineage->baseline);
    *snapshot = lineage->baseline;
    lineage->baseline = resolved_snapshot_empty(lineage->store);
    lineage->baseline_state = BASELINE_NONE;
}

static flashstore_status read_baseline(flashstore_lineage *lineage, const found_snapshot *parent)
{
    resolved_snapshot snapshot = resolved_snapshot_empty(lineage->store);
    /* A parent that is damaged is no reason not to save: the next manifest is then a base. */
    flashstore_status status = snapshot_resolve(lineage->store, &parent->manifest, &snapshot);
    if (status != FLASHSTORE_OK && !is_loss(status))
        return status;
    snapshot_map_settle(&snapshot.map);
    lineage_set_baseline(lineage, &snapshot, status == FLASHSTORE_OK ? parent->info.generation : 0);
    return FLASHSTORE_OK;
}

/* A page that is marked as changed is scanned, and stored unless the store has it. */
static void drop_missing_pages(flashstore_lineage *lineage, catalog_index *index)
{
    const snapshot_map *map = &lineage->baseline.map;
    for (size_t i = 0; i < map->count; i++) {
        region_map *region = map->regions[i];
        for (uint64_t page = 0; page < region->page_count; page++) {
            if (page_id_is_zero(&region->ids[page]) ||
                store_has_page(lineage->store, index, &region->ids[page]))
                continue;
            bitmap_set(region->changed, page);
        }
    }
}

flashstore_status lineage_catch_up(flashstore_lineage *lineage, footing *taken,
                                   catalog_index **index)
{
    flashstore *store = lineage->store;
    found_snapshot parent;
    flashstore_status status = store_find_snapshot(store, lineage->name, lineage->parent_generation,
                                                   lineage->rank, &parent);
    if (status != FLASHSTORE_OK && status != FLASHSTORE_NOT_FOUND)
        return status;
    bool reads_baseline = status == FLASHSTORE_OK && lineage->baseline_state == BASELINE_NONE &&
                          parent.info.rank_count == lineage->rank_count;
    if (reads_baseline)
        TRY(read_baseline(lineage, &parent));

    pthread_mutex_lock(&store->root_lock);
    lineage->last_generation = catalog_last_generation(&store->catalog, lineage->name);
    pthread_mutex_unlock(&store->root_lock);

    manifest_chain *chain = &lineage->baseline.chain;
    taken->parent = chain->head;
    TRY(store_take_footing(store, lineage->rank, taken, &lineage->parent_generation, index));
    /* gc keeps all of a listed snapshot. Only a repair takes its pages, or finds its chain broken.
     */
    bool was_repaired = !random_id_equal(&taken->repair, &lineage->repair_seen);
    if (was_repaired && !reads_baseline)
        taken->parent = (object_reference){0};
    if (reference_is_null(&taken->parent))
        *chain = (manifest_chain){0};
    if (was_repaired || chain->length == 0)
        drop_missing_pages(lineage, *index);
    lineage->repair_seen = taken->repair;
    return FLASHSTORE_OK;
}

flashstore_status flashstore_lineage_retain(flashstore_lineage *lineage,
                                            const flashstore_retention *retention)
{
    TRY(lineage_enter(lineage));
    flashstore_retention given;
    TRY(STRUCT_IN(&given, retention));
    lineage->retention = given;
    return FLASHSTORE_OK;
}

flashstore_status flashstore_lineage_prepare(flashstore_lineage *lineage)
{
    TRY(lineage_enter_idle(lineage));
    page_set regions = {0};
    flashstore_status status =
        page_set_take(&regions, &lineage->regions, ANY_MEMBERS, lineage->store->keys->page_bytes);
    if (status == FLASHSTORE_OK)
        status = spans_locate(&regions.spans, &lineage->store->spaces, SPANS_PLAN);
    workspace_loads loads = spans_by_workspace(&regions.spans);
    page_set_free(&regions);
    TRY(status);
    for (size_t i = 0; i < loads.count; i++)
        workspace_expect(loads.items[i].space, loads.items[i].bytes);
    catalog_index *index = NULL;
    TRY(lineage_catch_up(lineage, &(footing){0}, &index));
    catalog_index_release(index);
    for (size_t i = 0; i < loads.count; i++)
        TRY(workspace_prepare(loads.items[i].space, loads.items[i].bytes));
    return FLASHSTORE_OK;
}
