/* A snapshot in memory: its regions, and the id of each of their pages. It also notes what has
 * changed since it was last settled, which is what a delta manifest holds. */
#ifndef FORMAT_SNAPSHOT_MAP_H
#define FORMAT_SNAPSHOT_MAP_H

#include <flashstore/snapshot.h>

#include "format/page.h"
#include "support/error.h"

/* The kind of a region that is gone. Its size is 0, and settling drops it. */
#define REGION_REMOVED ((flashstore_region_kind)0)

#define MAX_SNAPSHOT_PAGES (UINT64_C(1) << 27)

typedef struct region_map {
    flashstore_region_info info;
    uint64_t page_count;
    page_id *ids;
    uint64_t *changed; /* a bitmap of pages */
    bool reshaped;     /* it is new, or its kind or size changed */
    char name[];
} region_map;

/* Zeroed, and given its page size, it is empty. */
typedef struct snapshot_map {
    uint32_t page_bytes;
    region_map **regions;
    size_t count;
    size_t capacity;
    size_t sorted; /* this many come first in order of name, and only they can be found */
    uint64_t page_count;
} snapshot_map;

/* Leaves it empty. */
void snapshot_map_clear(snapshot_map *map);

/* NULL if there is none. */
region_map *snapshot_map_find(const snapshot_map *map, const char *name);

/* Gives the map's region `*shaped` the kind and size in `info`. If that is NULL, adds one with the
 * name in `info`, which the map must not have. The pages that it gains are zeros, and changed. */
MUST_CHECK flashstore_status snapshot_map_shape(snapshot_map *map,
                                                const flashstore_region_info *info,
                                                region_map **shaped);

void snapshot_map_sort(snapshot_map *map);

/* Sorts, drops removed regions, and forgets what changed. */
void snapshot_map_settle(snapshot_map *map);

/* Gives the sorted `map` the regions of `model`, and no others. It leaves it sorted. */
MUST_CHECK flashstore_status snapshot_map_shape_like(snapshot_map *map, const snapshot_map *model);

/* Marks the page as changed, if it is. */
void region_set_id(region_map *region, uint64_t page, const page_id *id);

static inline uint32_t region_page_length(const region_map *region, uint64_t page,
                                          uint32_t page_bytes)
{
    uint64_t left = region->info.size - page * page_bytes;
    return left < page_bytes ? (uint32_t)left : page_bytes;
}

#endif
