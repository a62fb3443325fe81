#include "libflashstore/kv/tier/removed.h"

enum {
    SINCE_LISTING = 1 /* in a removed page's `flags`: the last listing may lack a pack with it */
};

flashstore_status tier_note_removed(kv_tier *tier, const kv_name *name)
{
    kv_index *removed = &tier->removed;
    if (tier->settings.is_read_only)
        return FLASHSTORE_OK;
    uint32_t entry = kv_index_find(removed, name);
    if (entry == NO_ENTRY)
        TRY(kv_index_add(removed, &(kv_label){.name = *name}, &entry));
    removed->entries[entry].flags = SINCE_LISTING;
    return FLASHSTORE_OK;
}

void tier_note_listing_begun(kv_tier *tier)
{
    for (uint32_t i = 0; i < tier->removed.count; i++)
        tier->removed.entries[i].flags = 0;
}

bool tier_take_removed(kv_tier *tier, kv_index *taken)
{
    if (tier->removed.count == 0)
        return false;
    kv_index empty;
    flashstore_status status = kv_index_init(&empty, NO_ENTRY);
    error_keep(&tier->flush_error, status);
    if (status != FLASHSTORE_OK)
        return false;
    *taken = tier->removed;
    tier->removed = empty;
    for (const kv_entry *entry = taken->entries; entry < taken->entries + taken->count; entry++)
        if (entry->flags == SINCE_LISTING)
            error_keep(&tier->flush_error, tier_note_removed(tier, &entry->label.name));
    return true;
}
