/* One batch of a capture's pages on its way through a device's encoder: their bases are brought to
 * the device, the pages are encoded, and the cache takes them as the next bases. Each step runs on
 * one of the writer's lanes, and so overlaps with the steps of other batches. For one thread. */
#ifndef LIBFLASHSTORE_CHECKPOINT_ENCODING_BATCH_H
#define LIBFLASHSTORE_CHECKPOINT_ENCODING_BATCH_H

#include "libflashstore/checkpoint/chain_sizes.h"

enum {
    /* A large state has so many slices. They take turns to renew their chains, one in every few
     * steps, so most steps store only deltas and none stores as much as a first save. */
    RENEWAL_SLICES = 8,
    STEPS_PER_RENEWAL = 3,
    RENEWAL_STEPS = RENEWAL_SLICES * STEPS_PER_RENEWAL
};

typedef struct encoding_page {
    fragment source;
    page_id id;
    member *owner;
    uint64_t cache_entry;
    page_id base;           /* or zeros, for no delta */
    const chain_size *size; /* of the base's chain; NULL if that has yet to be followed */
    uint8_t float_encoding; /* or ENCODING_PLAIN */
    uint8_t slice;
    bool trusts_cache; /* for its base, which otherwise is read from the store */
    bool is_cached;    /* it is to be the base of the next snapshot's page */
    bool is_probe;     /* it is the first to show how its region changes */
    bool is_sample;    /* it is tried although its region has been changing densely */
    /* These are the results. */
    page_id encoded_id; /* another than `id` if the page has changed since its scan */
    encoded_page encoded;
    page_form form;
} encoding_page;

typedef struct page_base {
    uint64_t address;
    uint32_t most_delta_bytes; /* 0 if the page is not to be a delta */
    uint8_t depth;             /* of that delta */
    bool is_loaded;
} page_base;

/* The caller sets the first three, and `cached.cache`. It must outlive the writer's lanes. */
typedef struct encoding_batch {
    capture *snapshot;
    uint64_t bases_address; /* of the device's memory for its bases */
    uint32_t most_bytes;    /* of its pages, with padding */
    uint32_t count;
    encoding_page pages[MAX_BATCH_PAGES];
    page_base bases[MAX_BATCH_PAGES];
    extent extents[MAX_BATCH_PAGES];
    cache_batch cached;
    const pack_table *failed_pack; /* the last one that a base could not be read from */
} encoding_batch;

/* These three are called in turn, and each first waits for what the one before has started. The
 * first takes new pages, and starts to load their bases from the cache. */
MUST_CHECK flashstore_status encoding_batch_begin(encoding_batch *self, const encoding_page *pages,
                                                  uint32_t count);

/* Reads the other bases from the store, and starts to encode to `output`. */
MUST_CHECK flashstore_status encoding_batch_encode(encoding_batch *self, uint64_t output);

/* Gives the pages their results, and starts to put them in the cache. */
MUST_CHECK flashstore_status encoding_batch_end(encoding_batch *self);

/* The longest delta that is worth storing. */
static inline uint32_t sparse_delta_bytes(uint32_t page_bytes)
{
    return page_bytes / 4;
}

#endif
