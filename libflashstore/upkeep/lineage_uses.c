#include "libflashstore/upkeep/lineage_uses.h"

#include <stdlib.h>

#include "libflashstore/store/root.h"
#include "libflashstore/store/snapshot_find.h"
#include "libflashstore/store/snapshot_load.h"
#include "support/array.h"
#include "support/bitmap.h"

typedef struct counted_region {
    char *name;
    page_key *keys;
    uint64_t page_count;
} counted_region;

typedef struct counted_snapshot {
    manifest_use *manifest;
    page_key *replaced; /* its pages that the next one does not have in the same place */
    size_t replaced_count;
    size_t replaced_capacity;
} counted_snapshot;

struct lineage_uses {
    counted_snapshot *snapshots;
    size_t count;
    size_t capacity;
    counted_region *regions; /* of the newest, by name */
    size_t region_count;
    resolved_snapshot newest; /* or empty */
    bool is_pinned;
    uint32_t rank;
    char lineage[];
};

static const page_key zeros;

flashstore_status lineage_uses_create(const flashstore *store, const listed_rank *member,
                                      lineage_uses **created)
{
    size_t name_bytes = strlen(member->entry->info.lineage) + 1;
    lineage_uses *self = calloc(1, sizeof *self + name_bytes);
    if (!self)
        return FAIL_NO_MEMORY();
    memcpy(self->lineage, member->entry->info.lineage, name_bytes);
    self->is_pinned = member->entry->info.is_pinned;
    self->rank = member->rank;
    self->newest = resolved_snapshot_empty(store);
    *created = self;
    return FLASHSTORE_OK;
}

static void free_regions(counted_region *regions, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(regions[i].name);
        free(regions[i].keys);
    }
    free(regions);
}

void lineage_uses_trim(lineage_uses *self)
{
    resolved_snapshot_clear(&self->newest);
}

void lineage_uses_free(lineage_uses *self)
{
    for (size_t i = 0; i < self->count; i++)
        free(self->snapshots[i].replaced);
    free(self->snapshots);
    free_regions(self->regions, self->region_count);
    lineage_uses_trim(self);
    free(self);
}

flashstore_status lineage_uses_order(listed_rank *members, size_t count)
{
    listed_rank *pinned = calloc(count + 1, sizeof *pinned);
    if (!pinned)
        return FAIL_NO_MEMORY();
    size_t others = 0, pinned_count = 0;
    for (size_t i = 0; i < count; i++)
        *(members[i].entry->info.is_pinned ? &pinned[pinned_count++] : &members[others++]) =
            members[i];
    if (pinned_count > 0)
        memcpy(members + others, pinned, pinned_count * sizeof *pinned);
    free(pinned);
    return FLASHSTORE_OK;
}

int lineage_uses_compare(const lineage_uses *self, const listed_rank *member)
{
    if (self->is_pinned != member->entry->info.is_pinned)
        return self->is_pinned ? 1 : -1;
    int order = strcmp(self->lineage, member->entry->info.lineage);
    return order ? order : self->rank < member->rank ? -1 : self->rank > member->rank;
}

/* Puts `key` at a position of the newest snapshot. The page that was there loses its use when the
 * previous snapshot is dropped. */
static flashstore_status replace(lineage_uses *self, use_totals *total, page_key *place,
                                 page_key key)
{
    if (page_key_equal(place, &key))
        return FLASHSTORE_OK;
    if (!page_key_equal(place, &zeros)) {
        counted_snapshot *last = &self->snapshots[self->count - 1];
        TRY(ARRAY_RESERVE(last->replaced, last->replaced_capacity, last->replaced_count + 1));
        last->replaced[last->replaced_count++] = *place;
    }
    *place = key;
    bool is_first = false;
    if (!page_key_equal(&key, &zeros))
        TRY(use_counts_add(&total->pages, &key, &is_first));
    if (is_first)
        total->on_change(total, &key, true);
    return FLASHSTORE_OK;
}

static flashstore_status resize(lineage_uses *self, use_totals *total, counted_region *region,
                                uint64_t count)
{
    for (uint64_t page = count; page < region->page_count; page++)
        TRY(replace(self, total, &region->keys[page], zeros));
    if (count > region->page_count) {
        page_key *keys = reallocarray(region->keys, count, sizeof *keys);
        if (!keys)
            return FAIL_NO_MEMORY();
        memset(keys + region->page_count, 0, (count - region->page_count) * sizeof *keys);
        region->keys = keys;
    }
    region->page_count = count;
    return FLASHSTORE_OK;
}

static flashstore_status follow_region(lineage_uses *self, use_totals *total,
                                       counted_region *region, const region_map *map)
{
    uint64_t count = map->page_count;
    bool compares_all = map->reshaped || region_has_extents(map);
    TRY(resize(self, total, region, count));
    for (uint64_t page = 0;
         (page = compares_all ? page : bitmap_next(map->changed, page, count)) < count; page++) {
        if (page + PREFETCH_DISTANCE < count)
            use_counts_prefetch(&total->pages,
                                (const page_key *)&map->ids[page + PREFETCH_DISTANCE]);
        TRY(replace(self, total, &region->keys[page], page_key_of(&map->ids[page])));
    }
    return FLASHSTORE_OK;
}

