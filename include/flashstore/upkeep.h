/* Keeping a store small and whole: forgetting snapshots, collecting their space, and repair.
 *
 * All of it is safe beside savers, restorers and itself, in any process, and when it is killed at
 * any point. None of it takes a lock that outlives it, or touches the KV tier. */
#ifndef FLASHSTORE_UPKEEP_H
#define FLASHSTORE_UPKEEP_H

#include <flashstore/check.h>
#include <flashstore/snapshot.h>

#ifdef __cplusplus
extern "C" {
#endif

/* For flashstore_forget(), in place of a generation. */
#define FLASHSTORE_EVERY_GENERATION UINT64_MAX

/* Unlists a snapshot, with all its ranks. The others stay whole, and its generation is never used
 * again. Its space comes back with gc, or when retention next frees any; that of every generation
 * at once comes back before the call returns. It works on a full disk. If a snapshot that
 * would go is pinned, it is FLASHSTORE_INVALID, and none goes.
 *
 * `forgotten` may be NULL; otherwise it gets a listing of what went. */
FLASHSTORE_CHECKED flashstore_status flashstore_forget(flashstore *store, const char *lineage,
                                                       uint64_t generation,
                                                       flashstore_listing **forgotten);

/* A snapshot stays if either field keeps it, and a lineage's newest and its pinned ones always do.
 * With both zero, all stay. */
typedef struct flashstore_retention {
    size_t struct_size;
    uint64_t keep_last;
    uint64_t keep_seconds; /* those younger than this, by this host's clock */
} flashstore_retention;

/* Forgets what `retention` does not keep of a lineage, as flashstore_forget() does, and frees its
 * space. */
FLASHSTORE_CHECKED flashstore_status flashstore_retain(flashstore *store, const char *lineage,
                                                       const flashstore_retention *retention,
                                                       flashstore_listing **forgotten);

/* Makes each later commit through this handle do that too. It forgets in the same swap of the root.
 * A save then frees the space before it returns. A checkpoint, or a large save of deltas, leaves
 * that to a thread, for which the next save waits. So does closing the store, unless the storage is
 * silent for a second. NULL turns it off. Like every call on a lineage, it is for one thread at a
 * time. */
FLASHSTORE_CHECKED flashstore_status
flashstore_lineage_retain(flashstore_lineage *lineage, const flashstore_retention *retention);

typedef struct flashstore_gc_options {
    size_t struct_size;
    flashstore_progress_fn *progress;
    void *context;
    /* How long the objects of a save or a copy that has not committed are left alone. One that
     * takes longer may have to start again; none is ever harmed. Default: a day. */
    uint64_t grace_seconds;
    bool now; /* no grace period, and no heed to leases */
} flashstore_gc_options;

typedef struct flashstore_gc_result {
    size_t struct_size;
    uint64_t deleted_objects;
    uint64_t deleted_bytes;
    uint64_t written_bytes;
    uint64_t live_bytes;    /* of the pages that snapshots use */
    uint64_t unused_bytes;  /* of other pages, left in packs */
    uint64_t waiting_bytes; /* that only the grace period or a lease keeps */
    bool lacked_space;      /* so some packs that are worth rewriting were not */
} flashstore_gc_result;

/* Deletes what no snapshot needs, rewrites sparse packs until unused pages are at most a twentieth
 * of the live ones, and merges small packs. It decrypts no page, and works on a full disk.
 *
 * It stops at damage that hides what is in use, and at objects of an authority that it does not
 * know. `result` may be NULL; it is filled after a failure too. */
FLASHSTORE_CHECKED flashstore_status flashstore_gc(flashstore *store,
                                                   const flashstore_gc_options *options,
                                                   flashstore_gc_result *result);

typedef struct flashstore_repair_options {
    size_t struct_size;
    flashstore_progress_fn *progress;
    /* Told, as in a verify, of each damaged object, and then of each snapshot that stays affected.
     */
    void (*report)(void *context, const flashstore_problem *problem);
    void *context;
    bool force; /* take for lost what cannot be read, as on a bad sector, though it may be whole */
} flashstore_repair_options;

typedef struct flashstore_repair_result {
    size_t struct_size;
    uint64_t damaged_objects;
    uint64_t dropped_packs;
    uint64_t rescued_pages;     /* from those, and from packs that the catalog did not list */
    uint64_t damaged_snapshots; /* that still cannot be restored whole */
} flashstore_repair_result;

/* Verifies the store. If that finds damage, it moves the good pages out of the damaged packs,
 * deletes those, takes missing pages from unlisted packs, and writes the catalog afresh. Every
 * process stores a lost page again when it next saves it, which heals the older snapshots too.
 *
 * It succeeds even if snapshots stay affected, and forgets none. FLASHSTORE_IO if an object could
 * not be read. `result` may be NULL. For a store that does not open, see flashstore_take_over(). */
FLASHSTORE_CHECKED flashstore_status flashstore_repair(flashstore *store,
                                                       const flashstore_repair_options *options,
                                                       flashstore_repair_result *result);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP(flashstore_retain,
    (flashstore *store, const char *lineage, const flashstore_retention *retention,
     flashstore_listing **forgotten),
    (store, lineage, retention, forgotten), FLASHSTORE_INPUT(flashstore_retention, retention))
#define flashstore_retain flashstore_retain_sized
FLASHSTORE_WRAP(flashstore_lineage_retain,
    (flashstore_lineage *lineage, const flashstore_retention *retention),
    (lineage, retention), FLASHSTORE_INPUT(flashstore_retention, retention))
#define flashstore_lineage_retain flashstore_lineage_retain_sized
FLASHSTORE_WRAP(flashstore_gc,
    (flashstore *store, const flashstore_gc_options *options, flashstore_gc_result *result),
    (store, options, result), FLASHSTORE_INPUT(flashstore_gc_options, options)
    FLASHSTORE_OUTPUT(result))
#define flashstore_gc flashstore_gc_sized
FLASHSTORE_WRAP(flashstore_repair,
    (flashstore *store, const flashstore_repair_options *options, flashstore_repair_result *result),
    (store, options, result), FLASHSTORE_INPUT(flashstore_repair_options, options)
    FLASHSTORE_OUTPUT(result))
#define flashstore_repair flashstore_repair_sized
/* clang-format on */
#endif

#endif
