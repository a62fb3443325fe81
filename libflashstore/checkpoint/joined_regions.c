#include "libflashstore/checkpoint/joined_regions.h"

#include <stdlib.h>

#include "format/split_files.h"
#include "libflashstore/checkpoint/fill_spans.h"

static int compare_name_with_region(const void *name, const void *region)
{
    return strcmp(name, ((const joined_region *)region)->info.name);
}

static joined_region *find(const joined_regions *regions, const char *name)
{
    return bsearch(name, regions->items, regions->count, sizeof(joined_region),
                   compare_name_with_region);
}

const joined_region *joined_regions_find(const joined_regions *regions, const char *name)
{
    return find(regions, name);
}

void joined_region_add_spans(const joined_region *region, span range, span_list *list)
{
    const uint64_t end = range.offset + range.memory.size;
    uint64_t piece_start = 0;
    for (size_t i = 0; i < region->piece_count; i++) {
        region_map *piece = region->pieces[i];
        uint64_t from = max_u64(piece_start, range.offset);
        uint64_t to = min_u64(piece_start + piece->info.size, end);
        if (from < to || region->piece_count == 1) {
            span *added = &list->spans[list->count++];
            *added = range;
            added->region = piece;
            added->offset = from - piece_start;
            added->skipped |= region_has_extents(piece);
            added->memory.size = to - from;
            /* A stream's base is NULL, so this makes its functions count from the piece's start. */
            added->memory.base = (void *)((uintptr_t)range.memory.base + (from - range.offset));
        }
        piece_start += piece->info.size;
    }
}

flashstore_status joined_region_read(flashstore *store, const snapshot_map *map,
                                     const joined_region *region, uint64_t offset,
                                     void *destination, uint64_t size)
{
    span_list list = {.spans = calloc(region->piece_count, sizeof(span)),
                      .page_bytes = map->page_bytes};
    if (!list.spans)
        return FAIL_NO_MEMORY();
    span range = {.memory = {.name = region->info.name, .base = destination, .size = size},
                  .offset = offset,
                  .skipped = true};
    joined_region_add_spans(region, range, &list);
    flashstore_status status = spans_locate(&list, &store->spaces, SPANS_WRITE);
    if (status == FLASHSTORE_OK)
        status = fill_spans(store, map, &list, &(flashstore_restore_options){0}, &(progress){0},
                            &(flashstore_stats){0});
    free(list.spans);
    return status;
}

typedef struct joiner {
    joined_regions *regions;
    size_t joined_count;
    joined_region *file; /* the file that the last piece joined */
} joiner;

/* Appends a piece to its file. The piece's own entry is left with a `piece_count` of 0. */
static flashstore_status join_piece(void *context, const char *path, const char *name)
{
    joiner *self = context;
    joined_region *file = find(self->regions, path), *piece = find(self->regions, name);
    if (!file)
        return FLASHSTORE_OK;
    if (!piece || piece->piece_count != 1 || file->info.kind == FLASHSTORE_REGION_BLOB ||
        (file != self->file && file->piece_count != 1) || piece == file)
        return FAIL(FLASHSTORE_DAMAGED, "it has no usable '%s' for the file '%s'", name, path);
    region_map **joined = self->regions->joined;
    if (file != self->file) {
        joined[self->joined_count] = file->pieces[0];
        file->pieces = &joined[self->joined_count++];
        self->file = file;
    }
    joined[self->joined_count++] = piece->pieces[0];
    file->piece_count++;
    file->info.size += piece->info.size;
    piece->piece_count = 0;
    return FLASHSTORE_OK;
}

static flashstore_status join_files(flashstore *store, const snapshot_map *map,
                                    const joined_region *tree, joined_regions *regions)
{
    const uint64_t size = tree->info.size;
    if (size > MAX_TREE_BLOB_BYTES)
        return FAIL(FLASHSTORE_DAMAGED, "its blob " TREE_BLOB_NAME " is over 1 GiB");
    void *bytes = malloc(size + 1);
    regions->joined = calloc(map->count, sizeof(region_map *));
    flashstore_status status = bytes && regions->joined
                                   ? joined_region_read(store, map, tree, 0, bytes, size)
                                   : FAIL_NO_MEMORY();
    if (status == FLASHSTORE_OK)
        status = split_files_decode(bytes, size, join_piece, &(joiner){.regions = regions});
    free(bytes);
    TRY(status);
    size_t kept = 0;
    for (size_t i = 0; i < regions->count; i++)
        if (regions->items[i].piece_count > 0)
            regions->items[kept++] = regions->items[i];
    regions->count = kept;
    return FLASHSTORE_OK;
}

flashstore_status joined_regions_load(flashstore *store, const snapshot_map *map,
                                      joined_regions *regions)
{
    if (!(regions->items = calloc(map->count + 1, sizeof(joined_region))))
        return FAIL_NO_MEMORY();
    bool has_pieces = false;
    for (size_t i = 0; i < map->count; i++) {
        regions->items[regions->count++] =
            (joined_region){map->regions[i]->info, &map->regions[i], 1};
        has_pieces |= is_piece_name(map->regions[i]->name);
    }
    /* A program that saves what it restored has the tree blob, but its files are whole. */
    const joined_region *tree = has_pieces ? find(regions, TREE_BLOB_NAME) : NULL;
    return tree && tree->info.kind == FLASHSTORE_REGION_BLOB ? join_files(store, map, tree, regions)
                                                             : FLASHSTORE_OK;
}

void joined_regions_free(joined_regions *regions)
{
    free(regions->items);
    free(regions->joined);
    *regions = (joined_regions){0};
}
