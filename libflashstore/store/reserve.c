#include "libflashstore/store/reserve.h"

#include <stdlib.h>

#include "libflashstore/pipeline/objects.h"
#include "libflashstore/store/internal.h"

flashstore_status reserve_create(const flashstore *store, uint64_t sequence)
{
    /* Once sealed, zeros do not compress. */
    encoder body = {.bytes = calloc(1, RESERVE_BYTES),
                    .size = RESERVE_BYTES - TRAILER_BYTES,
                    .capacity = RESERVE_BYTES};
    return body.bytes ? object_put(&store->objects, OBJECT_RESERVE, sequence, &body,
                                   &(object_reference){0})
                      : FAIL_NO_MEMORY();
}

void reserve_replenish(const flashstore *store, uint64_t sequence)
{
    kept_error before;
    error_message_save(&before);
    object_list found = {0};
    if (storage_list(&store->storage, OBJECT_RESERVE, &found) == FLASHSTORE_OK && found.count == 0)
        IGNORE(reserve_create(store, sequence));
    free(found.objects);
    error_message_restore(&before);
}

/* No root can refer to such a catalog again, and a reader that misses it reads the root anew. */
static bool is_superseded(const flashstore *store, const object_id *id)
{
    return id->sequence < store->state->root.sequence &&
           !catalog_refers_to(&store->state->catalog, OBJECT_CATALOG, id);
}

static flashstore_status remove_superseded(flashstore *store, bool with_reserve, object_list *found)
{
    if (with_reserve)
        TRY(storage_list(&store->storage, OBJECT_RESERVE, found));
    TRY(storage_list(&store->storage, OBJECT_CATALOG, found));
    size_t count = 0;
    store_lock(store);
    flashstore_status status = root_refresh(store);
    for (size_t i = 0; status == FLASHSTORE_OK && i < found->count; i++) {
        const listed_object *object = &found->objects[i];
        object_id id = object_id_of(object->kind, &object->name);
        if (keyring_knows_authority(store->keys, id.authority) &&
            (object->kind == OBJECT_RESERVE || is_superseded(store, &id)))
            found->objects[count++] = *object;
    }
    store_unlock(store);
    TRY(status);
    return objects_remove(&store->storage, found->objects, count);
}

flashstore_status store_remove_superseded(flashstore *store, bool with_reserve)
{
    object_list found = {0};
    flashstore_status status = remove_superseded(store, with_reserve, &found);
    free(found.objects);
    return status;
}
