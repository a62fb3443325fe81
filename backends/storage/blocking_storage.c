#include "backends/storage/blocking_storage.h"

#include <stdlib.h>

typedef struct pooled_storage {
    blocking_storage blocking;
    request_pool *readers, *writers; /* maybe the same */
} pooled_storage;

static void start_put(void *context, flashstore_request *request)
{
    pooled_storage *self = context;
    request_pool_submit(self->writers, self->blocking.put, request);
}

static void start_read(void *context, flashstore_request *request)
{
    pooled_storage *self = context;
    request_pool_submit(self->readers, self->blocking.read, request);
}

static void start_list(void *context, flashstore_request *request)
{
    pooled_storage *self = context;
    request_pool_submit(self->readers, self->blocking.list, request);
}

static void start_remove(void *context, flashstore_request *request)
{
    pooled_storage *self = context;
    request_pool_submit(self->writers, self->blocking.remove, request);
}

static void close_storage(void *context)
{
    pooled_storage *self = context;
    if (self->writers && self->writers != self->readers)
        request_pool_destroy(self->writers);
    if (self->readers)
        request_pool_destroy(self->readers);
    self->blocking.close(self->blocking.context);
    free(self);
}

static flashstore_status create_pools(pooled_storage *self)
{
    const blocking_storage *blocking = &self->blocking;
    TRY(request_pool_create(blocking->threads, blocking->context, NULL, &self->readers));
    if (blocking->writing_threads > 0)
        return request_pool_create(blocking->writing_threads, blocking->context, NULL,
                                   &self->writers);
    self->writers = self->readers;
    return FLASHSTORE_OK;
}

flashstore_status blocking_storage_open(const blocking_storage *blocking,
                                        flashstore_storage *storage)
{
    pooled_storage *self = calloc(1, sizeof *self);
    if (!self) {
        blocking->close(blocking->context);
        return FAIL_NO_MEMORY();
    }
    self->blocking = *blocking;
    flashstore_status status = create_pools(self);
    if (status != FLASHSTORE_OK) {
        close_storage(self);
        return status;
    }
    *storage = (flashstore_storage){.struct_size = sizeof *storage,
                                    .context = self,
                                    .put = start_put,
                                    .read = start_read,
                                    .list = start_list,
                                    .remove = start_remove,
                                    .description = blocking->description,
                                    .close = close_storage,
                                    .connections = blocking->connections};
    return FLASHSTORE_OK;
}

void *blocking_storage_context(const flashstore_storage *storage, request_fn *read)
{
    const pooled_storage *self = storage->context;
    return storage->put == start_put && storage->read == start_read && self->blocking.read == read
               ? self->blocking.context
               : NULL;
}
