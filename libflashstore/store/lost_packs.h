/* Looks with one listing for packs that have gone, for a caller that has no snapshot's map to go
 * by. Thread-safe. */
#ifndef LIBFLASHSTORE_STORE_LOST_PACKS_H
#define LIBFLASHSTORE_STORE_LOST_PACKS_H

#include "format/part.h"
#include "libflashstore/store/store.h"

/* The store suspects from then on each pack of its catalog, or of the parts, that is lost. */
MUST_CHECK flashstore_status store_look_for_lost_packs(flashstore *store,
                                                       const snapshot_part *parts,
                                                       size_t part_count);

#endif
