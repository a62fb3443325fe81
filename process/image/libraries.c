#include "process/image/libraries.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "process/image/lists.h"

#define LIST_NAME "libraries"

enum {
    HASHED_BYTES = 8 << 20
};

typedef struct file_version {
    uint64_t size;
    uint64_t changed_ns; /* of the inode, which no program can set back */
    uint64_t hash;
} file_version;

typedef struct library {
    struct library *next;
    file_version version;
    unsigned listing; /* the last that has it */
    char path[];
} library;

typedef struct library_writer {
    library_cache *cache;
    FILE *list;
} library_writer;

/* Brings `known` up to date. It reads the file only if that has been touched. */
static bool examine(const char *path, file_version *known)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    file_version now = {(uint64_t)status.st_size,
                        (uint64_t)(status.st_ctim.tv_sec * 1000000000 + status.st_ctim.tv_nsec), 0};
    if (now.size == known->size && now.changed_ns == known->changed_ns)
        return true;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    void *start = malloc(HASHED_BYTES);
    ssize_t length = start ? read(file, start, HASHED_BYTES) : -1;
    if (length >= 0) {
        now.hash = XXH3_64bits(start, (size_t)length);
        *known = now;
    }
    free(start);
    close(file);
    return length >= 0;
}

/* CRIU puts a file that was deleted into the image. */
static flashstore_status save_one(void *context, const mapped_file *file)
{
    const library_writer *writer = context;
    if (!file->is_code)
        return FLASHSTORE_OK;
    library **link = &writer->cache->first;
    while (*link && strcmp((*link)->path, file->path) != 0)
        link = &(*link)->next;
    size_t path_bytes = strlen(file->path) + 1;
    if (!*link && !(*link = calloc(1, sizeof **link + path_bytes)))
        return FAIL_NO_MEMORY();
    library *self = *link;
    memcpy(self->path, file->path, path_bytes);
    if (self->listing != writer->cache->listing && examine(self->path, &self->version))
        fprintf(writer->list, "%" PRIu64 " %" PRIu64 " %" PRIx64 " %s\n", self->version.size,
                self->version.changed_ns, self->version.hash, self->path);
    self->listing = writer->cache->listing;
    return FLASHSTORE_OK;
}

flashstore_status libraries_save(library_cache *cache, const process_tree *tree, int folder)
{
    library_writer writer = {.cache = cache};
    TRY(list_open(folder, LIST_NAME, true, &writer.list));
    cache->listing++;
    return list_close(writer.list, mapped_files_visit(tree, save_one, &writer));
}

static flashstore_status check_one(void *context, const char *line)
{
    (void)context;
    file_version saved;
    int path = 0;
    if (sscanf(line, "%" SCNu64 " %" SCNu64 " %" SCNx64 " %n", &saved.size, &saved.changed_ns,
               &saved.hash, &path) != 3)
        return FAIL(FLASHSTORE_UNSUPPORTED, "its list of libraries cannot be read");
    file_version now = saved;
    if (!examine(line + path, &now))
        return FAIL(FLASHSTORE_NOT_FOUND, "it needs %s: %m", line + path);
    if (now.size != saved.size || now.hash != saved.hash)
        return FAIL(FLASHSTORE_CONFLICT, "%s has changed since then", line + path);
    return FLASHSTORE_OK;
}

flashstore_status libraries_check(int folder)
{
    return list_visit(folder, LIST_NAME, check_one, NULL);
}

void libraries_free(library_cache *cache)
{
    for (library *next; cache->first; cache->first = next) {
        next = cache->first->next;
        free(cache->first);
    }
}
