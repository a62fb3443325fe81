#include "libflashstore/store/table_prefetch.h"

#include <stdlib.h>

#include "backends/storage/uring/uring_storage.h"
#include "libflashstore/store/page_lookup.h"
#include "support/thread.h"

enum {
    MIN_MANIFEST_BYTES = 256 << 10
};

typedef struct pack_choice {
    const object_reference *manifest;
    short_ids hints;
} pack_choice;

/* A writer gives all of a snapshot's objects one sequence. Other writers may have used it too, so
 * this takes no more pages than the manifest can list. */
static flashstore_status choose_packs(void *context, const catalog *list, const store_root *root)
{
    (void)root;
    pack_choice *choice = context;
    uint64_t pages = 0;
    for (const catalog_pack *pack = list->packs; pack < list->packs + list->count.packs; pack++) {
        const object_id *id = &pack->summary.reference.id;
        if (pack->is_removed || id->sequence != choice->manifest->id.sequence)
            continue;
        if ((pages += pack->summary.page_count) > choice->manifest->tail_bytes / sizeof(page_id))
            break;
        TRY(short_ids_add(&choice->hints, short_id_of(id)));
    }
    short_ids_sort(&choice->hints);
    return FLASHSTORE_OK;
}

static void *read_tables(void *argument)
{
    const table_prefetch *self = argument;
    cancel_bind((cancel_binding){.scope = self->scope});
    pack_choice choice = {.manifest = &self->manifest};
    pack_index *index = NULL;
    if (store_read_catalog(self->store, AS_LAST_SEEN, choose_packs, &choice) == FLASHSTORE_OK &&
        store_update_index(self->store, &index) == FLASHSTORE_OK)
        IGNORE(store_read_hinted_tables(self->store, &index, &choice.hints));
    pack_index_release(index);
    free(choice.hints.items);
    return NULL;
}

void table_prefetch_start(table_prefetch *self, flashstore *store, const object_reference *manifest)
{
    *self = (table_prefetch){.store = store, .manifest = *manifest, .scope = cancel_current()};
    self->has_thread =
        manifest->tail_bytes >= MIN_MANIFEST_BYTES && uring_storage_is_on_tmpfs(&store->storage) &&
        thread_start(&self->thread, "flashstore-work", read_tables, self) == FLASHSTORE_OK;
}

void table_prefetch_finish(table_prefetch *self)
{
    if (self->has_thread)
        thread_join(self->thread);
    self->has_thread = false;
}
