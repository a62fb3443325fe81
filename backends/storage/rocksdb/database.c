#include "backends/storage/rocksdb/database.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "backends/storage/rocksdb/access.h"
#include "backends/storage/rocksdb/home.h"
#include "backends/storage/rocksdb/purge.h"
#include "support/thread.h"

enum {
    MAX_CONNECTIONS_PER_REQUEST = 64
};

struct database {
    LIST_ENTRY(database) link;
    size_t holders;
    pthread_rwlock_t in_use; /* requests share it; connecting needs it alone */
    int lock;
    connection *open; /* or NULL */
    atomic_bool has_failed;
    char path[];
};

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, database) registry;

static database *find_or_add(const char *path)
{
    for (database *known = LIST_FIRST(&registry); known; known = LIST_NEXT(known, link))
        if (strcmp(known->path, path) == 0)
            return known;
    database *added = calloc(1, sizeof *added + strlen(path) + 1);
    if (!added)
        return NULL;
    stpcpy(added->path, path);
    added->lock = NO_LOCK;
    added->in_use = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    LIST_INSERT_HEAD(&registry, added, link);
    return added;
}

flashstore_status database_hold(const char *path, database **held)
{
    TRY(rocks_load());
    pthread_mutex_lock(&registry_lock);
    *held = find_or_add(path);
    if (*held)
        (*held)->holders++;
    pthread_mutex_unlock(&registry_lock);
    return *held ? FLASHSTORE_OK : FAIL_NO_MEMORY();
}

const char *database_path(const database *held)
{
    return held->path;
}

static void disconnect(database *held)
{
    if (!held->open)
        return;
    /* RocksDB would take files that have replaced its own, or joined them, for leftovers. */
    char *error = NULL;
    if (held->open->writable &&
        (home_is_gone(held->path, held->lock) || home_has_stranger(held->path)))
        rocks.disable_file_deletions(held->open->handle, &error);
    rocks.free(error);
    connection_close(held->open);
    held->open = NULL;
}

static void unlock(database *held)
{
    if (held->lock != NO_LOCK)
        close(held->lock);
    held->lock = NO_LOCK;
}

/* What is in the log is safe either way; in a table it is also checked, and quicker to open. */
static void *close_tidily(void *argument)
{
    database *held = argument;
    if (held->open->writable && !held->has_failed && !home_is_gone(held->path, held->lock) &&
        access_flush(held->open, INDEX_FAMILY) == FLASHSTORE_OK)
        IGNORE(purge_index(held->open, true));
    disconnect(held);
    return NULL;
}

/* Under the registry's lock throughout, so that the path cannot be opened again too soon. On a
 * thread of ours, which leaves the caller's error message alone, and takes no signal. */
void database_release(database *held)
{
    if (rocks_is_inherited())
        return;
    pthread_mutex_lock(&registry_lock);
    if (--held->holders == 0) {
        if (held->open)
            IGNORE(thread_run("flashstore-io", close_tidily, held));
        disconnect(held);
        unlock(held);
        LIST_REMOVE(held, link);
        pthread_rwlock_destroy(&held->in_use);
        free(held);
    }
    pthread_mutex_unlock(&registry_lock);
}

static bool is_ready(database *held, bool to_write)
{
    return held->open && (!to_write || (held->open->writable && !held->has_failed)) &&
           !home_is_gone(held->path, held->lock);
}

static flashstore_status connect_to_write(database *held)
{
    TRY(home_create(held->path));
    TRY(home_lock(held->path, true, &held->lock));
    TRY(connection_open(held->path, true, &held->open));
    home_keep_reserve(held->path);
    TRY(purge_noted(held->open, KEY_UNFINISHED));
    return purge_noted(held->open, KEY_REMOVED);
}

static flashstore_status connect_to_read(database *held)
{
    TRY(home_lock(held->path, false, &held->lock));
    TRY(connection_open(held->path, false, &held->open));
    return held->open ? FLASHSTORE_OK
                      : FAIL(FLASHSTORE_NOT_FOUND, "rocksdb://%s does not exist", held->path);
}

static flashstore_status reconnect(database *held, bool to_write)
{
    disconnect(held);
    if (home_is_gone(held->path, held->lock))
        unlock(held);
    flashstore_status status = to_write ? connect_to_write(held) : connect_to_read(held);
    held->has_failed = status != FLASHSTORE_OK;
    if (!held->open)
        unlock(held);
    return status;
}

/* On success the caller shares `in_use`. */
static flashstore_status enter(database *held, bool to_write)
{
    for (int attempt = 0; attempt < MAX_CONNECTIONS_PER_REQUEST; attempt++) {
        pthread_rwlock_rdlock(&held->in_use);
        if (is_ready(held, to_write))
            return FLASHSTORE_OK;
        pthread_rwlock_unlock(&held->in_use);
        pthread_rwlock_wrlock(&held->in_use);
        flashstore_status status =
            is_ready(held, to_write) ? FLASHSTORE_OK : reconnect(held, to_write);
        pthread_rwlock_unlock(&held->in_use);
        TRY(status);
    }
    return FAIL(FLASHSTORE_IO, "rocksdb://%s keeps failing, or being replaced", held->path);
}

flashstore_status database_read(database *held, operation_fn *operation,
                                flashstore_request *request)
{
    TRY(enter(held, false));
    flashstore_status status = operation(held->open, request);
    pthread_rwlock_unlock(&held->in_use);
    return status;
}

flashstore_status database_write(database *held, operation_fn *operation,
                                 flashstore_request *request)
{
    TRY(enter(held, true));
    flashstore_status status = operation(held->open, request);
    if (status != FLASHSTORE_OK && status != FLASHSTORE_EXISTS && status != FLASHSTORE_INVALID)
        held->has_failed = true;
    pthread_rwlock_unlock(&held->in_use);
    return status;
}
