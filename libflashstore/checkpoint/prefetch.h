/* Brings all the ciphertext that a restore needs into private memory, and checks its tags. Writing
 * the pages then no longer depends on the storage. For one thread. */
#ifndef LIBFLASHSTORE_CHECKPOINT_PREFETCH_H
#define LIBFLASHSTORE_CHECKPOINT_PREFETCH_H

#include "libflashstore/store/page_locator.h"

/* Packs in memory. Zeroed, there are none. It must stay in place while it has some. */
typedef struct prefetched_packs {
    flashstore_storage storage;
    sealed_storage objects;
    uint64_t read_bytes;
} prefetched_packs;

/* Fetches the located pages of the lists, with the bases that their destinations lack. A page that
 * has to be located again goes to `missed`, directly or by way of `on_damage`. If none has, the
 * locator gets the index of the packs in memory, and the pages are located in that. */
MUST_CHECK flashstore_status prefetch_pages(prefetched_packs *self, page_locator *locator,
                                            const wanted_pages *lists, size_t list_count,
                                            damage_handler on_damage, wanted_pages *missed);

/* Release their index first. */
void prefetched_packs_free(prefetched_packs *self);

#endif
