#include "libflashstore/store/commit.h"

#include <time.h>

#include "libflashstore/store/catalog_index.h"
#include "libflashstore/store/objects.h"
#include "libflashstore/store/root.h"
#include "support/array.h"
#include "support/secret.h"

enum {
    MAX_ATTEMPTS = 1000,
    MAX_RESENDS = 3,
    MAX_PAUSE_MICROSECONDS = 200000
};

/* Without packs, a commit lists nothing: it is a store's first. */
static flashstore_status extend_catalog(catalog *list, commit *change)
{
    if (!change->packs)
        return FLASHSTORE_OK;
    for (size_t i = 0; i < change->packs->contents.pack_count; i++)
        TRY(catalog_add_pack(list, &change->packs->contents.packs[i]->summary));
    flashstore_snapshot_info *info = &change->entry.info;
    const catalog_entry *latest = catalog_find(list, info->lineage, FLASHSTORE_LATEST);
    info->generation = latest ? latest->info.generation + 1 : 1;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    info->time_ns = (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
    return catalog_add_entry(list, &change->entry);
}

static bool is_listed(const flashstore *store, const commit *change)
{
    return change->packs ? catalog_find_commit(&store->catalog, change->entry.commit_id) != NULL
                         : store->root.sequence > 0;
}

/* After a swap whose reply was lost. FLASHSTORE_CONFLICT if it did not happen and no longer can. */
static flashstore_status settle_lost_reply(flashstore *store, const commit *change,
                                           const store_root *sent)
{
    uint64_t version_sent = store->record_version;
    flashstore_status status = record_swap(store, sent);
    for (int round = 0; status != FLASHSTORE_OK && round < MAX_RESENDS; round++) {
        if ((status = store_refresh(store)) != FLASHSTORE_OK)
            continue;
        bool moved = store->record_version != version_sent;
        if (moved && !is_listed(store, change))
            return FAIL(FLASHSTORE_CONFLICT, "another writer committed first");
        /* A root that can be read may still not be durable. A swap that succeeds is. */
        status = record_swap(store, moved ? &store->root : sent);
    }
    if (status != FLASHSTORE_OK)
        return FAIL(FLASHSTORE_OUTCOME_UNKNOWN,
                    "outcome unknown: the commit to %s may or may not have happened: %s",
                    store->location, flashstore_error_message());
    return FLASHSTORE_OK;
}

static flashstore_status write_and_swap(flashstore *store, commit *change)
{
    catalog *list = &store->catalog;
    size_t first_pack = list->pack_count;
    TRY(extend_catalog(list, change));
    encoder body = {0};
    uint64_t damage_seen = store->damage_count;
    size_t kept = damage_seen == store->catalog_damage_seen ? catalog_segments_to_keep(list) : 0;
    catalog_encode_segment(&body, list, kept);
    store_root next = store->root;
    next.sequence++;
    TRY(object_store(store, OBJECT_CATALOG, store->root.sequence, &body, &next.catalog));
    change->catalog_bytes += CATALOG_COPIES * next.catalog.tail_bytes;

    /* The only commit point: a crash before it leaves strays, and nothing else. */
    change->swap_sent = true;
    flashstore_status status = record_swap(store, &next);
    if (status == FLASHSTORE_OUTCOME_UNKNOWN) {
        catalog_truncate(list, list->segment_count);
        return settle_lost_reply(store, change, &next);
    }
    TRY(status);
    catalog_set_head(list, kept, &next.catalog);
    store_set_root(store, &next);
    store->catalog_damage_seen = damage_seen;
    if (change->packs)
        catalog_index_adopt(store, first_pack, change->packs);
    return FLASHSTORE_OK;
}

static flashstore_status attempt(flashstore *store, commit *change)
{
    TRY(store_refresh(store));
    if (!change->packs && is_listed(store, change))
        return FAIL(FLASHSTORE_EXISTS, "%s has a catalog already", store->location);
    flashstore_status status = write_and_swap(store, change);
    catalog_truncate(&store->catalog, store->catalog.segment_count);
    return status;
}

/* For a random time, so that writers who collided do not meet again. */
static flashstore_status back_off(int attempts)
{
    uint32_t random;
    TRY(random_fill(&random, sizeof random));
    uint64_t limit =
        smaller(MAX_PAUSE_MICROSECONDS, UINT64_C(500) << smaller((uint64_t)attempts, 10));
    nanosleep(&(struct timespec){.tv_nsec = (long)(random % limit) * 1000}, NULL);
    return FLASHSTORE_OK;
}

flashstore_status store_commit(flashstore *store, commit *change)
{
    TRY(random_fill(change->entry.commit_id, sizeof change->entry.commit_id));
    for (int attempts = 1; attempts <= MAX_ATTEMPTS; attempts++) {
        pthread_mutex_lock(&store->root_lock);
        flashstore_status status = attempt(store, change);
        pthread_mutex_unlock(&store->root_lock);
        if (status != FLASHSTORE_CONFLICT)
            return status;
        TRY(back_off(attempts));
    }
    return FAIL(FLASHSTORE_CONFLICT, "other writers to %s committed first %d times running",
                store->location, MAX_ATTEMPTS);
}

flashstore_status store_commit_first_catalog(flashstore *store)
{
    return store_commit(store, &(commit){0});
}
