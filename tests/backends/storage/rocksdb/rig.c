#include "tests/backends/storage/rocksdb/rig.h"

#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

flashstore_storage open_database(const char *folder)
{
    char location[PATH_MAX];
    snprintf(location, sizeof location, "rocksdb://%s/db", folder);
    flashstore_storage storage = {.struct_size = sizeof storage};
    assert_ok(flashstore_storage_open(location, &storage));
    return storage;
}

const char *pack_name(size_t number)
{
    static _Thread_local char name[32];
    snprintf(name, sizeof name, "packs/%zu", number);
    return name;
}

typedef struct putter {
    pthread_t thread;
    const flashstore_storage *storage;
    size_t number, size;
    flashstore_status status;
} putter;

static void *put_one(void *argument)
{
    putter *self = argument;
    self->status = put_seeded(self->storage, pack_name(self->number), self->size);
    return NULL;
}

void put_together(const flashstore_storage *storage, size_t count, size_t size)
{
    putter *putters = calloc(count, sizeof *putters);
    require(putters);
    for (size_t i = 0; i < count; i++) {
        putters[i] = (putter){.storage = storage, .number = i, .size = size + i};
        require(pthread_create(&putters[i].thread, NULL, put_one, &putters[i]) == 0);
    }
    for (size_t i = 0; i < count; i++) {
        pthread_join(putters[i].thread, NULL);
        assert_int_equal(putters[i].status, FLASHSTORE_OK);
    }
    free(putters);
}

static glob_t find(const char *pattern)
{
    glob_t found = {0};
    int result = glob(pattern, 0, NULL, &found);
    require(result == 0 || result == GLOB_NOMATCH);
    return found;
}

size_t count_matching(const char *folder, const char *pattern)
{
    glob_t found = find(path_in(path_in(folder, "db"), pattern));
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

size_t bytes_matching(const char *folder, const char *pattern)
{
    glob_t found = find(path_in(path_in(folder, "db"), pattern));
    size_t bytes = 0;
    struct stat file;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        require(stat(found.gl_pathv[i], &file) == 0);
        bytes += (size_t)file.st_size;
    }
    globfree(&found);
    return bytes;
}

static size_t add_sizes(const char *pattern, bool deleted)
{
    glob_t found = find(pattern);
    size_t bytes = 0;
    struct stat file;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (stat(found.gl_pathv[i], &file) == 0 && (file.st_nlink == 0) == deleted &&
            S_ISREG(file.st_mode))
            bytes += (size_t)file.st_blocks * 512;
    globfree(&found);
    return bytes;
}

size_t bytes_taken(const char *folder)
{
    return add_sizes(path_in(folder, "db/*"), false) + add_sizes("/proc/self/fd/*", true);
}

size_t io_counter(const char *name)
{
    char text[512] = "";
    FILE *file = fopen("/proc/self/io", "r");
    if (!file)
        skip();
    require(file && fread(text, 1, sizeof text - 1, file) > 0 && fclose(file) == 0);
    const char *line = strstr(text, name);
    require(line);
    return strtoull(line + strlen(name) + 1, NULL, 10);
}

void run_in(const char *folder, const char *command)
{
    char *whole;
    require(asprintf(&whole, "cd '%s' && %s", folder, command) > 0);
    require(system(whole) == 0);
    free(whole);
}
