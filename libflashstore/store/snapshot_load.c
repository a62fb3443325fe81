#include "libflashstore/store/snapshot_load.h"

#include "libflashstore/store/damage.h"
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

static flashstore_status apply_chain(loaded_chain *chain, resolved_snapshot *snapshot)
{
    if (reference_is_null(&chain->links[chain->count]))
        resolved_snapshot_clear(snapshot);
    if (snapshot->chain.length + chain->count > MAX_MANIFEST_CHAIN)
        return FAIL(FLASHSTORE_DAMAGED, "its chain of manifests is too long");
    while (chain->count > 0) {
        size_t oldest = chain->count - 1;
        loaded_object *loaded = &chain->loaded[oldest];
        flashstore_status status = manifest_apply(&loaded->body, &snapshot->map);
        if (status != FLASHSTORE_OK)
            return fail_on_object(status, &loaded->name);
        manifest_chain_extend(&snapshot->chain, &chain->links[oldest],
                              reference_is_null(&chain->links[oldest + 1]));
        loaded_object_free(loaded);
        chain->count = oldest;
    }
    return FLASHSTORE_OK;
}

flashstore_status snapshot_resolve(flashstore *store, manifest_reader *ahead,
                                   const object_reference *manifest, resolved_snapshot *snapshot)
{
    loaded_chain chain;
    flashstore_status status = manifest_reader_take(ahead, manifest, &chain);
    if (status == FLASHSTORE_OK)
        status = loaded_chain_read(&store->objects, &chain, &snapshot->chain.head);
    if (status == FLASHSTORE_OK)
        status = apply_chain(&chain, snapshot);
    loaded_chain_free(&chain);
    if (status != FLASHSTORE_OK)
        resolved_snapshot_clear(snapshot);
    return status;
}

flashstore_status snapshot_load(flashstore *store, manifest_reader *ahead,
                                const object_reference *manifest, resolved_snapshot *snapshot)
{
    flashstore_status status = snapshot_resolve(store, ahead, manifest, snapshot);
    if (status == FLASHSTORE_DAMAGED)
        store_record_damage_unless_dropped(store, OBJECT_MANIFEST, &manifest->id);
    return status;
}
