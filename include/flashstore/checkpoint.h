/* Checkpoints of an application that goes on running.
 *
 *     flashstore_checkpoint_begin(lineage, NULL, &checkpoint);   // pre-copy, in the background
 *     while (!flashstore_checkpoint_ready(checkpoint)) serve();
 *     flashstore_checkpoint_cut(checkpoint, stream);             // the pause
 *     while (!flashstore_checkpoint_ready(checkpoint)) serve();
 *     flashstore_checkpoint_commit(checkpoint, &generation);     // durable and fresh
 *
 * A snapshot is exactly the bytes at its cut. A lineage has one checkpoint at a time; until that is
 * over, its regions cannot be saved or restored, and can be added or removed only after
 * flashstore_checkpoint_end_precopy(). Its blobs can be set. Calls on a checkpoint count as calls
 * on its lineage: one thread at a time.
 *
 * A call in the wrong order fails with FLASHSTORE_INVALID and changes nothing. Any other failure
 * ends the checkpoint as an abort does. The handle belongs to the lineage and needs no closing. It
 * is valid, also once the checkpoint is over, until the lineage begins another or is closed. */
#ifndef FLASHSTORE_CHECKPOINT_H
#define FLASHSTORE_CHECKPOINT_H

#include <flashstore/lineage.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct flashstore_checkpoint flashstore_checkpoint;

typedef struct flashstore_checkpoint_options {
    size_t struct_size;
    /* Called on the library's background thread, and in the commit on the caller's. */
    flashstore_progress_fn *progress;
    flashstore_audit_fn *audit;
    void *context;
    /* The most bytes that background work stores in a second. Default: no limit. */
    uint64_t background_bytes_per_second;
    /* The most SMs that background work runs on at once, on each GPU. Default: 32. */
    uint32_t background_multiprocessors;
    /* The most rounds of pre-copy. Default: 8. */
    uint32_t max_rounds;
    /* The cut only hashes the regions that are `written_in_steps`, and the background then seals
     * them where they lie. Call flashstore_checkpoint_wait_for_reads() before the next write to
     * them. If a page has changed by the time that it is read, the checkpoint fails with
     * FLASHSTORE_CONFLICT. */
    bool seal_in_place;
} flashstore_checkpoint_options;

/* Starts pre-copy: changed pages are stored in rounds, until a round's changes fit the staging
 * memory or stop shrinking. The application goes on writing meanwhile. */
FLASHSTORE_CHECKED flashstore_status flashstore_checkpoint_begin(
    flashstore_lineage *lineage, const flashstore_checkpoint_options *options,
    flashstore_checkpoint **checkpoint);

/* Whether the background has nothing left to do before the next step, the cut or the commit. Also
 * true after a failure, which that step returns. It never waits. */
FLASHSTORE_API bool flashstore_checkpoint_ready(const flashstore_checkpoint *checkpoint);

/* Optional: stops pre-copy, and keeps what it has stored. From now until the cut no region is read,
 * so regions can be added and removed. The cut reads the whole of an added one. */
FLASHSTORE_CHECKED flashstore_status
flashstore_checkpoint_end_precopy(flashstore_checkpoint *checkpoint);

/* The pause. Waits for `stream`, a cudaStream_t, or with NULL for all work on the regions' GPUs.
 * Then captures every region and blob; nothing may write to the regions until it returns. What does
 * not fit the staging memory, or was not pre-copied because the cut came early, is sealed now:
 * slower, never wrong. */
FLASHSTORE_CHECKED flashstore_status flashstore_checkpoint_cut(flashstore_checkpoint *checkpoint,
                                                               void *stream);

/* The same, after waiting for several streams, of any GPUs. With none it waits for nothing. */
FLASHSTORE_CHECKED flashstore_status flashstore_checkpoint_cut_streams(
    flashstore_checkpoint *checkpoint, void *const *streams, size_t stream_count);

/* After the cut of a checkpoint with `seal_in_place`, waits until the regions are no longer read.
 * Their ciphertext may then still be in the store's buffers. For any other checkpoint it returns at
 * once. */
FLASHSTORE_CHECKED flashstore_status
flashstore_checkpoint_wait_for_reads(flashstore_checkpoint *checkpoint);

/* Waits for the background, and makes the snapshot the lineage's next generation, durably. That
 * ends the checkpoint. `generation` may be NULL. */
FLASHSTORE_CHECKED flashstore_status flashstore_checkpoint_commit(flashstore_checkpoint *checkpoint,
                                                                  uint64_t *generation);

/* Stops the checkpoint and deletes what it stored. The next one misses no change for it. With none
 * under way, or NULL, it does nothing. Closing the lineage does this too. */
FLASHSTORE_API void flashstore_checkpoint_abort(flashstore_checkpoint *checkpoint);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP(flashstore_checkpoint_begin,
    (flashstore_lineage *lineage, const flashstore_checkpoint_options *options,
     flashstore_checkpoint **checkpoint),
    (lineage, options, checkpoint), FLASHSTORE_INPUT(flashstore_checkpoint_options, options))
#define flashstore_checkpoint_begin flashstore_checkpoint_begin_sized
/* clang-format on */
#endif

#endif
