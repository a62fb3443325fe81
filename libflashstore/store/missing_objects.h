/* Checks that the objects on which a new snapshot depends are still in the storage, at their full
 * length. It does not check their contents. Thread-safe. */
#ifndef LIBFLASHSTORE_STORE_MISSING_OBJECTS_H
#define LIBFLASHSTORE_STORE_MISSING_OBJECTS_H

#include "format/part.h"
#include "libflashstore/packs/index.h"
#include "libflashstore/store/snapshot_load.h"

/* Checks one kind of object: the snapshot's packs in `index` and those in `own`; its chain, and its
 * new `manifest` unless that is null; or the catalog. Each lost object becomes suspect. The cost
 * grows with the snapshot or the store, whichever is smaller. `*saw_all` is false if it passed over
 * packs of the index that the snapshot does not use. */
MUST_CHECK flashstore_status store_check_objects_of(flashstore *store, object_kind kind,
                                                    pack_index *index, const table_set *own,
                                                    const resolved_snapshot *snapshot,
                                                    const object_reference *manifest,
                                                    bool *saw_all);

/* The same for the packs of a map, and for the catalog. */
MUST_CHECK flashstore_status store_check_objects(flashstore *store, pack_index *index,
                                                 const snapshot_map *map);

/* Checks every pack of the catalog and of the parts, for a caller that has no snapshot map. */
MUST_CHECK flashstore_status store_check_all_packs(flashstore *store, const snapshot_part *parts,
                                                   size_t part_count);

#endif
