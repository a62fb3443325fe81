/* Reads and writes have threads apart, so that puts which wait for a lane hold up no read. */
#include "backends/storage/rocksdb/rocksdb_storage.h"

#include "backends/storage/blocking_storage.h"
#include "backends/storage/request.h"
#include "backends/storage/rocksdb/access.h"
#include "backends/storage/rocksdb/database.h"
#include "backends/storage/rocksdb/home.h"

enum {
    READING_THREADS = 32,
    WRITING_THREADS = 32
};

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

static void close_storage(void *held)
{
    database_release(held);
}

flashstore_status rocksdb_storage_open(const char *path, flashstore_storage *storage)
{
    database *held;
    TRY(database_hold(path, &held));
    blocking_storage blocking = {.context = held,
                                 .put = run_put,
                                 .read = run_read,
                                 .list = run_list,
                                 .remove = run_remove,
                                 .close = close_storage,
                                 .description = "RocksDB",
                                 .threads = READING_THREADS,
                                 .writing_threads = WRITING_THREADS};
    return blocking_storage_open(&blocking, storage);
}

bool rocksdb_storage_built(void)
{
    return true;
}
