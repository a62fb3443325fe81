#include "libflashstore/store/refill.h"

#include <stdlib.h>

#include "format/segment.h"
#include "libflashstore/store/objects.h"
#include "libflashstore/store/reserve.h"
#include "libflashstore/store/root.h"
#include "support/clock.h"
#include "support/secret.h"

/* Hosts that share an authority may each have a folder at the same path, and a mount may come back.
 * So the store's earlier blank catalogs count as nothing. */
static bool holds_nothing(const flashstore *store, const object_list *found)
{
    for (size_t i = 0; i < found->count; i++) {
        object_kind kind = found->objects[i].kind;
        object_id id = object_id_of(kind, &found->objects[i].name);
        if (!keyring_knows_authority(store->keys, id.authority) ||
            !(kind == OBJECT_RESERVE || (kind == OBJECT_CATALOG && catalog_id_is_blank(&id))))
            return false;
    }
    return true;
}

static flashstore_status write_empty_catalog(flashstore *store, store_root *root)
{
    catalog list = {.state = {.sequence = ++root->sequence, .time_ns = (int64_t)clock_wall_ns()}};
    memcpy(list.state.kv_salt, root->kv_salt, KV_SALT_BYTES);
    catalog_commit own = {.sequence = root->sequence};
    TRY(random_fill(&own.id, sizeof own.id));
    list.state.collection = own.id;
    flashstore_status status = catalog_add_commit(&list, &own);
    if (status == FLASHSTORE_OK) {
        encoder body = {0};
        segment_encode(&body, &list, 0);
        status = catalog_store(store, &list, root->sequence - 1, &body, &root->catalog);
    }
    catalog_free(&list);
    return status;
}

static flashstore_status commit_empty_catalog(flashstore *store, store_root *root)
{
    TRY(write_empty_catalog(store, root));
    flashstore_status status = record_swap(store, store->keys, root);
    if (status == FLASHSTORE_OUTCOME_UNKNOWN)
        return FLASHSTORE_CONFLICT;
    if (status == FLASHSTORE_OK)
        reserve_replenish(store, root->sequence);
    else
        storage_abandon(&store->storage, OBJECT_CATALOG, &root->catalog);
    return status;
}

flashstore_status store_refill(flashstore *store)
{
    store_root root;
    TRY(record_refresh(store, &root));
    if (!catalog_id_is_blank(&root.catalog.id))
        return FLASHSTORE_ROLLED_BACK;
    object_list found = {0};
    flashstore_status status = objects_list(&store->storage, &found);
    object_name head = object_name_of(OBJECT_CATALOG, &root.catalog.id, 0);
    if (status == FLASHSTORE_OK && !object_list_find(&found, &head))
        status = holds_nothing(store, &found) ? commit_empty_catalog(store, &root)
                                              : FLASHSTORE_ROLLED_BACK;
    free(found.objects);
    return status;
}
