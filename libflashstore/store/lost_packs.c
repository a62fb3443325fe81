#include "libflashstore/store/lost_packs.h"

#include <stdlib.h>

#include "libflashstore/pipeline/transfer.h"
#include "libflashstore/store/damage.h"
#include "libflashstore/store/root.h"

static bool is_lost(const object_list *listed, const object_reference *pack)
{
    object_name name = object_name_of(OBJECT_PACK, &pack->id, 0);
    const listed_object *found = object_list_find(listed, &name);
    return !found || found->size < reference_object_bytes(pack);
}

flashstore_status store_look_for_lost_packs(flashstore *store, const snapshot_part *parts,
                                            size_t part_count)
{
    catalog list = {0};
    object_list listed = {0};
    store_lock(store);
    flashstore_status status = catalog_copy(&list, &store->catalog);
    pthread_mutex_unlock(&store->root_lock);
    if (status == FLASHSTORE_OK)
        status = storage_list(&store->storage, OBJECT_PACK, &listed);
    for (size_t i = 0; status == FLASHSTORE_OK && i < list.count.packs; i++) {
        const object_reference *pack = &list.packs[i].summary.reference;
        if (!list.packs[i].is_removed && is_lost(&listed, pack) &&
            !store_suspects(store, &pack->id) && !store_has_dropped(store, OBJECT_PACK, &pack->id))
            store_record_damage(store, &pack->id);
    }
    for (size_t part = 0; status == FLASHSTORE_OK && part < part_count; part++)
        for (size_t i = 0; i < parts[part].pack_count; i++)
            if (is_lost(&listed, &parts[part].packs[i].reference))
                store_suspect(store, &parts[part].packs[i].reference.id);
    free(listed.objects);
    catalog_free(&list);
    return status;
}