/* Walks the old regions and the map's side by side, and moves those that stay into `self`. */
static flashstore_status merge_regions(lineage_uses *self, use_totals *total, counted_region *old,
                                       size_t old_count, const snapshot_map *map)
{
    for (size_t next = 0; old_count > 0 || next < map->count;) {
        int order = old_count == 0       ? 1
                    : next == map->count ? -1
                                         : strcmp(old->name, map->regions[next]->name);
        if (order < 0) {
            TRY(resize(self, total, old, 0));
        } else {
            counted_region *kept = &self->regions[self->region_count++];
            if (order == 0) {
                *kept = *old;
                *old = (counted_region){0};
            } else if (!(kept->name = strdup(map->regions[next]->name))) {
                return FAIL_NO_MEMORY();
            }
            TRY(follow_region(self, total, kept, map->regions[next++]));
        }
        if (order <= 0)
            old++, old_count--;
    }
    return FLASHSTORE_OK;
}

/* Updates the regions to match `self->newest`, whose pages are marked as changed where they may
 * differ. */
static flashstore_status follow_newest(lineage_uses *self, use_totals *total)
{
    counted_region *old = self->regions;
    size_t old_count = self->region_count;
    self->region_count = 0;
    self->regions = calloc(self->newest.map.count + 1, sizeof *self->regions);
    flashstore_status status = self->regions
                                   ? merge_regions(self, total, old, old_count, &self->newest.map)
                                   : FAIL_NO_MEMORY();
    free_regions(old, old_count);
    snapshot_map_clear_changes(&self->newest.map);
    return status;
}

static flashstore_status append(lineage_uses *self, use_totals *total, const listed_rank *member)
{
    flashstore_status status =
        snapshot_load(total->store, &total->ahead, listed_rank_manifest(member), &self->newest);
    if (is_loss(status) &&
        store_has_dropped(total->store, OBJECT_MANIFEST, &listed_rank_manifest(member)->id))
        return FLASHSTORE_OK;
    if (status == FLASHSTORE_DAMAGED && total->skips_damaged)
        return reference_list_add(&total->damaged, listed_rank_manifest(member));
    if (status == FLASHSTORE_DAMAGED)
        status = FAIL(FLASHSTORE_DAMAGED, "%s: bring it back, or forget that snapshot",
                      flashstore_error_message());
    TRY(fail_on_snapshot(status, "tell which pages to keep for", &member->entry->info));
    TRY(ARRAY_RESERVE(self->snapshots, self->capacity, self->count + 1));
    TRY(follow_newest(self, total));
    counted_snapshot added = {0};
    TRY(manifest_uses_hold(&total->manifests, &self->newest.chain, &added.manifest));
    self->snapshots[self->count++] = added;
    return FLASHSTORE_OK;
}

static flashstore_status drop_oldest(lineage_uses *self, use_totals *total, size_t count)
{
    if (count == 0)
        return FLASHSTORE_OK;
    if (count == self->count) {
        lineage_uses_trim(self);
        TRY(follow_newest(self, total));
    }
    for (counted_snapshot *each = self->snapshots; each < self->snapshots + count; each++) {
        for (size_t i = 0; i < each->replaced_count; i++) {
            if (i + PREFETCH_DISTANCE < each->replaced_count)
                use_counts_prefetch(&total->pages, &each->replaced[i + PREFETCH_DISTANCE]);
            if (use_counts_remove(&total->pages, &each->replaced[i]))
                total->on_change(total, &each->replaced[i], false);
        }
        manifest_uses_release(&total->manifests, each->manifest);
        free(each->replaced);
        each->replaced = NULL;
    }
    self->count -= count;
    memmove(self->snapshots, self->snapshots + count, self->count * sizeof *self->snapshots);
    return FLASHSTORE_OK;
}

static bool is_member(const counted_snapshot *counted, const listed_rank *member)
{
    return reference_equal(&counted->manifest->reference, listed_rank_manifest(member));
}

flashstore_status lineage_uses_update(lineage_uses *self, use_totals *total,
                                      const listed_rank *members, size_t count)
{
    size_t gone = 0, kept = 0;
    while (gone < self->count && (count == 0 || !is_member(&self->snapshots[gone], members)))
        gone++;
    while (gone + kept < self->count && kept < count &&
           is_member(&self->snapshots[gone + kept], &members[kept]))
        kept++;
    /* A snapshot was removed or added in the middle. All are then appended again, and the old ones
     * dropped from the front. */
    if (gone + kept < self->count) {
        gone = self->count;
        kept = 0;
    }
    for (size_t i = kept; i < count; i++)
        TRY(append(self, total, &members[i]));
    return drop_oldest(self, total, gone);
}
