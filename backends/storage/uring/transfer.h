/* Moves a request's pieces to or from an open file. On a disk, what is large and aligned goes by
 * O_DIRECT, and the rest through the page cache. A large read of what is in memory is mapped. */
#ifndef BACKENDS_STORAGE_URING_TRANSFER_H
#define BACKENDS_STORAGE_URING_TRANSFER_H

#include "backends/storage/request_pool.h"

/* They return 0 or an errno, which is ENODATA if the file ends before a piece does. They use
 * io_uring unless `ring_owner` is NULL, and replace the file's status flags. */
MUST_CHECK int transfer_write(int file, const flashstore_request *request,
                              request_thread *ring_owner);
MUST_CHECK int transfer_read(int file, const flashstore_request *request,
                             request_thread *ring_owner);

/* Replaces the contents of a file on tmpfs, which has `file_bytes` and is open for reading too. */
MUST_CHECK int transfer_overwrite(int file, uint64_t file_bytes, const flashstore_request *request);

bool is_on_tmpfs(int file);

/* Whether the page cache has nearly all of a file of that size. False if the kernel will not say.
 */
bool is_cached(int file, uint64_t size);

#endif
