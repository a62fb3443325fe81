/* Keeps several batches under way in one device's encoder, and hands what comes of them to the
 * capture's writer. While one batch's bases come over the link, the one before it is encoded, and
 * the one before that goes back to the cache. For one thread. */
#ifndef LIBFLASHSTORE_CHECKPOINT_ENCODING_PIPELINE_H
#define LIBFLASHSTORE_CHECKPOINT_ENCODING_PIPELINE_H

#include "libflashstore/checkpoint/encoding_batch.h"

enum {
    MAX_PIPELINE_BATCHES = 4
};

/* The caller sets the first three, and leaves the rest zero. */
typedef struct encoding_pipeline {
    capture *snapshot;
    workspace *space;
    /* Hears of each page that was encoded, before the writer gets it. */
    void (*on_encoded)(capture *snapshot, const encoding_page *page);
    staging_area *area; /* the encoded pages that wait to be sealed, and then each batch's bases */
    uint32_t output_bytes;
    uint32_t used_bytes; /* of those */
    uint32_t batch_bytes;
    uint32_t batch_count;
    uint64_t turn;
    encoding_batch *loading; /* or NULL, as may be the next */
    encoding_batch *encoding;
    encoding_batch batches[MAX_PIPELINE_BATCHES];
} encoding_pipeline;

/* Borrows the device's memory, for regions of so many pages. */
MUST_CHECK flashstore_status encoding_pipeline_open(encoding_pipeline *self, uint64_t pages);

/* The pages take at most `batch_bytes`, with their padding. */
MUST_CHECK flashstore_status encoding_pipeline_add(encoding_pipeline *self,
                                                   const encoding_page *pages, uint32_t count);

/* Returns once the writer has every page. */
MUST_CHECK flashstore_status encoding_pipeline_flush(encoding_pipeline *self);

/* No lane of the writer may be running. */
void encoding_pipeline_close(encoding_pipeline *self);

#endif
