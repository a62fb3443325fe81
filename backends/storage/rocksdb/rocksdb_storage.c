/* Reads and writes have threads apart, so that puts which wait for a lane hold up no read. */
#include "backends/storage/rocksdb/rocksdb_storage.h"

#include <stdlib.h>

#include "backends/storage/request.h"
#include "backends/storage/request_pool.h"
#include "backends/storage/rocksdb/access.h"
#include "backends/storage/rocksdb/database.h"
#include "backends/storage/rocksdb/home.h"

enum {
    READING_THREADS = 32,
    WRITING_THREADS = 32
};

typedef struct rocksdb_storage {
    database *held;
    request_pool *readers, *writers;
} rocksdb_storage;

static flashstore_status run_put(void *held, flashstore_request *request, request_thread *thread)
{
    (void)thread;
    uint64_t size;
    TRY(request_check_put(request, &size));
    return database_write(held, rocks_put, request);
}

static flashstore_status run_read(void *held, flashstore_request *request, request_thread *thread)
{
    (void)thread;
    uint64_t end;
    TRY(request_check_read(request, &end));
    return database_read(held, rocks_read, request);
}

static flashstore_status run_list(void *held, flashstore_request *request, request_thread *thread)
{
    (void)thread;
    flashstore_status status = database_read(held, rocks_list, request);
    return status == FLASHSTORE_NOT_FOUND ? FLASHSTORE_OK : status;
}

static flashstore_status look_for(connection *open, flashstore_request *request)
{
    return access_find(open, request->name, &(object_entry){0});
}

/* It looks first, so that removing what is not there creates nothing, and shuts nobody out. */
static flashstore_status run_remove(void *held, flashstore_request *request, request_thread *thread)
{
    (void)thread;
    TRY(request_check_name(request));
    flashstore_status status = database_read(held, look_for, request);
    if (status != FLASHSTORE_OK)
        return status == FLASHSTORE_NOT_FOUND ? FLASHSTORE_OK : status;
    status = database_write(held, rocks_remove, request);
    if (status != FLASHSTORE_NO_SPACE)
        return status;
    home_spend_reserve(database_path(held));
    return database_write(held, rocks_remove, request);
}

static void start_put(void *context, flashstore_request *request)
{
    request_pool_submit(((rocksdb_storage *)context)->writers, run_put, request);
}

static void start_read(void *context, flashstore_request *request)
{
    request_pool_submit(((rocksdb_storage *)context)->readers, run_read, request);
}

static void start_list(void *context, flashstore_request *request)
{
    request_pool_submit(((rocksdb_storage *)context)->readers, run_list, request);
}

static void start_remove(void *context, flashstore_request *request)
{
    request_pool_submit(((rocksdb_storage *)context)->writers, run_remove, request);
}

static void close_storage(void *context)
{
    rocksdb_storage *storage = context;
    if (storage->readers)
        request_pool_destroy(storage->readers);
    if (storage->writers)
        request_pool_destroy(storage->writers);
    if (storage->held)
        database_release(storage->held);
    free(storage);
}

static flashstore_status equip(rocksdb_storage *storage, const char *path)
{
    TRY(database_hold(path, &storage->held));
    TRY(request_pool_create(READING_THREADS, storage->held, NULL, &storage->readers));
    return request_pool_create(WRITING_THREADS, storage->held, NULL, &storage->writers);
}

flashstore_status rocksdb_storage_open(const char *path, flashstore_storage *storage)
{
    rocksdb_storage *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_NO_MEMORY();
    flashstore_status status = equip(opened, path);
    if (status != FLASHSTORE_OK) {
        close_storage(opened);
        return status;
    }
    *storage = (flashstore_storage){.struct_size = sizeof *storage,
                                    .context = opened,
                                    .put = start_put,
                                    .read = start_read,
                                    .list = start_list,
                                    .remove = start_remove,
                                    .description = "RocksDB",
                                    .close = close_storage};
    return FLASHSTORE_OK;
}

bool rocksdb_storage_built(void)
{
    return true;
}
