#include "backends/authority/local/private_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/folder/folder.h"
#include "support/secret.h"

/* Allocates a spare byte, because an empty allocation would fail. */
flashstore_status private_contents_allocate(size_t size, private_contents *contents)
{
    *contents = (private_contents){.bytes = secret_allocate(size + 1), .size = size};
    return contents->bytes ? FLASHSTORE_OK : FAIL_NO_MEMORY();
}

void private_contents_free(private_contents *contents)
{
    secret_free(contents->bytes, contents->size + 1);
    contents->bytes = NULL;
}

/* In a directory that others can write, another user could have put a file of their own. */
static bool owner_is_trusted(const char *directory, uid_t owner)
{
    struct stat folder;
    return owner == geteuid() || owner == 0 ||
           (stat(directory, &folder) == 0 &&
            (owner == folder.st_uid || !(folder.st_mode & (S_IWGRP | S_IWOTH))));
}

static flashstore_status fail_not_regular(const char *path)
{
    return FAIL(FLASHSTORE_NO_KEY, "the authority's record %s is not a regular file", path);
}

static flashstore_status check_file(const char *directory, const char *path,
                                    const struct stat *found, size_t max_bytes)
{
    if (!S_ISREG(found->st_mode))
        return fail_not_regular(path);
    if (found->st_mode & (S_IWGRP | S_IWOTH))
        return FAIL(FLASHSTORE_NO_KEY,
                    "others can write the authority's record; if none has, run: chmod 600 '%s'",
                    path);
    if (!owner_is_trusted(directory, found->st_uid))
        return FAIL(FLASHSTORE_NO_KEY,
                    "the authority's record %s belongs to user %ju, in a folder that others can "
                    "write; if you trust it, run: chmod go-w '%s'",
                    path, (uintmax_t)found->st_uid, directory);
    if ((uint64_t)found->st_size > max_bytes)
        return FAIL(FLASHSTORE_NO_KEY, "the authority's record %s is damaged: it is too large",
                    path);
    return FLASHSTORE_OK;
}

static flashstore_status fail_reading(const char *path, int error)
{
    return fail_errno(error, "cannot read the authority's record %s", path);
}

static flashstore_status read_all(const char *directory, const char *path, int file,
                                  size_t max_bytes, private_contents *contents)
{
    struct stat found;
    if (fstat(file, &found) != 0)
        return fail_reading(path, errno);
    TRY(check_file(directory, path, &found, max_bytes));
    TRY(private_contents_allocate((size_t)found.st_size, contents));
    for (size_t done = 0; done < contents->size;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(file, contents->bytes + done, contents->size - done));
        if (got <= 0) {
            int error = got < 0 ? errno : ENODATA;
            private_contents_free(contents);
            return fail_reading(path, error);
        }
        done += (size_t)got;
    }
    return FLASHSTORE_OK;
}

/* A dangling link means that the record is out of reach, not that there is none. */
static flashstore_status fail_opening(const char *path, int error)
{
    struct stat found;
    if (error != ENOENT)
        return fail_reading(path, error);
    if (lstat(path, &found) == 0 && S_ISLNK(found.st_mode))
        return fail_not_regular(path);
    return FLASHSTORE_NOT_FOUND;
}

flashstore_status private_file_read(const char *directory, const char *path, size_t max_bytes,
                                    private_contents *contents)
{
    int file = openat(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0);
    if (file < 0)
        return fail_opening(path, errno);
    flashstore_status status = read_all(directory, path, file, max_bytes, contents);
    close(file);
    return status;
}

static int write_all(int file, const private_contents *contents)
{
    if (fchmod(file, 0600) != 0)
        return errno;
    int error = file_write_all(file, contents->bytes, contents->size);
    return error ? error : file_sync(file);
}

flashstore_status private_file_write(const char *path, const private_contents *contents)
{
    int file = openat(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return fail_errno(errno, "cannot create the authority's record %s", path);
    int error = write_all(file, contents);
    int close_error = file_close(file);
    if (!error && !close_error)
        return FLASHSTORE_OK;
    (void)unlink(path);
    return fail_errno(error ? error : close_error, "cannot write the authority's record %s", path);
}
