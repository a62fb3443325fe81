/* Stands between a capture's passes and its writer. It gathers the pages that the lineage wants
 * encoded into batches, and hands the writer what comes of them. Other pages go straight through.
 * For one thread at a time. */
#ifndef LIBFLASHSTORE_CHECKPOINT_PAGE_ENCODER_H
#define LIBFLASHSTORE_CHECKPOINT_PAGE_ENCODER_H

#include "libflashstore/checkpoint/capture.h"

/* Call this once the regions are shaped, while they are in order of name. */
MUST_CHECK flashstore_status page_encoder_prepare(capture *self);

/* Like page_writer_add(). The page's bytes may be read until page_encoder_flush() and then
 * page_writer_flush() have returned. Adds its length to its owner's `sealed_bytes`, unless the
 * writer has it already. With `is_paused`, it reads no base merely to check it. */
MUST_CHECK flashstore_status page_encoder_add(capture *self, const span_list *spans, span_page at,
                                              bool is_paused);

MUST_CHECK flashstore_status page_encoder_flush(capture *self);

/* Drops the pages that are waiting. Free the writer first. */
void page_encoder_clear(capture *self);

#endif
