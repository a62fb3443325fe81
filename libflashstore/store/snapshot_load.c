#include "libflashstore/store/snapshot_load.h"

#include <inttypes.h>

#include "libflashstore/arguments.h"
#include "libflashstore/store/catalog_index.h"
#include "libflashstore/store/objects.h"
#include "libflashstore/store/root.h"

resolved_snapshot resolved_snapshot_empty(const flashstore *store)
{
    return (resolved_snapshot){.map.page_bytes = store->keys->page_bytes};
}

void resolved_snapshot_clear(resolved_snapshot *snapshot)
{
    snapshot_map_clear(&snapshot->map);
    snapshot->chain = (manifest_chain){0};
}

flashstore_status snapshot_resolve(flashstore *store, const object_reference *manifest,
                                   resolved_snapshot *snapshot)
{
    loaded_object loaded[MAX_MANIFEST_CHAIN];
    object_reference chain[MAX_MANIFEST_CHAIN + 1] = {*manifest};
    size_t count = 0;
    flashstore_status status = FLASHSTORE_OK;
    while (status == FLASHSTORE_OK && !reference_is_null(&chain[count]) &&
           !reference_equal(&chain[count], &snapshot->chain.head)) {
        status = count < MAX_MANIFEST_CHAIN
                     ? object_load(store, OBJECT_MANIFEST, &chain[count], &loaded[count])
                     : FAIL(FLASHSTORE_DAMAGED, "its chain of manifests is too long");
        if (status == FLASHSTORE_OK) {
            chain[count + 1] = manifest_decode_parent(&loaded[count].body);
            count++;
        }
    }
    if (reference_is_null(&chain[count]))
        resolved_snapshot_clear(snapshot);
    while (count-- > 0) {
        if (status == FLASHSTORE_OK &&
            (status = manifest_apply(&loaded[count].body, &snapshot->map)) != FLASHSTORE_OK)
            status = fail_on_object(status, &loaded[count].name);
        manifest_chain_extend(&snapshot->chain, &chain[count],
                              reference_is_null(&chain[count + 1]));
        loaded_object_free(&loaded[count]);
    }
    if (status == FLASHSTORE_DAMAGED)
        store_note_damage(store, NO_PACK);
    if (status != FLASHSTORE_OK)
        resolved_snapshot_clear(snapshot);
    return status;
}

static flashstore_status copy_entry(const flashstore *store, const char *lineage,
                                    uint64_t generation, catalog_entry *entry)
{
    const catalog_entry *found = catalog_find(&store->catalog, lineage, generation);
    if (found) {
        *entry = *found;
        entry->info.lineage = lineage;
        return FLASHSTORE_OK;
    }
    const catalog_entry *latest = catalog_find(&store->catalog, lineage, FLASHSTORE_LATEST);
    if (!latest)
        return FAIL(FLASHSTORE_NOT_FOUND, "%s has no lineage '%s'", store->location, lineage);
    return FAIL(FLASHSTORE_NOT_FOUND,
                "lineage '%s' has no generation %" PRIu64 ": its latest is %" PRIu64, lineage,
                generation, latest->info.generation);
}

flashstore_status store_find_snapshot(flashstore *store, const char *lineage, uint64_t generation,
                                      catalog_entry *entry)
{
    TRY(check_name("lineage", lineage, FLASHSTORE_MAX_LINEAGE_NAME_BYTES));
    pthread_mutex_lock(&store->root_lock);
    flashstore_status status = store_refresh(store);
    if (status == FLASHSTORE_OK)
        status = copy_entry(store, lineage, generation, entry);
    pthread_mutex_unlock(&store->root_lock);
    return status;
}

flashstore_status store_load_index(flashstore *store)
{
    pthread_mutex_lock(&store->root_lock);
    /* After a refresh that failed halfway, the catalog can be shorter than the index. */
    const catalog *list = &store->catalog;
    bool is_whole =
        list->segment_count > 0 &&
        reference_equal(&list->segments[list->segment_count - 1].reference, &store->root.catalog);
    flashstore_status status = is_whole ? FLASHSTORE_OK : store_refresh(store);
    if (status == FLASHSTORE_OK)
        status = catalog_index_update(store);
    pthread_mutex_unlock(&store->root_lock);
    return status;
}

flashstore_status fail_on_snapshot(flashstore_status status, const char *verb,
                                   const flashstore_snapshot_info *info)
{
    if (status == FLASHSTORE_OK)
        return FLASHSTORE_OK;
    return flashstore_fail(status, "cannot %s %s@%" PRIu64 ": %s", verb, info->lineage,
                           info->generation, flashstore_error_message());
}
