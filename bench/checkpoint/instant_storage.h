/* A storage plug-in that takes next to no time, which leaves the path between the state and the
 * ring to be measured alone. It keeps objects in memory, and relies on a pack's pages being the
 * first piece of its put. */
#ifndef BENCH_CHECKPOINT_INSTANT_STORAGE_H
#define BENCH_CHECKPOINT_INSTANT_STORAGE_H

#include <flashstore/sys/storage.h>

typedef enum page_policy {
    DROP_PAGES, /* they cannot be read back */
    /* A read of pages copies nothing if its buffer got those same bytes last time. Should the
     * library have changed them since, their tags fail. */
    KEEP_PAGES
} page_policy;

typedef struct page_traffic {
    uint64_t put_bytes;
    uint64_t read_bytes;
    uint64_t copied_bytes; /* of those read */
    double last_put_time;  /* by now_seconds() */
    double first_read_time;
} page_traffic;

/* Close it with flashstore_storage_close(). */
flashstore_storage instant_storage_open(page_policy policy);

/* The traffic since the last call. */
page_traffic instant_storage_take_traffic(const flashstore_storage *storage);

#endif
