/* An open snapshot: its regions, ranges of them, and how it differs from another. */
#include <inttypes.h>
#include <stdlib.h>

#include "format/extents.h"
#include "libflashstore/arguments.h"
#include "libflashstore/checkpoint/joined_regions.h"
#include "libflashstore/store/encoded_usage.h"
#include "libflashstore/store/leases.h"
#include "libflashstore/store/snapshot_find.h"
#include "libflashstore/store/snapshot_load.h"

struct flashstore_snapshot {
    flashstore *store;
    found_snapshot entry;
    label_set labels;
    resolved_snapshot resolved;
    joined_regions regions;
    lease_set leases;
    char lineage[];
};

static flashstore_status resolve(flashstore_snapshot *self, bool takes_group)
{
    flashstore_snapshot_info *info = &self->entry.info;
    if (info->rank_count > 1 && !takes_group)
        return FAIL(FLASHSTORE_INVALID, "a group of %u ranks saved it: name one", info->rank_count);
    if (info->rank >= info->rank_count)
        return FAIL(FLASHSTORE_NOT_FOUND, "it has no rank %u: its last is %u", info->rank,
                    info->rank_count - 1);
    TRY(snapshot_load(self->store, NULL, &self->entry.manifest, &self->resolved));
    snapshot_map_clear_changes(&self->resolved.map);
    TRY(leases_take_for_reading(self->store, &self->leases, &self->resolved.map));
    leases_end_opening(self->store, &self->leases);
    TRY(joined_regions_load(self->store, &self->resolved.map, &self->regions));
    info->region_count = self->regions.count;
    return FLASHSTORE_OK;
}

static void clear(flashstore_snapshot *self)
{
    if (!store_is_inherited(self->store))
        leases_release(self->store, &self->leases);
    joined_regions_free(&self->regions);
    resolved_snapshot_clear(&self->resolved);
}

/* With a NULL `rank`, the snapshot must have only one rank. */
static flashstore_status open_snapshot(flashstore *store, const char *lineage, uint64_t generation,
                                       const uint32_t *rank, flashstore_snapshot **snapshot)
{
    REQUIRE(snapshot);
    *snapshot = NULL;
    TRY(store_enter(store));
    REQUIRE(lineage);
    size_t name_bytes = strlen(lineage) + 1;
    flashstore_snapshot *opened = calloc(1, sizeof *opened + name_bytes);
    if (!opened)
        return FAIL_NO_MEMORY();
    memcpy(opened->lineage, lineage, name_bytes);
    opened->store = store_hold(store);
    opened->resolved = resolved_snapshot_empty(store);
    flashstore_status status;
    int attempts = 0;
    do {
        clear(opened);
        leases_begin_opening(store, &opened->leases);
        status = store_find_labelled_snapshot(store, opened->lineage, generation, rank ? *rank : 0,
                                              &opened->entry, &opened->labels);
        if (status == FLASHSTORE_OK)
            status = fail_reading(store, resolve(opened, rank), "read", &opened->entry);
    } while (should_read_newer(store, status, &opened->entry, ++attempts));
    if (status == FLASHSTORE_OK)
        *snapshot = opened;
    else
        flashstore_snapshot_close(opened);
    return status;
}

flashstore_status flashstore_snapshot_open(flashstore *store, const char *lineage,
                                           uint64_t generation, flashstore_snapshot **snapshot)
{
    return open_snapshot(store, lineage, generation, NULL, snapshot);
}

flashstore_status flashstore_snapshot_open_rank(flashstore *store, const char *lineage,
                                                uint64_t generation, uint32_t rank,
                                                flashstore_snapshot **snapshot)
{
    return open_snapshot(store, lineage, generation, &rank, snapshot);
}

void flashstore_snapshot_close(flashstore_snapshot *snapshot)
{
    if (!snapshot)
        return;
    clear(snapshot);
    flashstore_close(snapshot->store);
    free(snapshot);
}

const flashstore_snapshot_info *flashstore_snapshot_describe(const flashstore_snapshot *snapshot)
{
    return snapshot ? &snapshot->entry.info : NULL;
}

const flashstore_region_info *flashstore_snapshot_region_at(const flashstore_snapshot *snapshot,
                                                            size_t index)
{
    if (!snapshot || index >= snapshot->regions.count)
        return NULL;
    return &snapshot->regions.items[index].info;
}

static const joined_region *find(const flashstore_snapshot *snapshot, const char *name)
{
    return snapshot && name ? joined_regions_find(&snapshot->regions, name) : NULL;
}

const flashstore_region_info *flashstore_snapshot_region_find(const flashstore_snapshot *snapshot,
                                                              const char *name)
{
    const joined_region *region = find(snapshot, name);
    return region ? &region->info : NULL;
}

static flashstore_status read_range(const flashstore_snapshot *snapshot, const char *name,
                                    uint64_t offset, void *destination, uint64_t size)
{
    const joined_region *region = find(snapshot, name);
    if (!region)
        return FAIL(FLASHSTORE_NOT_FOUND, "it has no region or blob named '%s'", name);
    if (offset > region->info.size || size > region->info.size - offset)
        return FAIL(FLASHSTORE_INVALID,
                    "%" PRIu64 " bytes from byte %" PRIu64 " on run past the %" PRIu64
                    " of region '%s'",
                    size, offset, region->info.size, name);
    return joined_region_read(snapshot->store, &snapshot->resolved.map, region, offset, destination,
                              size);
}

flashstore_status flashstore_snapshot_read(const flashstore_snapshot *snapshot, const char *name,
                                           uint64_t offset, void *destination, uint64_t size)
{
    REQUIRE(snapshot);
    TRY(store_enter(snapshot->store));
    REQUIRE(name);
    if (size > 0)
        REQUIRE(destination);
    flashstore_status status = read_range(snapshot, name, offset, destination, size);
    return fail_reading(snapshot->store, status, "read", &snapshot->entry);
}

/* `before` may be NULL. */
static uint64_t changed_bytes(const region_map *before, const region_map *after,
                              uint32_t page_bytes)
{
    if (region_has_extents(after) || (before && region_has_extents(before)))
        return before && before->info.kind == after->info.kind
                   ? region_differing_bytes(before, after)
                   : after->info.size;
    uint64_t bytes = 0;
    for (uint64_t page = 0; page < after->page_count; page++) {
        uint32_t length = region_page_length(after, page, page_bytes);
        if (!before || page >= before->page_count ||
            !page_id_equal(&before->ids[page], &after->ids[page]) ||
            region_page_length(before, page, page_bytes) != length)
            bytes += length;
    }
    return bytes;
}

uint64_t flashstore_snapshot_changed_bytes(const flashstore_snapshot *from,
                                           const flashstore_snapshot *to, const char *name)
{
    const joined_region *region = find(to, name);
    uint64_t bytes = 0;
    for (size_t i = 0; region && i < region->piece_count; i++) {
        const region_map *after = region->pieces[i];
        const region_map *before =
            from ? snapshot_map_find(&from->resolved.map, after->name) : NULL;
        bytes += changed_bytes(before, after, to->resolved.map.page_bytes);
    }
    return bytes;
}

flashstore_status flashstore_snapshot_changes_encoded(const flashstore_snapshot *from,
                                                      const flashstore_snapshot *to,
                                                      flashstore_encoded_usage *usage)
{
    REQUIRE(to);
    REQUIRE(usage);
    TRY(store_enter(to->store));
    flashstore_encoded_usage found = {0};
    TRY(store_add_encoded_changes(to->store, from ? &from->resolved.map : NULL, &to->resolved.map,
                                  &found));
    return STRUCT_OUT(usage, &found);
}
