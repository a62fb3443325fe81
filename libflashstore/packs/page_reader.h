/* Fetches pages from their packs and opens them into spans, reading each page once. For one thread.
 */
#ifndef LIBFLASHSTORE_PACKS_PAGE_READER_H
#define LIBFLASHSTORE_PACKS_PAGE_READER_H

#include <flashstore/sys/storage.h>

#include "libflashstore/packs/chains.h"
#include "libflashstore/packs/fetch.h"
#include "libflashstore/pipeline/progress.h"

typedef struct page_reader {
    const flashstore_storage *storage;
    pack_index *index;
    const span_list *spans;
    progress *progress; /* advanced by the bytes that arrive or, without a span, are checked */
    damage_handler on_damage;
    /* These three are for deltas. A page that has a span goes to `again` if its bases are no longer
     * where they were, or if its destination did not hold what `held` said, which is then cleared.
     */
    pack_filter filter;
    held_pages held;
    wanted_pages *again;
    /* Optional: it has every wanted page, and takes the place of the storage. */
    const struct prefetched_pages *prefetched;
    uint64_t opened_bytes; /* these two add up over the calls */
    uint64_t read_bytes;
} page_reader;

/* Every destination lies in `space`. Sorts `wanted`. Nothing is running when this returns. */
MUST_CHECK flashstore_status page_reader_run(page_reader *reader, workspace *space,
                                             wanted_pages *wanted);

#endif
