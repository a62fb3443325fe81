#include "libflashstore/pipeline/objects.h"

#include <stdlib.h>

#include "libflashstore/pipeline/object_checksum.h"
#include "support/array.h"
#include "support/secret.h"

enum {
    /* The size of an object that was only listed is not authenticated. */
    MOST_FOUND_TAIL_BYTES = 1 << 30,
    FIRST_READ_BYTES = 256 << 10 /* so most tails need only one read */
};

/* Reads the last `size` bytes of an object. `loaded` has its name. */
static flashstore_status read_end(const sealed_storage *objects, uint64_t object_bytes, size_t size,
                                  loaded_object *loaded)
{
    loaded->size = size;
    if (!(loaded->bytes = malloc(size)))
        return FAIL_NO_MEMORY();
    array_advise_huge_pages(loaded->bytes, size);
    return storage_read(objects->storage, &loaded->name, object_bytes - size, loaded->bytes, size);
}

flashstore_status object_load_copy(const sealed_storage *objects, object_kind kind,
                                   const object_reference *reference, unsigned copy,
                                   loaded_object *loaded)
{
    loaded->name = object_name_of(kind, &reference->id, copy);
    flashstore_status status =
        read_end(objects, reference_object_bytes(reference), reference->tail_bytes, loaded);
    if (status == FLASHSTORE_OK)
        status = tail_open(objects->keys, kind, reference, loaded->bytes, &loaded->body);
    if (status == FLASHSTORE_OK)
        return FLASHSTORE_OK;
    loaded_object_free(loaded);
    return fail_on_object(status, &loaded->name);
}

static flashstore_status require_trailer(const listed_object *object)
{
    return object->size >= TRAILER_BYTES
               ? FLASHSTORE_OK
               : FAIL(FLASHSTORE_DAMAGED, "it is too short to have a trailer");
}

static flashstore_status decode_trailer(const flashstore_storage *storage,
                                        const listed_object *object, const uint8_t *bytes,
                                        trailer *end)
{
    kept_error refusal = {0};
    error_keep(&refusal, trailer_decode(bytes, end));
    /* Only the checksum can tell a later version from a damaged version field. */
    if (refusal.status != FLASHSTORE_UNSUPPORTED)
        return error_raise(&refusal);
    uint8_t *buffer = malloc(CHECKSUM_READ_BYTES);
    flashstore_status status =
        buffer ? object_check_sum(storage, object, end, buffer, CHECKSUM_READ_BYTES)
               : FAIL_NO_MEMORY();
    free(buffer);
    return status == FLASHSTORE_OK ? error_raise(&refusal) : status;
}

flashstore_status object_read_trailer(const flashstore_storage *storage,
                                      const listed_object *object, trailer *end)
{
    uint8_t bytes[TRAILER_BYTES];
    TRY(require_trailer(object));
    TRY(storage_read(storage, &object->name, object->size - sizeof bytes, bytes, sizeof bytes));
    return decode_trailer(storage, object, bytes, end);
}

static flashstore_status open_found(const sealed_storage *objects, const listed_object *found,
                                    uint64_t most_tail_bytes, object_reference *reference,
                                    loaded_object *loaded)
{
    trailer end;
    TRY(require_trailer(found));
    TRY(read_end(objects, found->size, min_u64(found->size, FIRST_READ_BYTES), loaded));
    TRY(decode_trailer(objects->storage, found, loaded->bytes + loaded->size - TRAILER_BYTES,
                       &end));
    if (memcmp(end.store_id, objects->keys->store_id, STORE_ID_BYTES) != 0)
        return FAIL(FLASHSTORE_NOT_FOUND, "%s is another store's", found->name.text);
    bool has_data = found->kind == OBJECT_PACK || found->kind == OBJECT_INDEX;
    if (end.data_bytes > (has_data ? MAX_PACK_DATA_BYTES : 0) ||
        end.data_bytes > found->size - TRAILER_BYTES ||
        found->size - end.data_bytes > most_tail_bytes)
        return FAIL(FLASHSTORE_DAMAGED, "its trailer does not fit it");
    *reference = (object_reference){.id = object_id_of(found->kind, &found->name),
                                    .data_bytes = end.data_bytes,
                                    .tail_bytes = found->size - end.data_bytes};
    if (reference->tail_bytes > loaded->size) {
        loaded_object_free(loaded);
        TRY(read_end(objects, found->size, reference->tail_bytes, loaded));
    }
    return tail_open_found(objects->keys, found->kind, reference,
                           loaded->bytes + (loaded->size - reference->tail_bytes), &loaded->body);
}

flashstore_status object_load_found_within(const sealed_storage *objects,
                                           const listed_object *found, uint64_t most_tail_bytes,
                                           object_reference *reference, loaded_object *loaded)
{
    *loaded = (loaded_object){.name = found->name};
    flashstore_status status = open_found(objects, found, most_tail_bytes, reference, loaded);
    if (status == FLASHSTORE_OK)
        return FLASHSTORE_OK;
    loaded_object_free(loaded);
    return status == FLASHSTORE_NOT_FOUND ? status : fail_on_object(status, &found->name);
}

