/* What the notes ask of a collection, and those that it leaves for the next. For one thread. */
#ifndef LIBFLASHSTORE_UPKEEP_ADVICE_H
#define LIBFLASHSTORE_UPKEEP_ADVICE_H

#include "libflashstore/store/notes.h"
#include "libflashstore/upkeep/census.h"

/* Zeroed, it asks nothing. `notes.items` is the caller's to free. */
typedef struct advice {
    note_list notes;     /* without the leases that are not heeded */
    uint64_t kept_below; /* packs and manifests of lower sequences are spared */
} advice;

/* Reads the notes, and then updates the census. It heeds the leases that are younger than so many
 * seconds. */
MUST_CHECK flashstore_status advice_take(advice *self, census *use, uint64_t lease_seconds);

bool advice_spares_pack(const advice *self, const object_id *pack);

/* When a collection first saw that catalog ahead of the root, which may be now. */
int64_t advice_first_sighting(const advice *self, const flashstore *store, const object_id *ahead);

#endif
