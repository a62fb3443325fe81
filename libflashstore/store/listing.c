#include "libflashstore/store/listing.h"

#include <stdlib.h>

#include "libflashstore/arguments.h"
#include "libflashstore/store/internal.h"
#include "support/array.h"

flashstore_status listing_add(flashstore_listing *listing, const flashstore_snapshot_info *info)
{
    TRY(ARRAY_RESERVE(listing->items, listing->capacity, listing->count + 1));
    flashstore_snapshot_info copy = *info;
    if (!snapshot_info_detach(&copy, 0))
        return FAIL_NO_MEMORY();
    listing->items[listing->count++] = copy;
    return FLASHSTORE_OK;
}

static int compare_infos(const void *a, const void *b)
{
    return snapshot_info_compare(a, b);
}

void listing_sort(flashstore_listing *listing)
{
    if (listing->count)
        qsort(listing->items, listing->count, sizeof *listing->items, compare_infos);
}

void listing_clear(flashstore_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free((void *)listing->items[i].labels); /* the allocation starts with them */
    free(listing->items);
    *listing = (flashstore_listing){0};
}

flashstore_status listing_fill(flashstore *store, const char *lineage, flashstore_listing *listing)
{
    TRY(root_refresh(store));
    for (size_t i = 0; i < store->state->catalog.count.entries; i++) {
        const catalog_entry *entry = &store->state->catalog.entries[i];
        if (entry_is_snapshot(entry) && (!lineage || strcmp(lineage, entry->info.lineage) == 0))
            TRY(listing_add(listing, &entry->info));
    }
    listing_sort(listing);
    return FLASHSTORE_OK;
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
    store_lock(store);
    flashstore_status status = listing_fill(store, lineage, made);
    store_unlock(store);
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
        listing_clear(listing);
    free(listing);
}
