/* The three parts of a KV cache, for engines that decide in one process and move bytes in others.
 *
 *   directory   which page is in which slot     needs no GPU, and holds no data
 *   pool        blocks to and from slots        one for each rank
 *   tier        slots to and from storage       finds pages with no pool, too
 *
 * Each takes the options of a whole cache, and reads what concerns it. From the same groups and
 * `pool_bytes`, a directory and a pool number the same slots; only a pool needs the fragments'
 * addresses. Calls behave as their namesakes in kv.h do, and any number of threads may make them
 * at once. A part's stats hold its own figures.
 *
 * A slot's `version` is never 0, and is new each time that the slot is given a page. A pool opens a
 * slot only under the version that filled it, so its old contents cannot pass for its new ones. An
 * engine that numbers the slots itself counts the versions too. */
#ifndef FLASHSTORE_KV_PARTS_H
#define FLASHSTORE_KV_PARTS_H

#include <flashstore/kv.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How many slots the pool of these options has for a group. They count from 0. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_slot_count(const flashstore_kv_options *options,
                                                              uint32_t group, uint32_t *count);

typedef struct flashstore_kv_directory flashstore_kv_directory;

FLASHSTORE_CHECKED flashstore_status flashstore_kv_directory_open(
    const flashstore_kv_options *options, flashstore_kv_directory **directory);

FLASHSTORE_API void flashstore_kv_directory_close(flashstore_kv_directory *directory);

/* Sets each page's `place`. With `pin`, a hit is pinned and gets its `slot` and `version`. Every
 * other page gets version 0. */
FLASHSTORE_CHECKED flashstore_status
flashstore_kv_directory_lookup(flashstore_kv_directory *directory, const flashstore_kv_batch *batch,
                               flashstore_kv_match match, bool pin, size_t *hits);

/* Finds slots for new pages. One that gets a slot is pinned, with `place` FLASHSTORE_KV_RESERVED.
 * The others get version 0, and FLASHSTORE_KV_IN_POOL if they have a slot already, or
 * FLASHSTORE_KV_NOWHERE if none can be evicted. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_directory_reserve(
    flashstore_kv_directory *directory, const flashstore_kv_batch *batch);

/* These two go by `slot` and `version`, skip pages of version 0, and need no namespace. Commit once
 * every rank has filled the slots: lookups then find the pages, which stay pinned. Release takes
 * one pin off each, and drops a page that was never committed. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_directory_commit(
    flashstore_kv_directory *directory, const flashstore_kv_batch *batch);
FLASHSTORE_CHECKED flashstore_status flashstore_kv_directory_release(
    flashstore_kv_directory *directory, const flashstore_kv_batch *batch);

/* A pinned page's slot is given out again only once it is released. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_directory_remove(
    flashstore_kv_directory *directory, const flashstore_kv_batch *batch);
FLASHSTORE_CHECKED flashstore_status
flashstore_kv_directory_clear(flashstore_kv_directory *directory);

FLASHSTORE_CHECKED flashstore_status
flashstore_kv_directory_stat(flashstore_kv_directory *directory, flashstore_kv_stats *stats);
FLASHSTORE_CHECKED flashstore_status flashstore_kv_directory_events(
    flashstore_kv_directory *directory, flashstore_kv_event *events, size_t room, size_t *count);

typedef struct flashstore_kv_pool flashstore_kv_pool;

FLASHSTORE_CHECKED flashstore_status flashstore_kv_pool_open(const flashstore_kv_options *options,
                                                             flashstore_kv_pool **pool);

/* Close or flush the tier first, if it was given this pool. */
FLASHSTORE_API void flashstore_kv_pool_close(flashstore_kv_pool *pool);

