/* Fills spans from the store: the part that restoring regions and reading a range share. */
#ifndef LIBFLASHSTORE_CHECKPOINT_FILL_SPANS_H
#define LIBFLASHSTORE_CHECKPOINT_FILL_SPANS_H

#include "libflashstore/pipeline/progress.h"
#include "libflashstore/pipeline/span.h"
#include "libflashstore/store/store.h"

/* The spans must be located, and their regions must belong to `map`. A span that is not `skipped`
 * is scanned first, and only its differing pages are fetched. Nothing is written until every page
 * has been found, and pages that gc moves meanwhile are followed. Adds to the byte counts of
 * `stats`. Of the options it heeds only `before_writing` and its context. */
MUST_CHECK flashstore_status fill_spans(flashstore *store, const snapshot_map *map,
                                        const span_list *list,
                                        const flashstore_restore_options *options,
                                        progress *reports, flashstore_stats *stats);

#endif
