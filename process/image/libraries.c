#include "process/image/libraries.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "process/image/digest.h"
#include "process/image/lists.h"

#define LIST_NAME "libraries"
#define SECOND_NS UINT64_C(1000000000)

typedef struct file_version {
    uint64_t size;
    uint64_t inode;
    uint64_t changed_ns; /* of the inode, which no program can set back */
    uint64_t digest;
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

/* Gives all but the digest. */
static bool look_at(const char *path, file_version *now)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    *now = (file_version){.size = (uint64_t)status.st_size,
                          .inode = status.st_ino,
                          .changed_ns = (uint64_t)status.st_ctim.tv_sec * SECOND_NS +
                                        (uint64_t)status.st_ctim.tv_nsec};
    return true;
}

/* Brings its version up to date. It reads the file only if that has been touched. */
static bool examine(library *self)
{
    file_version now, *known = &self->version;
    if (!look_at(self->path, &now))
        return false;
    if (now.size == known->size && now.inode == known->inode && now.changed_ns == known->changed_ns)
        return true;
    if (!file_digest(self->path, now.size, &now.digest))
        return false;
    *known = now;
    return true;
}

/* Adds it if it is new. NULL without memory. */
static library *find(library_cache *cache, const char *path)
{
    library **link = &cache->first;
    while (*link && strcmp((*link)->path, path) != 0)
        link = &(*link)->next;
    size_t path_bytes = strlen(path) + 1;
    if (!*link && (*link = calloc(1, sizeof **link + path_bytes)))
        memcpy((*link)->path, path, path_bytes);
    return *link;
}

/* CRIU puts a file that was deleted into the image. */
static flashstore_status save_one(void *context, const mapped_file *file)
{
    const library_writer *writer = context;
    if (!file->is_code)
        return FLASHSTORE_OK;
    library *self = find(writer->cache, file->path);
    if (!self)
        return FAIL_NO_MEMORY();
    const file_version *version = &self->version;
    if (self->listing != writer->cache->listing && examine(self))
        fprintf(writer->list, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIx64 " %s\n", version->size,
                version->inode, version->changed_ns, version->digest, self->path);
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

static flashstore_status fail_missing(const library *self)
{
    return FAIL(FLASHSTORE_NOT_FOUND, "it needs %s: %m", self->path);
}

static flashstore_status fail_changed(const library *self)
{
    return FAIL(FLASHSTORE_CONFLICT, "%s has changed since then", self->path);
}

static flashstore_status load_one(void *context, const char *line)
{
    file_version saved, now;
    int path = 0;
    if (sscanf(line, "%" SCNu64 " %" SCNu64 " %" SCNu64 " %" SCNx64 " %n", &saved.size,
               &saved.inode, &saved.changed_ns, &saved.digest, &path) != 4)
        return FAIL(FLASHSTORE_UNSUPPORTED, "its list of libraries cannot be read");
    library *self = find(context, line + path);
    if (!self)
        return FAIL_NO_MEMORY();
    /* Images such as squashfs have whole seconds, which two builds of one can share. */
    if (saved.changed_ns % SECOND_NS == 0)
        saved.changed_ns = UINT64_MAX;
    self->version = saved;
    if (!look_at(self->path, &now))
        return fail_missing(self);
    return now.size == saved.size ? FLASHSTORE_OK : fail_changed(self);
}

flashstore_status libraries_load(library_cache *cache, int folder)
{
    return list_visit(folder, LIST_NAME, load_one, cache);
}

flashstore_status libraries_check(library_cache *cache, const atomic_bool *is_cancelled)
{
    for (library *each = cache->first; each; each = each->next) {
        const file_version saved = each->version;
        if (*is_cancelled)
            return FAIL(FLASHSTORE_CANCELLED, "cancelled");
        if (!examine(each))
            return fail_missing(each);
        if (each->version.size != saved.size || each->version.digest != saved.digest)
            return fail_changed(each);
    }
    return FLASHSTORE_OK;
}

void libraries_free(library_cache *cache)
{
    for (library *next; cache->first; cache->first = next) {
        next = cache->first->next;
        free(cache->first);
    }
}