flashstore_status object_load_found(const sealed_storage *objects, const listed_object *found,
                                    object_reference *reference, loaded_object *loaded)
{
    return object_load_found_within(objects, found, MOST_FOUND_TAIL_BYTES, reference, loaded);
}

flashstore_status pack_summary_load(const sealed_storage *objects, const listed_object *found,
                                    pack_summary *summary)
{
    object_reference reference;
    loaded_object loaded;
    TRY(object_load_found(objects, found, &reference, &loaded));
    flashstore_status status = pack_summary_of(loaded.body, &reference, summary);
    loaded_object_free(&loaded);
    return status == FLASHSTORE_OK ? status : fail_on_object(status, &found->name);
}

flashstore_status object_load(const sealed_storage *objects, object_kind kind,
                              const object_reference *reference, loaded_object *loaded)
{
    kept_error failure = {0};
    for (unsigned copy = 0; copy < object_copies(kind); copy++) {
        flashstore_status status = object_load_copy(objects, kind, reference, copy, loaded);
        if (status == FLASHSTORE_OK)
            return FLASHSTORE_OK;
        /* A copy that could not be reached may be good, so that failure is reported and not the
         * other copy's damage. */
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
                                    const object_reference *reference, const void *data,
                                    const encoder *tail)
{
    flashstore_piece pieces[] = {{0, (void *)data, reference->data_bytes},
                                 {reference->data_bytes, tail->bytes, tail->size}};
    size_t first = data ? 0 : 1;
    transfer puts[CATALOG_COPIES];
    transfer_queue queue;
    transfer_queue_init(&queue, storage);
    for (unsigned copy = 0; copy < object_copies(kind); copy++) {
        puts[copy] = (transfer){
            .request = {.pieces = pieces + first, .piece_count = COUNT_OF(pieces) - first},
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

static flashstore_status seal_and_put(const sealed_storage *objects, const object_draft *draft,
                                      const void *data, bool is_blank, encoder *body,
                                      object_reference *reference)
{
    flashstore_status status = tail_seal(objects->keys, draft, body, reference);
    if (is_blank)
        catalog_id_make_blank(&reference->id);
    if (status == FLASHSTORE_OK)
        status = put_copies(objects->storage, draft->kind, reference, data, body);
    free(body->bytes);
    *body = (encoder){0};
    return status;
}

flashstore_status index_object_put(const sealed_storage *objects, uint64_t sequence,
                                   const void *data, size_t data_bytes, encoder *body,
                                   object_reference *reference)
{
    checksum *sums = calloc(divide_up(data_bytes, CHECKSUM_BLOCK_BYTES), sizeof *sums);
    if (sums)
        checksum_blocks(data, data_bytes, sums);
    body->failed |= !sums;
    flashstore_status status =
        seal_and_put(objects, &(object_draft){OBJECT_INDEX, sequence, data_bytes, sums}, data,
                     false, body, reference);
    free(sums);
    return status;
}

flashstore_status object_put(const sealed_storage *objects, object_kind kind, uint64_t sequence,
                             encoder *body, object_reference *reference)
{
    return seal_and_put(objects, &(object_draft){.kind = kind, .sequence = sequence}, NULL, false,
                        body, reference);
}

/* A lineage keeps an entry even when all its snapshots are forgotten. */
flashstore_status catalog_put(const sealed_storage *objects, const catalog *list, uint64_t sequence,
                              encoder *body, object_reference *reference)
{
    bool is_blank = list->count.entries == 0 && list->count.packs == 0;
    return seal_and_put(objects, &(object_draft){.kind = OBJECT_CATALOG, .sequence = sequence},
                        NULL, is_blank, body, reference);
}

flashstore_status objects_list(const flashstore_storage *storage, object_list *list)
{
    for (object_kind kind = OBJECT_PACK; kind <= LAST_STORED_KIND; kind++)
        TRY(storage_list(storage, kind, list));
    return FLASHSTORE_OK;
}

flashstore_status objects_list_with_index(const flashstore_storage *storage, object_list *list)
{
    TRY(objects_list(storage, list));
    return storage_list(storage, OBJECT_INDEX, list);
}

flashstore_status objects_remove(const flashstore_storage *storage, const listed_object *objects,
                                 size_t count)
{
    remover unwanted;
    remover_begin(&unwanted, storage);
    for (size_t i = 0; i < count; i++)
        remover_add_name(&unwanted, &objects[i].name, objects[i].size);
    return remover_end(&unwanted);
}

/* A later blank catalog may be that of a takeover, beside the former owner's reserve. */
bool object_is_claim(const listed_object *object)
{
    return object->kind == OBJECT_RESERVE ||
           (object->kind == OBJECT_CATALOG &&
            object_id_of(OBJECT_CATALOG, &object->name).sequence == 0);
}
