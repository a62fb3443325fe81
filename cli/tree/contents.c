#include "tree/contents.h"

#include "tree/tree_blob.h"

#include <stdlib.h>
#include <string.h>

static bool is_tree_blob(const flashstore_region_info *region)
{
    return region->kind == FLASHSTORE_REGION_BLOB && strcmp(region->name, TREE_BLOB_NAME) == 0;
}

static flashstore_status read_tree_blob(const flashstore_snapshot *snapshot, file_tree *metadata)
{
    const flashstore_region_info *blob = flashstore_snapshot_region_find(snapshot, TREE_BLOB_NAME);
    if (!blob || !is_tree_blob(blob))
        return FLASHSTORE_OK;
    if (blob->size > TREE_BLOB_MOST_BYTES)
        return FAIL(FLASHSTORE_DAMAGED, "the snapshot's blob " TREE_BLOB_NAME " is over 1 GiB");

    uint8_t *bytes = malloc(blob->size + 1);
    if (!bytes)
        return FAIL_NO_MEMORY();
    flashstore_status status = flashstore_snapshot_read(snapshot, blob->name, 0, bytes, blob->size);
    if (status == FLASHSTORE_OK)
        status = tree_blob_decode(bytes, blob->size, metadata);
    free(bytes);
    return status;
}

/* Puts the pieces after the file's own region, and adds their sizes to its own. */
static flashstore_status place_pieces(const flashstore_snapshot *snapshot, tree_entry *file)
{
    for (size_t i = 0; i < file->pieces.count; i++) {
        file_piece *piece = &file->pieces.items[i];
        const flashstore_region_info *region =
            flashstore_snapshot_region_find(snapshot, piece->region);
        if (!region || region->size > INT64_MAX - file->size ||
            file->region_kind == FLASHSTORE_REGION_BLOB)
            return FAIL(FLASHSTORE_DAMAGED, "the snapshot has no usable \"%s\" for the file \"%s\"",
                        piece->region, file->path);
        piece->offset = file->size;
        piece->size = region->size;
        file->size += region->size;
    }
    return FLASHSTORE_OK;
}

static bool is_piece(const flashstore_region_info *region, const file_tree *metadata)
{
    return metadata->count > 0 &&
           strncmp(region->name, PIECE_NAME_PREFIX, strlen(PIECE_NAME_PREFIX)) == 0;
}

static flashstore_status add_region(const flashstore_snapshot *snapshot,
                                    const flashstore_region_info *region, const file_tree *metadata,
                                    file_tree *tree)
{
    size_t length = strlen(region->name);
    const tree_entry *known = tree_find(metadata, region->name, length);
    if (known && entry_is_folder(known))
        return FAIL(FLASHSTORE_DAMAGED, "the snapshot has \"%s\" both as a folder and as a region",
                    region->name);
    tree_entry entry = known ? *known : (tree_entry){0};
    entry.region_kind = region->kind;
    entry.size = region->size;
    TRY(tree_add(tree, entry, region->name, length, NULL));
    return place_pieces(snapshot, &tree->entries[tree->count - 1]);
}

static flashstore_status combine(const flashstore_snapshot *snapshot, const file_tree *metadata,
                                 file_tree *tree)
{
    const flashstore_region_info *region;
    for (size_t i = 0; (region = flashstore_snapshot_region_at(snapshot, i)); i++)
        if (!is_tree_blob(region) && !is_piece(region, metadata))
            TRY(add_region(snapshot, region, metadata, tree));

    for (size_t i = 0; i < metadata->count; i++) {
        const tree_entry *entry = &metadata->entries[i];
        if (entry_is_folder(entry))
            TRY(tree_add(tree, *entry, entry->path, strlen(entry->path), NULL));
    }
    tree_sort(tree);
    return FLASHSTORE_OK;
}

flashstore_status contents_open(flashstore *store, const snapshot_name *name,
                                snapshot_contents *contents)
{
    TRY(snapshot_name_open(name, store, &contents->snapshot));
    contents->info = flashstore_snapshot_describe(contents->snapshot);

    file_tree metadata = {0};
    flashstore_status status = read_tree_blob(contents->snapshot, &metadata);
    if (status == FLASHSTORE_OK)
        status = combine(contents->snapshot, &metadata, &contents->tree);
    tree_free(&metadata);
    return status;
}

uint64_t contents_changed_bytes(const snapshot_contents *from, const snapshot_contents *to,
                                const tree_entry *file)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i <= file->pieces.count; i++)
        bytes += flashstore_snapshot_changed_bytes(
            from->snapshot, to->snapshot, pieces_at(&file->pieces, i, file->path, 0).region);
    return bytes;
}

void contents_close(snapshot_contents *contents)
{
    tree_free(&contents->tree);
    if (contents->snapshot)
        flashstore_snapshot_close(contents->snapshot);
    *contents = (snapshot_contents){0};
}
