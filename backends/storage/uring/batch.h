/* Gathers ranges of one file into few operations, and runs those to their end: through the thread's
 * ring if it can have one, else with plain system calls. Short transfers, EINTR and EAGAIN do not
 * show. A read past the end of the file fails with ENODATA. */
#ifndef BACKENDS_STORAGE_URING_BATCH_H
#define BACKENDS_STORAGE_URING_BATCH_H

#include <limits.h>

#include "backends/storage/request_pool.h"
#include "backends/storage/uring/ring.h"

enum {
    BATCH_MAX_OPERATION_BYTES = 1 << 30 /* Linux moves less than 2 GiB in a call */
};

typedef struct batch {
    int file;
    ring_work work;
    size_t operation_bytes;     /* at most, in each */
    request_thread *ring_owner; /* NULL to do without io_uring */
    /* The rest starts as zeros. */
    size_t operation_count;
    size_t vector_count;
    file_operation operations[RING_OPERATIONS];
    struct iovec vectors[IOV_MAX];
} batch;

/* These return 0 or an errno, and leave nothing running. Adding runs the batch when it is full. */
MUST_CHECK int batch_add(batch *gathered, flashstore_piece range);
MUST_CHECK int batch_run(batch *gathered);

/* Frees what batches have kept in a request_thread. */
void batch_release_ring(void *kept);

#endif
