/* A request whose bytes the storage cannot reach all at once, because they are in a GPU's memory.
 */
#ifndef BACKENDS_STORAGE_URING_WINDOWED_H
#define BACKENDS_STORAGE_URING_WINDOWED_H

#include <flashstore/sys/storage.h>

#include "support/array.h"
#include "support/thread.h"

/* Its leading pieces have NULL as their `data`. They make up one run of bytes, which passes through
 * a window. */
typedef struct windowed_request windowed_request;
struct windowed_request {
    flashstore_request request;
    /* Returns memory for the run's bytes from `position` on: a read fills it, and a put takes from
     * it. It may lower `*size`, and the memory is good until the next call. After NULL the request
     * must fail, and its maker knows why. */
    void *(*move_window)(windowed_request *self, uint64_t position, size_t *size);
};

static inline bool request_has_window(const flashstore_request *request)
{
    return request->piece_count > 0 && request->pieces && request->pieces->size > 0 &&
           !request->pieces->data;
}

/* How many of them a storage runs at once. The thread that feeds them needs a core too. */
static inline uint32_t most_windowed_requests(void)
{
    const uint32_t few = 4, enough_for_a_link = 16, cores = usable_cores();
    return cores <= few ? cores : (uint32_t)min_u64(cores - 1, enough_for_a_link);
}

#endif
