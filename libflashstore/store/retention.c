#include "libflashstore/store/retention.h"

#include "support/clock.h"

static bool is_recent(const flashstore_retention *policy, int64_t time_ns, int64_t now_ns)
{
    /* A snapshot from a clock that runs ahead counts as recent. */
    return policy->keep_seconds > 0 &&
           (time_ns >= now_ns || clock_is_within(time_ns, now_ns, policy->keep_seconds));
}

flashstore_status retention_apply(catalog *list, const char *lineage,
                                  const flashstore_retention *policy, flashstore_listing *forgotten)
{
    if (!retention_is_set(policy))
        return FLASHSTORE_OK;
    uint64_t newer = 0;
    for (size_t i = list->count.entries; i-- > 0;) {
        const catalog_entry *entry = &list->entries[i];
        if (!entry_is_snapshot(entry) || strcmp(lineage, entry->info.lineage) != 0)
            continue;
        bool stays = newer == 0 || entry->info.is_pinned || newer < policy->keep_last ||
                     is_recent(policy, entry->info.time_ns, list->state.time_ns);
        newer++;
        if (stays)
            continue;
        if (forgotten)
            TRY(listing_add(forgotten, &entry->info));
        /* The newest snapshot stays, so the catalog still knows the lineage's last generation. */
        TRY(catalog_remove(list, (catalog_removal){.position = (uint32_t)i}));
    }
    return FLASHSTORE_OK;
}
