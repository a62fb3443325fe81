#include "backends/storage/memory/memory_storage.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "backends/storage/memory/object_table.h"
#include "backends/storage/request.h"
#include "backends/storage/request_pool.h"
#include "support/thread.h"

enum {
    INLINE_BYTES = 256 << 10 /* a smaller copy is over before another thread has woken */
};

typedef struct memory_storage {
    object_table table;
    request_pool *pool;
} memory_storage;

static flashstore_status put_object(void *context, flashstore_request *request,
                                    request_thread *thread)
{
    (void)thread;
    memory_storage *storage = context;
    uint64_t size;
    TRY(request_check_put(request, &size));
    memory_object *object = memory_object_create(request->name, size);
    if (!object)
        return FAIL(FLASHSTORE_NO_SPACE, "no memory for the %" PRIu64 " bytes of memory://%s", size,
                    request->name);
    for (size_t i = 0; i < request->piece_count; i++) {
        const flashstore_piece *piece = &request->pieces[i];
        if (piece->size)
            memcpy(object->bytes + piece->offset, piece->data, piece->size);
    }
    flashstore_status status = object_table_add(&storage->table, object);
    memory_object_release(object);
    return status;
}

static flashstore_status copy_out(const memory_object *object, const flashstore_request *request,
                                  uint64_t end)
{
    if (end > object->size)
        return FAIL(FLASHSTORE_DAMAGED, "memory://%s has %zu bytes, but %" PRIu64 " are needed",
                    object->name, object->size, end);
    for (size_t i = 0; i < request->piece_count; i++) {
        const flashstore_piece *piece = &request->pieces[i];
        if (piece->size)
            memcpy(piece->data, object->bytes + piece->offset, piece->size);
    }
    return FLASHSTORE_OK;
}

static flashstore_status read_object(void *context, flashstore_request *request,
                                     request_thread *thread)
{
    (void)thread;
    memory_storage *storage = context;
    uint64_t end;
    TRY(request_check_read(request, &end));
    memory_object *object = object_table_find(&storage->table, request->name);
    if (!object)
        return FAIL(FLASHSTORE_NOT_FOUND, "memory://%s does not exist", request->name);
    flashstore_status status = copy_out(object, request, end);
    memory_object_release(object);
    return status;
}

static flashstore_status list_objects(memory_storage *storage, flashstore_request *request)
{
    memory_object **objects;
    size_t count;
    TRY(object_table_select(&storage->table, request->name ? request->name : "", &objects, &count));
    for (size_t i = 0; i < count; i++) {
        request->found(request, objects[i]->name, objects[i]->size);
        memory_object_release(objects[i]);
    }
    free(objects);
    return FLASHSTORE_OK;
}

static void start_copy(memory_storage *storage, request_fn *copy, flashstore_request *request)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < request->piece_count; i++)
        bytes += request->pieces[i].size;
    if (bytes <= INLINE_BYTES)
        request_finish(request, copy(storage, request, NULL));
    else
        request_pool_submit(storage->pool, copy, request);
}

static void start_put(void *context, flashstore_request *request)
{
    start_copy(context, put_object, request);
}

static void start_read(void *context, flashstore_request *request)
{
    start_copy(context, read_object, request);
}

static void start_list(void *context, flashstore_request *request)
{
    request_finish(request, list_objects(context, request));
}

static void start_remove(void *context, flashstore_request *request)
{
    memory_storage *storage = context;
    flashstore_status status = request_check_name(request);
    if (status == FLASHSTORE_OK)
        object_table_remove(&storage->table, request->name);
    request_finish(request, status);
}

static void close_storage(void *context)
{
    memory_storage *storage = context;
    request_pool_destroy(storage->pool);
    object_table_destroy(&storage->table);
    free(storage);
}

flashstore_status memory_storage_open(flashstore_storage *storage)
{
    memory_storage *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_NO_MEMORY();
    flashstore_status status = request_pool_create(usable_cores(), opened, NULL, &opened->pool);
    if (status != FLASHSTORE_OK) {
        free(opened);
        return status;
    }
    object_table_init(&opened->table);
    *storage = (flashstore_storage){.struct_size = sizeof *storage,
                                    .context = opened,
                                    .put = start_put,
                                    .read = start_read,
                                    .list = start_list,
                                    .remove = start_remove,
                                    .description = "memory",
                                    .close = close_storage};
    return FLASHSTORE_OK;
}
