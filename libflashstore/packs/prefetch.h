/* Brings all the ciphertext that a restore needs into private memory, and checks its tags. Writing
 * the pages then no longer depends on the storage, or on what becomes of its packs. For one thread.
 */
#ifndef LIBFLASHSTORE_PACKS_PREFETCH_H
#define LIBFLASHSTORE_PACKS_PREFETCH_H

#include "libflashstore/packs/page_reader.h"

typedef struct prefetched_pages prefetched_pages;

/* Fetches the located pages of the lists as the reader would, with the bases that their
 * destinations lack. The result is complete unless a page went to the reader's `on_damage` or
 * `again`. Free it after a failure too, and before the reader's index. */
MUST_CHECK flashstore_status prefetch_pages(page_reader *reader, workers *threads,
                                            const wanted_pages *lists, size_t list_count,
                                            prefetched_pages **created);

/* Gives the chain that was fetched for one of those pages. */
void prefetched_chain(const prefetched_pages *self, stored_page first, span_page destination,
                      page_chain *chain);

/* Fills the slot of a plan for links of those chains, in place of its reads. */
MUST_CHECK flashstore_status prefetched_fill(const prefetched_pages *self, const fetch_plan *plan);

/* NULL is fine. */
void prefetched_free(prefetched_pages *self);

#endif
