/* Copying snapshots to another store: one at a time, or all of them in the background.
 *
 * Two stores are replicas if one was created from the other. They share the key that gives pages
 * their ids, so between them ciphertext moves unopened, with its data keys. They share no store
 * key. To any other store pages are opened and sealed again in host memory, and share no key with
 * the first. Only ready ciphertext is never opened, and so keeps the keys that it came with. */
#ifndef FLASHSTORE_COPY_H
#define FLASHSTORE_COPY_H

#include <flashstore/upkeep.h>

#ifdef __cplusplus
extern "C" {
#endif

/* As flashstore_open(), but a store that it creates is a replica of `original`, with its page size.
 */
FLASHSTORE_CHECKED flashstore_status flashstore_open_replica(flashstore *original,
                                                             const char *location,
                                                             const flashstore_options *options,
                                                             flashstore **store);

typedef struct flashstore_copy_options {
    size_t struct_size;
    flashstore_progress_fn *progress;
    void *context;
    const flashstore_retention *retention; /* for the target's lineage, in the same commit */
} flashstore_copy_options;

typedef struct flashstore_copy_result {
    size_t struct_size;
    uint64_t source_generation;
    /* In the target. It is the same, unless that number may have stood for another snapshot there:
     * then it is the lineage's next. */
    uint64_t generation;
    uint64_t sent_bytes; /* of packs and manifests */
    bool was_there;      /* already, so only pages that the target had lost were sent */
    bool was_resealed;   /* the stores are not replicas */
} flashstore_copy_result;

/* Copies a snapshot, with all its ranks, to the lineage of the same name, and returns once it is
 * durable there. It sends only the pages that `to` lacks. What it has sent stays, until gc's grace
 * period is over, so that after a failure or a kill the next copy goes on from there. A copy of
 * FLASHSTORE_LATEST that retention overtakes goes on to the new newest. `result` may be NULL. */
FLASHSTORE_CHECKED flashstore_status flashstore_copy(flashstore *from, flashstore *to,
                                                     const char *lineage, uint64_t generation,
                                                     const flashstore_copy_options *options,
                                                     flashstore_copy_result *result);

typedef struct flashstore_follower flashstore_follower;

typedef struct flashstore_follow_options {
    size_t struct_size;
    const char *lineage; /* Default: all */
    const flashstore_retention *retention;
    /* Called on the follower's thread after each copy, or with a NULL `lineage` when it cannot look
     * for snapshots. After a failure, flashstore_error_message() has the cause. It must not call
     * into the follower. */
    void (*report)(void *context, const char *lineage, flashstore_status status,
                   const flashstore_copy_result *result);
    void *context;
    /* How often it looks for the commits of other handles. Default: 1,000. It sees those of `from`
     * itself at once. */
    uint32_t poll_ms;
    bool latest_only; /* when it is behind, it skips to a lineage's newest */
} flashstore_follow_options;

/* Starts a thread that copies, in order, each lineage's snapshots after the last that `to` has, and
 * then each new one. After a failure it tries again, less and less often. It passes over a snapshot
 * that is damaged or was forgotten first, and forgets nothing in `to` but by `retention`. */
FLASHSTORE_CHECKED flashstore_status flashstore_follow(flashstore *from, flashstore *to,
                                                       const flashstore_follow_options *options,
                                                       flashstore_follower **follower);

/* Waits until that snapshot of `from`, or a later one of its lineage, is durable in `to`. With a
 * NULL `lineage` it waits for the newest of every lineage that is followed. A negative timeout is
 * none.
 *
 * FLASHSTORE_TIMED_OUT if the time runs out. If an attempt that began after this call fails, it
 * gives that failure. */
FLASHSTORE_CHECKED flashstore_status flashstore_follower_wait(flashstore_follower *follower,
                                                              const char *lineage,
                                                              uint64_t generation, int timeout_ms);

/* Cancels a copy that is under way, which a later one resumes. The follower keeps both stores open
 * until then. */
FLASHSTORE_API void flashstore_follower_close(flashstore_follower *follower);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP(flashstore_open_replica,
    (flashstore *original, const char *location, const flashstore_options *options,
     flashstore **store),
    (original, location, options, store), FLASHSTORE_OPTIONS_INPUT(options))
#define flashstore_open_replica flashstore_open_replica_sized
FLASHSTORE_WRAP(flashstore_copy,
    (flashstore *from, flashstore *to, const char *lineage, uint64_t generation,
     const flashstore_copy_options *options, flashstore_copy_result *result),
    (from, to, lineage, generation, options, result),
    FLASHSTORE_INPUT(flashstore_copy_options, options)
    FLASHSTORE_FIELD(flashstore_retention, options, retention) FLASHSTORE_OUTPUT(result))
#define flashstore_copy flashstore_copy_sized
FLASHSTORE_WRAP(flashstore_follow,
    (flashstore *from, flashstore *to, const flashstore_follow_options *options,
     flashstore_follower **follower),
    (from, to, options, follower), FLASHSTORE_INPUT(flashstore_follow_options, options)
    FLASHSTORE_FIELD(flashstore_retention, options, retention))
#define flashstore_follow flashstore_follow_sized
/* clang-format on */
#endif

#endif
