/* Storage in a directory, a file for each object, through io_uring or, where that is forbidden or
 * FLASHSTORE_IO_URING is 0, through threads. */
#ifndef BACKENDS_STORAGE_URING_URING_STORAGE_H
#define BACKENDS_STORAGE_URING_URING_STORAGE_H

#include <flashstore/sys/storage.h>

#include "support/error.h"

/* Fills all of `storage`. `path` is absolute. The first put creates the directory and its parents;
 * until then it is empty. */
MUST_CHECK flashstore_status uring_storage_open(const char *path, flashstore_storage *storage);

/* Fails, saying why, if this process would fall back to threads. */
MUST_CHECK flashstore_status uring_storage_probe(void);

#endif
