/* Making folders, and making them durable, for the backends that keep files.
 * The functions return 0 or an errno, since their callers know what to say about it. */
#ifndef BACKENDS_FOLDER_FOLDER_H
#define BACKENDS_FOLDER_FOLDER_H

#include <dirent.h>

#include "support/error.h"

typedef enum folder_access {
    FOLDER_BY_UMASK,
    FOLDER_PRIVATE /* 0700, whatever the umask */
} folder_access;

/* Creates the absolute `path` and its missing parents, and leaves what exists as it is. Other
 * processes may do the same at once. The folders are not durable before folder_sync_ancestors(). */
MUST_CHECK int folder_create(const char *path, folder_access access);

/* Starts a listing of an open folder, through a descriptor of its own. NULL, with errno set, on a
 * failure. */
DIR *folder_list(int folder);

/* Makes the entries of an open folder durable, where its file system has a way to. */
MUST_CHECK int folder_sync(int folder);

/* The same, by its path. */
MUST_CHECK int folder_sync_path(const char *path);

/* Makes the path to an open folder durable, from the top of its file system. It syncs every folder
 * on that path, since the process that created one may have been killed before syncing it. */
MUST_CHECK int folder_sync_ancestors(int folder);

MUST_CHECK int file_write_all(int file, const void *bytes, size_t size);

/* Whether link() failed so because the file system has no hard links. */
bool means_no_links(int error);

/* fsync(), repeated after a signal. After a failure the file's contents are unknown for good. */
MUST_CHECK int file_sync(int file);

/* close() for a file that was written: network file systems report failed writes only here. The
 * descriptor is gone either way. */
MUST_CHECK int file_close(int file);

#endif
