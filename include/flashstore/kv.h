/* A KV cache below an engine's own: a pool of ciphertext in host memory, and optionally a tier in
 * storage. A page is one of the engine's blocks. It is sealed and opened on the block's device.
 *
 * Any number of threads may use a cache at once, but a lookup writes to its batch's pages. Calls
 * that take a `request` start work and return at once; with NULL for it, nobody hears how the work
 * ends. If such a call fails, it has started nothing. */
#ifndef FLASHSTORE_KV_H
#define FLASHSTORE_KV_H

#include <flashstore/kv_options.h>
#include <flashstore/kv_request.h>
#include <flashstore/kv_stats.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct flashstore_kv flashstore_kv;

/* Pages that a lookup found, kept from eviction. */
typedef struct flashstore_kv_pins flashstore_kv_pins;

/* With a store's key, the pages that are in the tier can be found as soon as this returns. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_open(const flashstore_kv_options *options,
                                                        flashstore_kv **cache);

/* Waits for what the GPU and the storage have been given, and drops pages that the tier has not:
 * flush first to keep them. No other call may be under way, on the cache or its requests. */
FLASHSTORE_API void flashstore_kv_close(flashstore_kv *cache);

/* Seals blocks into the pool, evicting what was used longest ago, tails before their prefixes. A
 * page can be found once it is done. Keep each block as it is until its page is not pending, or
 * order its next writer with flashstore_kv_request_order(). */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_put(flashstore_kv *cache,
                                                       const flashstore_kv_batch *batch,
                                                       flashstore_kv_request **request);

/* Sets each page's `place`, and `*hits` to how many are there, which counts as using them. It does
 * no I/O. Unless `pins` is NULL, this process evicts none of them until they are released. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_lookup(flashstore_kv *cache,
                                                          const flashstore_kv_batch *batch,
                                                          flashstore_kv_match match, size_t *hits,
                                                          flashstore_kv_pins **pins);

/* Frees `pins`; NULL is fine. Call it before the cache is closed. */
FLASHSTORE_API void flashstore_kv_release(flashstore_kv_pins *pins);

/* Loads pages into their blocks. Those in the tier come by way of the pool, and stay there. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_get(flashstore_kv *cache,
                                                       const flashstore_kv_batch *batch,
                                                       flashstore_kv_request **request);

/* Brings pages from the tier to the pool, for a get to come. Their tags are checked by that get. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_prefetch(flashstore_kv *cache,
                                                            const flashstore_kv_batch *batch,
                                                            flashstore_kv_request **request);

/* Forgets pages, pinned ones too. A get that has begun may still deliver them. The tier's packs are
 * rewritten without them by the next flush. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_remove(flashstore_kv *cache,
                                                          const flashstore_kv_batch *batch);

/* Forgets every page, of every namespace. With a store's key that holds for all who share the tier,
 * even if the storage brings its packs back; their own pools keep what they have. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_clear(flashstore_kv *cache);

/* Waits until the requests made so far have ended, their pages are durable in the tier, and other
 * processes' pages there can be found. A negative time has no limit. Fails with
 * FLASHSTORE_TIMED_OUT, or with the cause if the tier has lost a write since the last flush. Flush
 * before the process is cloned, too. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_flush(flashstore_kv *cache, int timeout_ms);

FLASHSTORE_CHECKED flashstore_status flashstore_kv_stat(flashstore_kv *cache,
                                                        flashstore_kv_stats *stats);

/* Takes up to `room` events, oldest first, without waiting. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_events(flashstore_kv *cache,
                                                          flashstore_kv_event *events, size_t room,
                                                          size_t *count);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP(flashstore_kv_open, (const flashstore_kv_options *options, flashstore_kv **cache),
    (options, cache), FLASHSTORE_KV_OPTIONS_INPUT(options))
#define flashstore_kv_open flashstore_kv_open_sized
FLASHSTORE_WRAP(flashstore_kv_put,
    (flashstore_kv *cache, const flashstore_kv_batch *batch, flashstore_kv_request **request),
    (cache, batch, request), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_put flashstore_kv_put_sized
FLASHSTORE_WRAP(flashstore_kv_lookup,
    (flashstore_kv *cache, const flashstore_kv_batch *batch, flashstore_kv_match match,
     size_t *hits, flashstore_kv_pins **pins),
    (cache, batch, match, hits, pins), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_lookup flashstore_kv_lookup_sized
FLASHSTORE_WRAP(flashstore_kv_get,
    (flashstore_kv *cache, const flashstore_kv_batch *batch, flashstore_kv_request **request),
    (cache, batch, request), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_get flashstore_kv_get_sized
FLASHSTORE_WRAP(flashstore_kv_prefetch,
    (flashstore_kv *cache, const flashstore_kv_batch *batch, flashstore_kv_request **request),
    (cache, batch, request), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_prefetch flashstore_kv_prefetch_sized
FLASHSTORE_WRAP(flashstore_kv_remove, (flashstore_kv *cache, const flashstore_kv_batch *batch),
    (cache, batch), FLASHSTORE_KV_BATCH_INPUT(batch))
#define flashstore_kv_remove flashstore_kv_remove_sized
FLASHSTORE_WRAP(flashstore_kv_stat, (flashstore_kv *cache, flashstore_kv_stats *stats),
    (cache, stats), FLASHSTORE_OUTPUT(stats))
#define flashstore_kv_stat flashstore_kv_stat_sized
/* clang-format on */
#endif

#endif
