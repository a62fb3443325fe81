/* Describing each link of long chains takes a thread longer than the device takes to decode it. So
 * a few readers share a large restore of deltas, each taking the next stretch of its pages. */
#ifndef LIBFLASHSTORE_PACKS_PARALLEL_READER_H
#define LIBFLASHSTORE_PACKS_PARALLEL_READER_H

#include "libflashstore/packs/page_reader.h"

enum {
    PARALLEL_READERS = 4
};

/* Like page_reader_run(), but the damage handler may be called on other threads, one at a time. */
MUST_CHECK flashstore_status page_reader_run_parallel(page_reader *reader, workspace *space,
                                                      wanted_pages *wanted);

#endif