/* These go by `group`, `block`, `slot` and `version`, and need no namespace. Filling a slot that is
 * being read or filled is pushed back. A slot that does not hold the version is missing. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_pool_put(flashstore_kv_pool *pool,
                                                            const flashstore_kv_batch *batch,
                                                            flashstore_kv_request **request);
FLASHSTORE_CHECKED flashstore_status flashstore_kv_pool_get(flashstore_kv_pool *pool,
                                                            const flashstore_kv_batch *batch,
                                                            flashstore_kv_request **request);

FLASHSTORE_CHECKED flashstore_status flashstore_kv_pool_flush(flashstore_kv_pool *pool,
                                                              int timeout_ms);
FLASHSTORE_CHECKED flashstore_status flashstore_kv_pool_stat(flashstore_kv_pool *pool,
                                                             flashstore_kv_stats *stats);

typedef struct flashstore_kv_tier flashstore_kv_tier;

FLASHSTORE_CHECKED flashstore_status flashstore_kv_tier_open(const flashstore_kv_options *options,
                                                             flashstore_kv_tier **tier);

FLASHSTORE_API void flashstore_kv_tier_close(flashstore_kv_tier *tier);

FLASHSTORE_CHECKED flashstore_status flashstore_kv_tier_lookup(flashstore_kv_tier *tier,
                                                               const flashstore_kv_batch *batch,
                                                               flashstore_kv_match match,
                                                               size_t *hits);

/* These move ciphertext, with its keys and tags, between a page's `slot` and the storage. The pool
 * has the tier's groups. A write is done once it is durable. A read fills the slot under `version`;
 * its tags are checked by the pool's get, and a page that is damaged is for the caller to remove.
 * It finds what any handle's lookup could: a page that this one has evicted but not yet deleted, or
 * has still to see at a refresh, which the read then asks for. One that fails empties its slot. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_tier_write(flashstore_kv_tier *tier,
                                                              flashstore_kv_pool *pool,
                                                              const flashstore_kv_batch *batch,
                                                              flashstore_kv_request **request);
FLASHSTORE_CHECKED flashstore_status flashstore_kv_tier_read(flashstore_kv_tier *tier,
                                                             flashstore_kv_pool *pool,
                                                             const flashstore_kv_batch *batch,
                                                             flashstore_kv_request **request);

FLASHSTORE_CHECKED flashstore_status flashstore_kv_tier_remove(flashstore_kv_tier *tier,
                                                               const flashstore_kv_batch *batch);
FLASHSTORE_CHECKED flashstore_status flashstore_kv_tier_clear(flashstore_kv_tier *tier);
FLASHSTORE_CHECKED flashstore_status flashstore_kv_tier_flush(flashstore_kv_tier *tier,
                                                              int timeout_ms);
FLASHSTORE_CHECKED flashstore_status flashstore_kv_tier_stat(flashstore_kv_tier *tier,
                                                             flashstore_kv_stats *stats);
FLASHSTORE_CHECKED flashstore_status flashstore_kv_tier_events(flashstore_kv_tier *tier,
                                                               flashstore_kv_event *events,
                                                               size_t room, size_t *count);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP(flashstore_kv_slot_count,
    (const flashstore_kv_options *options, uint32_t group, uint32_t *count),
    (options, group, count), FLASHSTORE_KV_OPTIONS_INPUT(options))
#define flashstore_kv_slot_count flashstore_kv_slot_count_sized
FLASHSTORE_WRAP(flashstore_kv_directory_open,
    (const flashstore_kv_options *options, flashstore_kv_directory **directory),
    (options, directory), FLASHSTORE_KV_OPTIONS_INPUT(options))
#define flashstore_kv_directory_open flashstore_kv_directory_open_sized
FLASHSTORE_WRAP(flashstore_kv_directory_lookup,
    (flashstore_kv_directory *directory, const flashstore_kv_batch *batch,
     flashstore_kv_match match, bool pin, size_t *hits),
    (directory, batch, match, pin, hits), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_directory_lookup flashstore_kv_directory_lookup_sized
FLASHSTORE_WRAP(flashstore_kv_directory_reserve,
    (flashstore_kv_directory *directory, const flashstore_kv_batch *batch),
    (directory, batch), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_directory_reserve flashstore_kv_directory_reserve_sized
FLASHSTORE_WRAP(flashstore_kv_directory_commit,
    (flashstore_kv_directory *directory, const flashstore_kv_batch *batch),
    (directory, batch), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_directory_commit flashstore_kv_directory_commit_sized
FLASHSTORE_WRAP(flashstore_kv_directory_release,
    (flashstore_kv_directory *directory, const flashstore_kv_batch *batch),
    (directory, batch), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_directory_release flashstore_kv_directory_release_sized
FLASHSTORE_WRAP(flashstore_kv_directory_remove,
    (flashstore_kv_directory *directory, const flashstore_kv_batch *batch),
    (directory, batch), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_directory_remove flashstore_kv_directory_remove_sized
FLASHSTORE_WRAP(flashstore_kv_directory_stat,
    (flashstore_kv_directory *directory, flashstore_kv_stats *stats),
    (directory, stats), FLASHSTORE_OUTPUT(stats))
#define flashstore_kv_directory_stat flashstore_kv_directory_stat_sized
FLASHSTORE_WRAP(flashstore_kv_pool_open,
    (const flashstore_kv_options *options, flashstore_kv_pool **pool),
    (options, pool), FLASHSTORE_KV_OPTIONS_INPUT(options))
#define flashstore_kv_pool_open flashstore_kv_pool_open_sized
FLASHSTORE_WRAP(flashstore_kv_pool_put,
    (flashstore_kv_pool *pool, const flashstore_kv_batch *batch, flashstore_kv_request **request),
    (pool, batch, request), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_pool_put flashstore_kv_pool_put_sized
FLASHSTORE_WRAP(flashstore_kv_pool_get,
    (flashstore_kv_pool *pool, const flashstore_kv_batch *batch, flashstore_kv_request **request),
    (pool, batch, request), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_pool_get flashstore_kv_pool_get_sized
FLASHSTORE_WRAP(flashstore_kv_pool_stat, (flashstore_kv_pool *pool, flashstore_kv_stats *stats),
    (pool, stats), FLASHSTORE_OUTPUT(stats))
#define flashstore_kv_pool_stat flashstore_kv_pool_stat_sized
FLASHSTORE_WRAP(flashstore_kv_tier_open,
    (const flashstore_kv_options *options, flashstore_kv_tier **tier),
    (options, tier), FLASHSTORE_KV_OPTIONS_INPUT(options))
#define flashstore_kv_tier_open flashstore_kv_tier_open_sized
FLASHSTORE_WRAP(flashstore_kv_tier_lookup,
    (flashstore_kv_tier *tier, const flashstore_kv_batch *batch, flashstore_kv_match match,
     size_t *hits),
    (tier, batch, match, hits), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_tier_lookup flashstore_kv_tier_lookup_sized
FLASHSTORE_WRAP(flashstore_kv_tier_write,
    (flashstore_kv_tier *tier, flashstore_kv_pool *pool, const flashstore_kv_batch *batch,
     flashstore_kv_request **request),
    (tier, pool, batch, request), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_tier_write flashstore_kv_tier_write_sized
FLASHSTORE_WRAP(flashstore_kv_tier_read,
    (flashstore_kv_tier *tier, flashstore_kv_pool *pool, const flashstore_kv_batch *batch,
     flashstore_kv_request **request),
    (tier, pool, batch, request), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_tier_read flashstore_kv_tier_read_sized
FLASHSTORE_WRAP(flashstore_kv_tier_remove,
    (flashstore_kv_tier *tier, const flashstore_kv_batch *batch),
    (tier, batch), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_tier_remove flashstore_kv_tier_remove_sized
FLASHSTORE_WRAP(flashstore_kv_tier_stat, (flashstore_kv_tier *tier, flashstore_kv_stats *stats),
    (tier, stats), FLASHSTORE_OUTPUT(stats))
#define flashstore_kv_tier_stat flashstore_kv_tier_stat_sized
/* clang-format on */
#endif

#endif
