/* Storage in a directory, a file for each object, through io_uring or, where that is forbidden or
 * FLASHSTORE_IO_URING is 0, through threads. */
#ifndef BACKENDS_STORAGE_URING_URING_STORAGE_H
#define BACKENDS_STORAGE_URING_URING_STORAGE_H

#include <flashstore/sys/storage.h>

#include "backends/storage/conditional.h"
#include "backends/storage/uring/windowed.h"
#include "support/error.h"

/* Fills all of `storage`. `path` is absolute. The first put creates the directory and its parents;
 * until then it is empty. */
MUST_CHECK flashstore_status uring_storage_open(const char *path, flashstore_storage *storage);

/* Fails, saying why, if this process would fall back to threads. */
MUST_CHECK flashstore_status uring_storage_probe(void);

/* The following take any storage, and act only on one that uring_storage_open() filled and nobody
 * has wrapped. */

/* Whether it is such a one. Its put and read then also take a windowed_request. */
bool uring_storage_takes_windows(const flashstore_storage *storage);

bool uring_storage_as_conditional(const flashstore_storage *storage, conditional_storage *found);

/* The file system is asked once, as soon as the folder exists. */
bool uring_storage_is_on_tmpfs(const flashstore_storage *storage);

/* On tmpfs, where no read can hang and a small one costs less than waking a thread, does the read
 * on the calling thread. Elsewhere it returns false. */
bool uring_storage_read_here(const flashstore_storage *storage, const flashstore_request *request,
                             flashstore_status *outcome);

/* Whether nearly all of an object is known to be in the page cache. */
bool uring_storage_has_cached(const flashstore_storage *storage, const char *name);

/* On tmpfs, has the files of deleted objects kept for later puts; see spares.h. */
void uring_storage_start_keeping_spares(const flashstore_storage *storage, uint64_t bytes);
void uring_storage_stop_keeping_spares(const flashstore_storage *storage);

void uring_storage_delete_spares(const flashstore_storage *storage);

#endif
