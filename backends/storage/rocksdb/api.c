#include "backends/storage/rocksdb/api.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support/array.h"
#include "support/shared_library.h"

rocks_functions rocks;

static pthread_mutex_t binding = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t loading_process;

#define WANT(name) {"rocksdb_" #name, &rocks.name},

static flashstore_status load_from(const char *file)
{
    static const wanted_function wanted[] = {ROCKS_FUNCTIONS(WANT)};
    return shared_library_load(file, "librocksdb-dev", wanted, COUNT_OF(wanted));
}

static flashstore_status bind_functions(void)
{
    if (load_from(ROCKSDB_SONAME) != FLASHSTORE_OK)
        TRY(load_from(ROCKSDB_FOLDER "/" ROCKSDB_SONAME));
    loading_process = getpid();
    return FLASHSTORE_OK;
}

bool rocks_is_inherited(void)
{
    return loading_process && loading_process != getpid();
}

flashstore_status rocks_load(void)
{
    if (rocks_is_inherited())
        return FAIL(FLASHSTORE_INVALID,
                    "RocksDB cannot be used after a fork() from a process that had used it: fork "
                    "first, or start the child with exec()");
    pthread_mutex_lock(&binding);
    flashstore_status status = loading_process ? FLASHSTORE_OK : bind_functions();
    pthread_mutex_unlock(&binding);
    return status;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* The C API gives only text: a kind first, and last what the system said. In between is a path. */
static flashstore_status status_of(const char *reason)
{
    static const struct {
        int error;
        flashstore_status status;
    } causes[] = {{ENOSPC, FLASHSTORE_NO_SPACE}, {EDQUOT, FLASHSTORE_NO_SPACE},
                  {EROFS, FLASHSTORE_READ_ONLY}, {ENOMEM, FLASHSTORE_NO_MEMORY},
                  {ENOENT, FLASHSTORE_DAMAGED},  {EISDIR, FLASHSTORE_DAMAGED}};
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (ends_with(reason, strerror(causes[i].error)))
            return causes[i].status;
    return strstr(reason, "Corruption:") == reason ? FLASHSTORE_DAMAGED : FLASHSTORE_IO;
}

flashstore_status rocks_check(char *error, const char *format, ...)
{
    if (!error)
        return FLASHSTORE_OK;
    char action[ERROR_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action, sizeof action, format, arguments);
    va_end(arguments);
    flashstore_status status = flashstore_fail(status_of(error), "cannot %s: %s", action, error);
    rocks.free(error);
    return status;
}
