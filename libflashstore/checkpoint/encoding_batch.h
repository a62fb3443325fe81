/* One batch of a capture's pages on its way through a device's encoder: their bases are brought to
 * the device, the pages are encoded, and the cache takes them as the next bases. For one thread. */
#ifndef LIBFLASHSTORE_CHECKPOINT_ENCODING_BATCH_H
#define LIBFLASHSTORE_CHECKPOINT_ENCODING_BATCH_H

#include "libflashstore/checkpoint/capture.h"

enum {
    MAX_BATCH_PAGES = MAX_PACK_KEYS /* each may have a key of its own in the cache */
};

typedef struct encoding_page {
    fragment source;
    page_id id;
    member *owner;
    uint64_t cache_entry;
    page_id base;           /* or zeros, for no delta */
    uint8_t float_encoding; /* or ENCODING_PLAIN */
    bool is_cached;         /* it is to be the base of the next snapshot's page */
    bool is_probe;          /* it is the first to show how its region changes */
    bool is_sample;         /* it is tried although its region has been changing densely */
    /* These are the results. */
    page_id encoded_id; /* another than `id` if the page has changed since its scan */
    encoded_page encoded;
    page_form form;
} encoding_page;

/* Encodes pages that fit in one of the area's batches, to `output`. */
MUST_CHECK flashstore_status encoding_batch_run(capture *snapshot, encoding_area *area,
                                                encoding_page *pages, uint32_t count,
                                                uint64_t output);

/* The longest delta that is worth storing. */
static inline uint32_t sparse_delta_bytes(uint32_t page_bytes)
{
    return page_bytes / 4;
}

#endif
