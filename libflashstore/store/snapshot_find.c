#include "libflashstore/store/snapshot_find.h"

#include <inttypes.h>

#include "libflashstore/arguments.h"
#include "libflashstore/store/internal.h"

enum {
    MAX_READS_OF_NEWEST = 20
};

flashstore_status fail_no_snapshot(const flashstore *store, const char *lineage,
                                   uint64_t generation)
{
    const catalog_entry *latest = catalog_find(&store->state->catalog, lineage, FLASHSTORE_LATEST);
    uint64_t last = catalog_last_generation(&store->state->catalog, lineage);
    if (last == 0)
        return FAIL(FLASHSTORE_NOT_FOUND, "%s has no lineage '%s'", store->location, lineage);
    if (!latest)
        return FAIL(FLASHSTORE_NOT_FOUND, "every snapshot of lineage '%s' was forgotten", lineage);
    return FAIL(FLASHSTORE_NOT_FOUND,
                "lineage '%s' has no generation %" PRIu64 "%s: its latest is %" PRIu64, lineage,
                generation, generation <= last ? ", which was forgotten" : "",
                latest->info.generation);
}

static void copy_entry(const catalog_entry *entry, const char *lineage, uint32_t rank,
                       found_snapshot *found)
{
    catalog_rank own = rank < entry->info.rank_count ? entry->ranks[rank] : (catalog_rank){0};
    *found = (found_snapshot){.info = entry->info, .id = entry->id, .manifest = own.manifest};
    memcpy(found->numbered_by, entry->numbered_by, sizeof found->numbered_by);
    found->info.lineage = lineage;
    found->info.labels = NULL;
    found->info.label_count = 0;
    found->info.rank = rank;
    found->info.region_count = own.region_count;
    found->info.logical_bytes = own.logical_bytes;
}

/* By its id or, if that is NULL, its generation. `labels` may be NULL. */
static flashstore_status find(flashstore *store, const char *lineage, const random_id *id,
                              uint64_t generation, uint32_t rank, found_snapshot *found,
                              label_set *labels)
{
    TRY(check_name("lineage", lineage, FLASHSTORE_MAX_LINEAGE_NAME_BYTES));
    store_lock(store);
    bool wants_newest = !id && generation == FLASHSTORE_LATEST;
    flashstore_status status = wants_newest ? root_refresh_newest(store) : root_refresh(store);
    if (status == FLASHSTORE_OK && !id && !wants_newest &&
        generation > catalog_last_generation(&store->state->catalog, lineage))
        status = root_refresh_newest(store);
    const catalog_entry *entry = id ? catalog_find_id(&store->state->catalog, lineage, id)
                                    : catalog_find(&store->state->catalog, lineage, generation);
    if (status == FLASHSTORE_OK && entry) {
        copy_entry(entry, lineage, rank, found);
        found->is_newest = !id && generation == FLASHSTORE_LATEST;
        if (labels) {
            label_set_take(labels, &entry->info);
            label_set_lend(labels, &found->info);
        }
    } else if (status == FLASHSTORE_OK) {
        status = id ? FAIL(FLASHSTORE_NOT_FOUND, "%s lacks that snapshot", store->location)
                    : fail_no_snapshot(store, lineage, generation);
    }
    found->last_generation = catalog_last_generation(&store->state->catalog, lineage);
    store_unlock(store);
    return status;
}

flashstore_status store_find_snapshot(flashstore *store, const char *lineage, uint64_t generation,
                                      uint32_t rank, found_snapshot *found)
{
    return find(store, lineage, NULL, generation, rank, found, NULL);
}

flashstore_status store_find_labelled_snapshot(flashstore *store, const char *lineage,
                                               uint64_t generation, uint32_t rank,
                                               found_snapshot *found, label_set *labels)
{
    return find(store, lineage, NULL, generation, rank, found, labels);
}

flashstore_status store_find_snapshot_id(flashstore *store, const char *lineage,
                                         const random_id *id, uint32_t rank, found_snapshot *found)
{
    return find(store, lineage, id, 0, rank, found, NULL);
}

static bool was_forgotten(flashstore *store, const found_snapshot *snapshot)
{
    kept_error before;
    error_message_save(&before);
    found_snapshot again;
    flashstore_status status =
        store_find_snapshot_id(store, snapshot->info.lineage, &snapshot->id, 0, &again);
    error_message_restore(&before);
    return status == FLASHSTORE_NOT_FOUND;
}

flashstore_status fail_reading(flashstore *store, flashstore_status status, const char *verb,
                               const found_snapshot *snapshot)
{
    if ((is_loss(status) || status == FLASHSTORE_NOT_FOUND) && was_forgotten(store, snapshot)) {
        store->notes->reads_too_slowly = true;
        status = snapshot->is_newest ? FAIL(FLASHSTORE_CONFLICT,
                                            "it was forgotten meanwhile: open the newest again")
                                     : FAIL(FLASHSTORE_NOT_FOUND, "it was forgotten meanwhile");
    }
    return fail_on_snapshot(status, verb, &snapshot->info);
}

bool should_read_newer(flashstore *store, flashstore_status status, const found_snapshot *snapshot,
                       int attempts)
{
    return status == FLASHSTORE_CONFLICT && attempts < MAX_READS_OF_NEWEST && snapshot->is_newest &&
           was_forgotten(store, snapshot);
}

flashstore_status fail_on_snapshot(flashstore_status status, const char *verb,
                                   const flashstore_snapshot_info *info)
{
    if (status == FLASHSTORE_OK)
        return FLASHSTORE_OK;
    return flashstore_fail(status, "cannot %s %s@%" PRIu64 ": %s", verb, info->lineage,
                           info->generation, flashstore_error_message());
}
