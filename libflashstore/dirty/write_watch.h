/* The kernel's tracking of writes to anonymous memory: userfaultfd's asynchronous write protection,
 * read through the PAGEMAP_SCAN request. Both came with Linux 6.7. No thread handles faults and no
 * writer ever waits, and writes by system calls count too. Thread-safe. */
#ifndef LIBFLASHSTORE_DIRTY_WRITE_WATCH_H
#define LIBFLASHSTORE_DIRTY_WRITE_WATCH_H

#include "support/error.h"

enum {
    /* Each splits a mapping, of which the kernel allows a process only so many. */
    MAX_WATCHED_RANGES = 1024
};

/* Whole pages of the system's. */
typedef struct watched_range {
    uint64_t start;
    uint64_t end;
} watched_range;

typedef void written_fn(void *context, uint64_t start, uint64_t end);

/* Fails if the kernel cannot, past the limit, or if any of the range is watched already. The range
 * must stay in place until it is given to write_watch_remove(). All of it starts as written. */
MUST_CHECK flashstore_status write_watch_add(const watched_range *range);

void write_watch_remove(const watched_range *range);

/* Reports what was written or discarded since it was last reset, and with `reset` does that. */
MUST_CHECK flashstore_status write_watch_collect(const watched_range *range, bool reset,
                                                 written_fn *report, void *context);

#endif
