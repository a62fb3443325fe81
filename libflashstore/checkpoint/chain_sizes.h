/* How long the stored chains of a capture's bases are. Following them is most of the host's work on
 * a step of deltas, so all the cores do it beforehand. */
#ifndef LIBFLASHSTORE_CHECKPOINT_CHAIN_SIZES_H
#define LIBFLASHSTORE_CHECKPOINT_CHAIN_SIZES_H

#include "libflashstore/checkpoint/capture.h"
#include "libflashstore/packs/chains.h"

typedef struct chain_size {
    uint64_t id_start;    /* of the base that was measured */
    uint32_t delta_bytes; /* of all its deltas, with what each costs in its pack's table */
    uint8_t next_depth;   /* of a delta on it, or 0 if it has no chain or another length */
} chain_size;

/* Measures the chain of a base for a page of that length. `*stored` gets the base's location. */
chain_size chain_size_find(chain_finder *finder, const page_id *base, uint32_t length,
                           page_location *stored);

/* Fills the `sizes` of the regions whose history has `wants_sizes`. */
MUST_CHECK flashstore_status chain_sizes_measure(capture *self);

/* What that found for a page's base, or NULL if it measured another or none. */
const chain_size *chain_sizes_recall(const delta_history *history, uint32_t page,
                                     const page_id *base);

#endif
