/* What the catalog alone can tell: flashstore_list() and flashstore_stat(). */
#include <stdio.h>
#include <stdlib.h>

#include "libflashstore/arguments.h"
#include "libflashstore/store/root.h"
#include "support/array.h"

struct flashstore_listing {
    flashstore_snapshot_info *items; /* each with its own copy of its lineage's name */
    size_t count;
    size_t capacity;
};

static int compare_infos(const void *a, const void *b)
{
    return snapshot_info_compare(a, b);
}

static flashstore_status fill(flashstore *store, const char *lineage, flashstore_listing *listing)
{
    TRY(store_refresh(store));
    for (size_t i = 0; i < store->catalog.entry_count; i++) {
        flashstore_snapshot_info info = store->catalog.entries[i].info;
        if (lineage && strcmp(lineage, info.lineage) != 0)
            continue;
        TRY(ARRAY_RESERVE(listing->items, listing->capacity, listing->count + 1));
        if (!(info.lineage = strdup(info.lineage)))
            return FAIL_NO_MEMORY();
        listing->items[listing->count++] = info;
    }
    if (listing->count)
        qsort(listing->items, listing->count, sizeof *listing->items, compare_infos);
    return FLASHSTORE_OK;
}

static void empty(flashstore_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free((char *)listing->items[i].lineage);
    free(listing->items);
}

flashstore_status flashstore_list(flashstore *store, const char *lineage,
                                  flashstore_listing **listing)
{
    REQUIRE(listing);
    *listing = NULL;
    TRY(store_enter(store));
    flashstore_listing *made = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    pthread_mutex_lock(&store->root_lock);
    flashstore_status status = fill(store, lineage, made);
    pthread_mutex_unlock(&store->root_lock);
    if (status == FLASHSTORE_OK)
        *listing = made;
    else
        flashstore_listing_close(made);
    return status;
}

size_t flashstore_listing_count(const flashstore_listing *listing)
{
    return listing ? listing->count : 0;
}

const flashstore_snapshot_info *flashstore_listing_at(const flashstore_listing *listing,
                                                      size_t index)
{
    return listing && index < listing->count ? &listing->items[index] : NULL;
}

void flashstore_listing_close(flashstore_listing *listing)
{
    if (listing)
        empty(listing);
    free(listing);
}

static void add_up(const flashstore *store, const flashstore_listing *all,
                   flashstore_store_info *info)
{
    const catalog *list = &store->catalog;
    *info = (flashstore_store_info){.format_version = FORMAT_VERSION,
                                    .page_bytes = store->keys->page_bytes,
                                    .sequence = store->root.sequence,
                                    .snapshots = all->count,
                                    .packs = list->pack_count,
                                    .authority_is_behind = store->authority_is_behind};
    hex_text(info->id, store->keys->store_id, STORE_ID_BYTES);
    snprintf(info->storage, sizeof info->storage, "%s",
             store->storage.description ? store->storage.description : "plug-in");
    for (size_t i = 0; i < all->count; i++) {
        info->lineages += i == 0 || strcmp(all->items[i].lineage, all->items[i - 1].lineage) != 0;
        info->logical_bytes += all->items[i].logical_bytes;
        info->stored_bytes += all->items[i].added_bytes;
    }
    for (size_t i = 0; i < list->pack_count; i++)
        info->pages += list->packs[i].page_count;
    for (size_t i = 0; i < list->segment_count; i++)
        info->stored_bytes += CATALOG_COPIES * list->segments[i].reference.tail_bytes;
}

flashstore_status flashstore_stat(flashstore *store, flashstore_store_info *info)
{
    REQUIRE(info);
    TRY(store_enter(store));
    flashstore_listing all = {0};
    flashstore_store_info found;
    pthread_mutex_lock(&store->root_lock);
    flashstore_status status = fill(store, NULL, &all);
    if (status == FLASHSTORE_OK)
        add_up(store, &all, &found);
    pthread_mutex_unlock(&store->root_lock);
    empty(&all);
    TRY(status);
    return STRUCT_OUT(info, &found);
}
