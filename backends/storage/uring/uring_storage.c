/* Each request has a thread to itself from open to close, so no slow step holds up another request,
 * and the file logic is the same with io_uring as without. The thread's ring keeps the many ranges
 * of its one request in flight together. */
#include "backends/storage/uring/uring_storage.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/storage/uring/batch.h"
#include "backends/storage/uring/operations.h"
#include "backends/storage/uring/transfer.h"
#include "backends/storage/uring/versions.h"

enum {
    MAX_THREADS = 64,
    DESCRIPTORS_PER_THREAD = 4 /* an operation's three, and a ring */
};

enum medium {
    MEDIUM_UNKNOWN, /* until the folder exists */
    MEDIUM_TMPFS,
    MEDIUM_OTHER
};

typedef struct uring_storage {
    directory root;
    request_pool *pool;
    /* Requests through windows keep a core busy each. With more threads than cores they would wake
     * each other, and the kernel would then queue them on busy cores while a fifth stood idle. */
    request_pool *window_pool;
    bool uses_rings;
    _Atomic enum medium medium;
} uring_storage;

static flashstore_status run_put(void *context, flashstore_request *request, request_thread *thread)
{
    uring_storage *storage = context;
    return file_put(&storage->root, request, storage->uses_rings ? thread : NULL);
}

static flashstore_status run_read(void *context, flashstore_request *request,
                                  request_thread *thread)
{
    uring_storage *storage = context;
    return file_read(&storage->root, request, storage->uses_rings ? thread : NULL);
}

static flashstore_status run_list(void *context, flashstore_request *request,
                                  request_thread *thread)
{
    (void)thread;
    return file_list(&((uring_storage *)context)->root, request);
}

static flashstore_status run_remove(void *context, flashstore_request *request,
                                    request_thread *thread)
{
    (void)thread;
    return file_remove(&((uring_storage *)context)->root, request);
}

static request_pool *pool_for(const uring_storage *storage, const flashstore_request *request)
{
    return request_has_window(request) ? storage->window_pool : storage->pool;
}

static void start_put(void *context, flashstore_request *request)
{
    request_pool_submit(pool_for(context, request), run_put, request);
}

static void start_read(void *context, flashstore_request *request)
{
    request_pool_submit(pool_for(context, request), run_read, request);
}

static void start_list(void *context, flashstore_request *request)
{
    request_pool_submit(((uring_storage *)context)->pool, run_list, request);
}

static void start_remove(void *context, flashstore_request *request)
{
    request_pool_submit(((uring_storage *)context)->pool, run_remove, request);
}

static void close_storage(void *context)
{
    uring_storage *storage = context;
    if (storage->pool)
        request_pool_destroy(storage->pool);
    if (storage->window_pool)
        request_pool_destroy(storage->window_pool);
    directory_destroy(&storage->root);
    free(storage);
}

flashstore_status uring_storage_probe(void)
{
    const char *setting = getenv("FLASHSTORE_IO_URING");
    if (setting && strcmp(setting, "0") == 0)
        return FAIL(FLASHSTORE_UNSUPPORTED, "io_uring is turned off by FLASHSTORE_IO_URING=0");
    return ring_probe();
}

flashstore_status uring_storage_open(const char *path, flashstore_storage *storage)
{
    if (path[0] != '/')
        return FAIL(FLASHSTORE_INVALID, "the storage's path \"%s\" is not absolute", path);
    uring_storage *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_NO_MEMORY();
    flashstore_status status = directory_init(&opened->root, path);
    if (status != FLASHSTORE_OK) {
        free(opened);
        return status;
    }
    status = request_pool_create(affordable_count(DESCRIPTORS_PER_THREAD, MAX_THREADS), opened,
                                 batch_release_ring, &opened->pool);
    if (status == FLASHSTORE_OK)
        status =
            request_pool_create(affordable_count(DESCRIPTORS_PER_THREAD, most_windowed_requests()),
                                opened, batch_release_ring, &opened->window_pool);
    if (status != FLASHSTORE_OK) {
        close_storage(opened);
        return status;
    }
    opened->uses_rings = uring_storage_probe() == FLASHSTORE_OK;
    *storage = (flashstore_storage){
        .struct_size = sizeof *storage,
        .context = opened,
        .put = start_put,
        .read = start_read,
        .list = start_list,
        .remove = start_remove,
        .description = opened->uses_rings ? "files, io_uring" : "files, threads",
        .close = close_storage,
    };
    return FLASHSTORE_OK;
}

static directory *directory_of(const flashstore_storage *storage)
{
    bool is_own =
        storage->put == start_put && storage->read == start_read && storage->remove == start_remove;
    return is_own ? &((uring_storage *)storage->context)->root : NULL;
}

bool uring_storage_takes_windows(const flashstore_storage *storage)
{
    return directory_of(storage);
}

bool uring_storage_as_conditional(const flashstore_storage *storage, conditional_storage *found)
{
    *found = (conditional_storage){directory_of(storage), versions_read, versions_replace};
    return found->context;
}

bool uring_storage_read_here(const flashstore_storage *storage, const flashstore_request *request,
                             flashstore_status *outcome)
{
    if (!uring_storage_is_on_tmpfs(storage))
        return false;
    *outcome = file_read(directory_of(storage), request, NULL);
    return true;
}

bool uring_storage_has_cached(const flashstore_storage *storage, const char *name)
{
    const directory *root = directory_of(storage);
    return root && file_is_cached(root, name);
}

bool uring_storage_is_on_tmpfs(const flashstore_storage *storage)
{
    if (!directory_of(storage))
        return false;
    uring_storage *self = storage->context;
    int folder = self->medium == MEDIUM_UNKNOWN
                     ? open(self->root.path, O_PATH | O_DIRECTORY | O_CLOEXEC)
                     : -1;
    if (folder >= 0) {
        self->medium = is_on_tmpfs(folder) ? MEDIUM_TMPFS : MEDIUM_OTHER;
        close(folder);
    }
    return self->medium == MEDIUM_TMPFS;
}

void uring_storage_start_keeping_spares(const flashstore_storage *storage, uint64_t bytes)
{
    if (uring_storage_is_on_tmpfs(storage))
        spares_start_keeping(&directory_of(storage)->spares, bytes);
}

void uring_storage_stop_keeping_spares(const flashstore_storage *storage)
{
    directory *root = directory_of(storage);
    if (root)
        spares_stop_keeping(&root->spares);
}

void uring_storage_delete_spares(const flashstore_storage *storage)
{
    const directory *root = directory_of(storage);
    if (root)
        spares_delete_all(&root->spares);
}
