#include "backends/authority/local/local_authority.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/authority/local/private_file.h"
#include "backends/authority/local/record_file.h"
#include "backends/authority/local/record_lock.h"
#include "backends/folder/folder.h"
#include "support/secret.h"

typedef struct local_authority {
    _Atomic uint64_t durable_version; /* the last that was seen synced; no two records share one */
    char directory[];
} local_authority;

typedef struct record_paths {
    const char *directory;
    char record[PATH_MAX];
    char aside[PATH_MAX];
    char lock[PATH_MAX];
} record_paths;

static flashstore_status find_paths(const char *directory, const char *name, record_paths *paths)
{
    char file_name[DIGEST_TEXT_BYTES];
    TRY(record_file_name(name, file_name));
    paths->directory = directory;
    if (snprintf(paths->record, PATH_MAX, "%s/%s", directory, file_name) >= PATH_MAX ||
        snprintf(paths->aside, PATH_MAX, "%s/%s.new", directory, file_name) >= PATH_MAX ||
        snprintf(paths->lock, PATH_MAX, "%s/%s.lock", directory, file_name) >= PATH_MAX)
        return FAIL(FLASHSTORE_INVALID, "the authority's path is too long: %s", directory);
    return FLASHSTORE_OK;
}

/* Fills in the version and size of `record`, and copies its bytes unless `copy` is NULL. */
static flashstore_status load(const record_paths *paths, named_record *record, void *copy)
{
    private_contents contents;
    TRY(private_file_read(paths->directory, paths->record, RECORD_FILE_MAX_BYTES, &contents));
    flashstore_status status =
        record_file_decode(paths->record, contents.bytes, contents.size, record);
    if (status == FLASHSTORE_OK && copy)
        memcpy(copy, record->bytes, record->size);
    record->bytes = copy;
    private_contents_free(&contents);
    return status;
}

/* Its swap may be between the rename and the sync, or may have been killed there. Whoever built on
 * the record would then lose that in a power cut. One who cannot sync the folder cannot build. */
static flashstore_status make_durable(local_authority *self, const char *path, uint64_t version)
{
    if (version == self->durable_version)
        return FLASHSTORE_OK;
    int folder = openat(AT_FDCWD, self->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
    int error = folder < 0 ? errno : folder_sync(folder);
    if (folder >= 0)
        close(folder);
    if (error && error != EACCES && error != EROFS)
        return fail_errno(error, "cannot sync the folder of the authority's record %s", path);
    self->durable_version = version;
    return FLASHSTORE_OK;
}

/* Needs no lock, since a record's file is replaced and never changed. */
static flashstore_status read_record(void *context, const char *name, void *record, size_t *size,
                                     uint64_t *version)
{
    local_authority *self = context;
    record_paths paths;
    TRY(find_paths(self->directory, name, &paths));
    named_record found = {.name = name};
    flashstore_status status = load(&paths, &found, record);
    if (status == FLASHSTORE_NOT_FOUND)
        return FAIL(FLASHSTORE_NOT_FOUND, "the authority %s has no record of %s", paths.directory,
                    name);
    TRY(status);
    TRY(make_durable(self, paths.record, found.version));
    *size = found.size;
    *version = found.version;
    return FLASHSTORE_OK;
}

static flashstore_status check_version(const record_paths *paths, const char *name,
                                       uint64_t expected)
{
    named_record found = {.name = name};
    flashstore_status status = load(paths, &found, NULL);
    if (status != FLASHSTORE_NOT_FOUND)
        TRY(status);
    if (found.version != expected)
        return FAIL(FLASHSTORE_CONFLICT, "the authority's record of %s has changed", name);
    return FLASHSTORE_OK;
}

/* The first is random, so that a record which is deleted and made again repeats no version. */
static flashstore_status next_version(uint64_t version, uint64_t *next)
{
    if (version == 0) {
        TRY(random_fill(&version, sizeof version));
        version >>= 12;
    }
    *next = version + 1;
    return FLASHSTORE_OK;
}

static flashstore_status write_aside(const record_paths *paths, const named_record *record)
{
    private_contents contents;
    TRY(private_contents_allocate(record_file_size(record), &contents));
    flashstore_status status = record_file_encode(record, contents.bytes);
    if (status == FLASHSTORE_OK)
        status = private_file_write(paths->aside, &contents);
    private_contents_free(&contents);
    return status;
}

/* `record` comes with the version that it is to replace. */
static flashstore_status replace(const record_paths *paths, int folder, named_record record)
{
    TRY(check_version(paths, record.name, record.version));
    int error = record.version == 0 ? folder_sync_ancestors(folder) : 0;
    if (error)
        return fail_errno(error, "cannot sync the folders above %s", paths->directory);
    TRY(next_version(record.version, &record.version));
    TRY(write_aside(paths, &record));
    if (rename(paths->aside, paths->record) != 0) {
        error = errno;
        /* A network file system can fail a rename that it has carried out. */
        bool still_aside = unlink(paths->aside) == 0;
        flashstore_status status =
            fail_errno(error, "cannot replace the authority's record %s", paths->record);
        return still_aside ? status : FLASHSTORE_OUTCOME_UNKNOWN;
    }
    error = folder_sync(folder);
    if (!error)
        return FLASHSTORE_OK;
    fail_errno(error, "the authority's new record %s may not last: cannot sync its folder",
               paths->record);
    return FLASHSTORE_OUTCOME_UNKNOWN;
}

static flashstore_status replace_under_lock(const record_paths *paths, int folder,
                                            named_record record)
{
    int lock;
    TRY(record_lock_take(paths->lock, &lock));
    flashstore_status status = replace(paths, folder, record);
    record_lock_release(lock);
    return status;
}

static flashstore_status swap_record(void *context, const char *name, uint64_t version,
                                     const void *record, size_t size)
{
    if (size > FLASHSTORE_MAX_RECORD_BYTES)
        return FAIL(FLASHSTORE_INVALID, "a record has %zu bytes; the limit is %d", size,
                    FLASHSTORE_MAX_RECORD_BYTES);
    local_authority *self = context;
    record_paths paths;
    TRY(find_paths(self->directory, name, &paths));
    int error = version == 0 ? folder_create(paths.directory, FOLDER_PRIVATE) : 0;
    if (error)
        return fail_errno(error, "cannot create the authority's folder %s", paths.directory);
    int folder = openat(AT_FDCWD, paths.directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
    if (folder < 0 && errno == ENOENT && version != 0)
        return FAIL(FLASHSTORE_CONFLICT, "the authority's folder %s is gone", paths.directory);
    if (folder < 0)
        return fail_errno(errno, "cannot open the authority's folder %s", paths.directory);
    flashstore_status status =
        replace_under_lock(&paths, folder, (named_record){name, version, record, size});
    close(folder);
    if (status == FLASHSTORE_OK && version != 0)
        self->durable_version = version + 1;
    return status;
}

flashstore_status local_authority_open(const char *directory, flashstore_authority *authority)
{
    if (directory[0] != '/')
        return FAIL(FLASHSTORE_INVALID, "the authority's path \"%s\" is not absolute", directory);
    size_t directory_bytes = strlen(directory) + 1;
    local_authority *context = calloc(1, sizeof *context + directory_bytes);
    if (!context)
        return FAIL_NO_MEMORY();
    memcpy(context->directory, directory, directory_bytes);
    *authority = (flashstore_authority){.struct_size = sizeof *authority,
                                        .context = context,
                                        .read = read_record,
                                        .swap = swap_record,
                                        .close = free};
    return FLASHSTORE_OK;
}
