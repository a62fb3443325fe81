#include "backends/folder/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int create_one(const char *path, folder_access access)
{
    if (mkdir(path, access == FOLDER_PRIVATE ? 0700 : 0777) == 0)
        return access == FOLDER_PRIVATE && chmod(path, 0700) != 0 ? errno : 0;
    /* Some file systems say "read-only" or "denied" rather than "exists". */
    int error = errno;
    struct stat existing;
    return error == EEXIST || stat(path, &existing) == 0 ? 0 : error;
}

int folder_create(const char *path, folder_access access)
{
    char partial[PATH_MAX];
    size_t length = strlen(path);
    if (length >= sizeof partial)
        return ENAMETOOLONG;
    for (size_t end = 1; end <= length; end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;
        memcpy(partial, path, end);
        partial[end] = '\0';
        int error = create_one(partial, access);
        if (error)
            return error;
    }
    return 0;
}

DIR *folder_list(int folder)
{
    int own = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
    DIR *listing = own < 0 ? NULL : fdopendir(own);
    if (!listing && own >= 0)
        close(own);
    return listing;
}

int file_write_all(int file, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = TEMP_FAILURE_RETRY(write(file, (const char *)bytes + done, size - done));
        if (put <= 0)
            return put < 0 ? errno : ENOSPC;
        done += (size_t)put;
    }
    return 0;
}

bool means_no_links(int error)
{
    return error == EPERM || error == ENOTSUP || error == ENOSYS || error == EXDEV;
}

int file_sync(int file)
{
    return TEMP_FAILURE_RETRY(fsync(file)) == 0 ? 0 : errno;
}

int file_close(int file)
{
    return close(file) == 0 || errno == EINTR ? 0 : errno;
}

int folder_sync(int folder)
{
    int error = file_sync(folder);
    return error == EINVAL || error == ENOTSUP ? 0 : error;
}

int folder_sync_path(const char *path)
{
    int folder = openat(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
    if (folder < 0)
        return errno;
    int error = folder_sync(folder);
    close(folder);
    return error;
}

/* Syncs the parent of `folder` and leaves it open in `*parent`, which is -1 if there is no need. */
static int sync_parent(int folder, int *parent)
{
    *parent = openat(folder, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
    /* This process cannot have created a folder that it may not open, nor any above that. */
    if (*parent < 0)
        return errno == EACCES || errno == EPERM ? 0 : errno;
    struct stat below, above;
    if (fstat(folder, &below) != 0 || fstat(*parent, &above) != 0)
        return errno;
    if (above.st_dev == below.st_dev && above.st_ino != below.st_ino)
        return folder_sync(*parent);
    close(*parent);
    *parent = -1;
    return 0;
}

int folder_sync_ancestors(int folder)
{
    int parent;
    int error = sync_parent(folder, &parent);
    while (parent >= 0) {
        int current = parent;
        parent = -1;
        if (!error)
            error = sync_parent(current, &parent);
        close(current);
    }
    return error;
}
