/* Makes an asynchronous storage of four blocking functions, by running them on request pools. */
#ifndef BACKENDS_STORAGE_BLOCKING_STORAGE_H
#define BACKENDS_STORAGE_BLOCKING_STORAGE_H

#include "backends/storage/request_pool.h"

typedef struct blocking_storage {
    void *context;
    request_fn *put, *read, *list, *remove; /* they keep nothing in their threads */
    void (*close)(void *context);
    const char *description;
    uint32_t connections; /* as in flashstore_storage */
    uint32_t threads;
    uint32_t writing_threads; /* further ones for puts and removes, or 0 if those share the rest */
} blocking_storage;

/* Fills all of `storage`, which takes the context over. A failure closes that. */
MUST_CHECK flashstore_status blocking_storage_open(const blocking_storage *blocking,
                                                   flashstore_storage *storage);

/* The context of a storage that was opened with `read`, and that nobody has wrapped; else NULL. */
void *blocking_storage_context(const flashstore_storage *storage, request_fn *read);

#endif
