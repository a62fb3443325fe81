/* Copies between a request's pieces and a file that is in memory, on the calling thread. */
#ifndef BACKENDS_STORAGE_URING_COPY_H
#define BACKENDS_STORAGE_URING_COPY_H

#include "backends/storage/uring/windowed.h"
#include "support/error.h"

/* These return 0 or an errno, as those of transfer.h do. A request with a piece that has no `data`
 * is a windowed_request. A write maps the first `reused_bytes` of the file, which has pages there.
 */
MUST_CHECK int copy_to_file(int file, const flashstore_request *request, uint64_t reused_bytes);
MUST_CHECK int copy_from_file(int file, const flashstore_request *request, bool maps);

#endif
