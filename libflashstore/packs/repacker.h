/* Moves sealed pages into new packs, in the same storage or another, without decrypting them. The
 * tag of each is checked on the way. For one thread. */
#ifndef LIBFLASHSTORE_PACKS_REPACKER_H
#define LIBFLASHSTORE_PACKS_REPACKER_H

#include "libflashstore/packs/builder.h"
#include "libflashstore/packs/fetch.h"
#include "libflashstore/pipeline/progress.h"
#include "libflashstore/pipeline/workspace.h"

typedef struct repacker {
    const flashstore_storage *source;
    pack_index *index; /* the source's */
    const flashstore_storage *target;
    const keyring *keys; /* this and `sequence` are the target's */
    uint64_t sequence;
    workspaces *spaces;       /* of the store whose storage has more connections */
    progress *progress;       /* advanced by the pages that were read */
    damage_handler on_damage; /* called for each page that is left out */
    /* Optional: called between packs. It may empty `written`, and raise `sequence`. */
    flashstore_status (*on_pause)(void *context);
    void *context;      /* for `on_pause` */
    pack_list *written; /* gets each pack that is durable, after a failure too */
} repacker;

/* Keeps the pages' order, which within a pack must be rising, with no repeats. Nothing is running
 * when it returns.
 */
MUST_CHECK flashstore_status repacker_run(repacker *self, const wanted_pages *pages);

#endif
