/* The reader's batches of pages from packs that have encoded ones. Such a batch reads each page's
 * whole chain, or the part of it that the destination lacks. The device decodes the chain in the
 * lane, and checks the page's id once, before it writes. For one thread. */
#ifndef LIBFLASHSTORE_PACKS_DECODING_H
#define LIBFLASHSTORE_PACKS_DECODING_H

#include "libflashstore/packs/page_reader.h"

/* Like fetch_plan_create(), for the leading pages whose packs have encoded ones. `*taken` says how
 * many it took. The plan's own wanted pages are their links, and there may be none. Free the plan's
 * `decoding` with decoding_free(). */
MUST_CHECK flashstore_status decoding_plan(page_reader *reader, const workspace *space,
                                           const fetch_limits *limits, const wanted_page *wanted,
                                           size_t count, void *slot, fetch_plan **plan,
                                           size_t *taken);

/* NULL is fine. */
void decoding_free(struct decoding *self);

/* Passes the damage of a link on to the reader's handler, with the link's location and its page's
 * destination. */
damage_handler decoding_damage_handler(struct decoding *self);

/* Adds the pages to decode to a batch that has the links of the reads that succeeded. */
void decoding_describe(const fetch_plan *plan, lane_batch *out);

/* Reports the pages that did not arrive. */
MUST_CHECK flashstore_status decoding_check(const fetch_plan *plan, const lane_batch *results);

#endif
