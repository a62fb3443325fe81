#include "libflashstore/store/objects.h"

#include <stdlib.h>

#include "format/tail.h"
#include "support/array.h"
#include "support/secret.h"

flashstore_status object_load_copy(const flashstore *store, object_kind kind,
                                   const object_reference *reference, unsigned copy,
                                   loaded_object *loaded)
{
    loaded->name = object_name_of(kind, &reference->id, copy);
    loaded->size = reference->tail_bytes;
    loaded->bytes = malloc(loaded->size);
    if (!loaded->bytes)
        return FAIL_NO_MEMORY();
    array_expect_use(loaded->bytes, loaded->size);
    flashstore_status status = storage_read(&store->storage, &loaded->name, reference->data_bytes,
                                            loaded->bytes, loaded->size);
    if (status == FLASHSTORE_OK)
        status = tail_open(store->keys, kind, reference, loaded->bytes, &loaded->body);
    if (status == FLASHSTORE_OK)
        return FLASHSTORE_OK;
    loaded_object_free(loaded);
    return fail_on_object(status, &loaded->name);
}

flashstore_status object_load(const flashstore *store, object_kind kind,
                              const object_reference *reference, loaded_object *loaded)
{
    kept_error failure = {0};
    for (unsigned copy = 0; copy < object_copies(kind); copy++) {
        flashstore_status status = object_load_copy(store, kind, reference, copy, loaded);
        if (status == FLASHSTORE_OK)
            return FLASHSTORE_OK;
        /* A copy that could not be reached may be good, so that outweighs damage to the other. */
        if (status != FLASHSTORE_DAMAGED)
            failure.status = FLASHSTORE_OK;
        error_keep(&failure, status);
    }
    return flashstore_fail(failure.status, "%s%s", failure.message,
                           failure.status == FLASHSTORE_DAMAGED && object_copies(kind) > 1
                               ? ", and its copy is no better"
                               : "");
}

void loaded_object_free(loaded_object *loaded)
{
    uint8_t *bytes = loaded->bytes;
    loaded->bytes = NULL;
    if (bytes)
        secret_wipe(bytes, loaded->size);
    free(bytes);
}

static flashstore_status put_copies(const flashstore_storage *storage, object_kind kind,
                                    const object_reference *reference, const encoder *tail)
{
    flashstore_piece piece = {0, tail->bytes, tail->size};
    transfer puts[CATALOG_COPIES];
    transfer_queue queue;
    transfer_queue_init(&queue, storage);
    for (unsigned copy = 0; copy < object_copies(kind); copy++) {
        puts[copy] = (transfer){.request = {.pieces = &piece, .piece_count = 1},
                                .name = object_name_of(kind, &reference->id, copy)};
        transfer_start(&queue, storage->put, &puts[copy]);
    }
    kept_error failure = {0};
    for (flashstore_status outcome; transfer_collect(&queue, true, &outcome);)
        error_keep(&failure, outcome);
    transfer_queue_free(&queue);
    if (failure.status != FLASHSTORE_OK)
        storage_abandon(storage, kind, reference);
    return error_raise(&failure);
}

flashstore_status object_store(const flashstore *store, object_kind kind, uint64_t sequence,
                               encoder *body, object_reference *reference)
{
    flashstore_status status = tail_seal(
        store->keys, &(object_draft){.kind = kind, .sequence = sequence}, body, reference);
    if (status == FLASHSTORE_OK)
        status = put_copies(&store->storage, kind, reference, body);
    free(body->bytes);
    *body = (encoder){0};
    return status;
}
