#include "libflashstore/store/newest.h"

#include <stdlib.h>

#include "libflashstore/pipeline/transfer.h"
#include "libflashstore/store/refusal.h"
#include "libflashstore/store/root.h"
#include "support/array.h"

enum {
    MOST_RELISTED_OBJECTS = 1000 /* one page of an S3 listing */
};

/* A catalog is named for the root that its writer had read, so there was such a root. */
static flashstore_status find_shown_sequence(flashstore *store)
{
    object_list found = {0};
    flashstore_status status = storage_list(&store->storage, OBJECT_CATALOG, &found);
    uint64_t shown = 0;
    for (size_t i = 0; i < found.count; i++) {
        object_id id = object_id_of(OBJECT_CATALOG, &found.objects[i].name);
        if (memcmp(id.authority, store->keys->authority_id, AUTHORITY_ID_BYTES) == 0)
            shown = larger(shown, id.sequence);
    }
    free(found.objects);
    TRY(status);
    store->shown_sequence = shown;
    store->is_slow_to_list = found.count > MOST_RELISTED_OBJECTS;
    return FLASHSTORE_OK;
}

/* The listing comes first, so that a current authority knows all that it shows. */
flashstore_status store_refresh_and_compare(flashstore *store)
{
    if (!store->keys->is_imported && !store->is_slow_to_list)
        TRY(find_shown_sequence(store));
    TRY(store_refresh(store));
    store->authority_is_behind = store->root.sequence < store->shown_sequence;
    return FLASHSTORE_OK;
}

flashstore_status store_refresh_newest(flashstore *store)
{
    TRY(store_refresh_and_compare(store));
    return store->authority_is_behind ? refuse_authority_behind(store) : FLASHSTORE_OK;
}
