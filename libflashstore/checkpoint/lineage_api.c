/* The public calls that open a lineage, and give it regions and blobs. */

#include <inttypes.h>
#include <stdlib.h>

#include "libflashstore/arguments.h"
#include "libflashstore/checkpoint/baseline.h"
#include "libflashstore/checkpoint/page_set.h"
#include "support/clock.h"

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
    lineage_tag tag;
    TRY(lineage_tag_of(store, name, &tag));
    size_t name_bytes = strlen(name) + 1;
    flashstore_lineage *opened = calloc(1, sizeof *opened + name_bytes);
    if (!opened)
        return FAIL_NO_MEMORY();
    memcpy(opened->name, name, name_bytes);
    opened->store = store_hold(store);
    opened->leases.tag = tag;
    opened->opened_wall_ns = clock_wall_ns();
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
    leases_release(lineage->store, &lineage->leases);
    free(lineage->checkpoint);
    free(lineage->part.bytes);
    fingerprints_free(&lineage->fingerprints);
    encoding_memory_free(&lineage->encoding);
    member_set_free(&lineage->regions);
    member_set_free(&lineage->blobs);
    resolved_snapshot_clear(&lineage->baseline);
    flashstore_close(lineage->store);
    free(lineage);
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
    if ((unsigned)region->element > FLASHSTORE_ELEMENT_32_BITS)
        return FAIL(FLASHSTORE_INVALID, "region '%s' has an unknown element, %d", region->name,
                    (int)region->element);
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

static flashstore_status enter_to_change_regions(const flashstore_lineage *lineage)
{
    TRY(lineage_enter(lineage));
    return lineage->regions_may_change ? FLASHSTORE_OK : lineage_enter_idle(lineage);
}

flashstore_status flashstore_region_add(flashstore_lineage *lineage,
                                        const flashstore_region *region)
{
    TRY(enter_to_change_regions(lineage));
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
        TRY(enter_to_change_regions(lineage));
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

flashstore_status flashstore_lineage_retain(flashstore_lineage *lineage,
                                            const flashstore_retention *retention)
{
    TRY(lineage_enter(lineage));
    flashstore_retention given;
    TRY(STRUCT_IN(&given, retention));
    lineage->retention = given;
    return FLASHSTORE_OK;
}

flashstore_status flashstore_lineage_label(flashstore_lineage *lineage,
                                           const flashstore_label *labels, size_t label_count,
                                           bool is_pinned)
{
    TRY(lineage_enter(lineage));
    if (label_count > 0)
        REQUIRE(labels);
    label_set given = {.is_pinned = is_pinned};
    TRY(label_set_change(&given, labels, label_count));
    lineage->labels = given;
    return FLASHSTORE_OK;
}

flashstore_status flashstore_lineage_encode(flashstore_lineage *lineage,
                                            const flashstore_encoding *encoding)
{
    TRY(lineage_enter_idle(lineage));
    flashstore_encoding given, *own = &lineage->encoding.options;
    TRY(STRUCT_IN(&given, encoding));
    if (given.bases_on_gpu && (!given.deltas || given.bases_from_store))
        return FAIL(FLASHSTORE_INVALID, "bases_on_gpu needs deltas, and excludes bases_from_store");
    if (given.compress != own->compress || given.deltas != own->deltas ||
        given.bases_from_store != own->bases_from_store || given.bases_on_gpu != own->bases_on_gpu)
        encoding_memory_free(&lineage->encoding);
    *own = given;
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
        workspace_expect(loads.items[i].space, loads.items[i].bytes, THROUGH_RING);
    pack_index *index = NULL;
    TRY(lineage_catch_up(lineage, &(commit_precondition){0}, &index));
    pack_index_release(index);
    for (size_t i = 0; i < loads.count; i++)
        for (route way = THROUGH_RING; way <= workspace_best_route(loads.items[i].space); way++)
            TRY(workspace_prepare(loads.items[i].space, loads.items[i].bytes, way));
    return FLASHSTORE_OK;
}
