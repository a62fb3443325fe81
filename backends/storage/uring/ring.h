/* One thread's io_uring, which runs a batch of reads or writes at once. It is only ever a short
 * cut: whatever it leaves undone, for whatever reason, its caller does with plain system calls. */
#ifndef BACKENDS_STORAGE_URING_RING_H
#define BACKENDS_STORAGE_URING_RING_H

#include <sys/uio.h>

#include "support/error.h"

enum {
    RING_OPERATIONS = 64, /* in a batch */
    RING_CORES = 8        /* that one batch can keep busy */
};

typedef struct ring ring;

/* Consecutive bytes of a file, and their places in memory. */
typedef struct file_operation {
    uint64_t offset;
    size_t size;
    struct iovec *vectors;
    int vector_count;
    int result; /* the bytes moved so far, or a negated errno */
} file_operation;

typedef enum ring_work {
    RING_WRITE,
    RING_READ,
    RING_READ_IN_PARALLEL /* on several cores, if it is a copy from memory */
} ring_work;

/* Fails, saying why, if this process cannot use io_uring. */
MUST_CHECK flashstore_status ring_probe(void);

/* NULL if the kernel will not give one now. Only the calling thread may use it. */
ring *ring_create(void);

void ring_destroy(ring *queue);

/* Sets the results of the operations that it could run, and returns when the kernel has finished
 * with all their memory. After false the ring is good only for ring_destroy(). */
MUST_CHECK bool ring_run(ring *queue, int file, ring_work work, file_operation *operations,
                         size_t count);

#endif
