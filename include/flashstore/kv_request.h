/* Batches of KV pages, and the requests that move them in the background. */
#ifndef FLASHSTORE_KV_REQUEST_H
#define FLASHSTORE_KV_REQUEST_H

#include <flashstore/status.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FLASHSTORE_KV_HASH_BYTES 32
#define FLASHSTORE_KV_MAX_BATCH_PAGES (1 << 24)
#define FLASHSTORE_KV_MAX_REQUESTS 4096 /* under way in each direction; more are pushed back */

/* All that decides a block's bytes, besides its hash. A page is found only under the same strings,
 * in the same group, with fragments of the same sizes and bands. NULL is the empty string. */
typedef struct flashstore_kv_namespace {
    size_t struct_size;
    const char *model;   /* required */
    const char *weights; /* their version */
    const char *dtype;
    const char *layout; /* how the engine orders the bytes within a fragment */
    const char *shard;  /* the same for ranks that hold the same bytes */
    const char *tenant;
} flashstore_kv_namespace;

typedef enum flashstore_kv_place {
    FLASHSTORE_KV_NOWHERE = 0,
    FLASHSTORE_KV_IN_POOL = 1,
    FLASHSTORE_KV_IN_TIER = 2,
    FLASHSTORE_KV_RESERVED = 3 /* see flashstore_kv_directory_reserve() */
} flashstore_kv_place;

typedef struct flashstore_kv_page {
    /* The engine's hash of the block, padded with zeros. It must be stable, resist collisions, and
     * cover the whole prefix, with its adapter's contents and its media. */
    uint8_t hash[FLASHSTORE_KV_HASH_BYTES];
    /* For storing: the hash of the block before, which is then evicted no sooner than this one.
     * Zeros if there is none. */
    uint8_t parent[FLASHSTORE_KV_HASH_BYTES];
    uint32_t group;
    uint32_t block; /* for a put or a get */
    uint32_t place; /* a lookup sets this to a flashstore_kv_place */
    /* For the parts in kv_parts.h alone: a slot of the group's, and which use of it is meant. */
    uint32_t slot;
    uint64_t version;
} flashstore_kv_page;

/* Nothing in it is needed once the call has returned. */
typedef struct flashstore_kv_batch {
    size_t struct_size;
    const flashstore_kv_namespace *space;
    flashstore_kv_page *pages; /* prefixes before their tails */
    size_t page_count;
    /* A put or a get touches its blocks only after the work that this cudaStream_t has been given
     * so far. NULL is the default stream of the blocks' GPU; for host memory it must be NULL. */
    void *stream;
    bool unordered; /* the blocks are ready now, so follow no stream */
} flashstore_kv_batch;

typedef enum flashstore_kv_match {
    FLASHSTORE_KV_PREFIX = 0, /* pages count as missing from the first that is */
    FLASHSTORE_KV_EACH = 1
} flashstore_kv_match;

/* How one page fared. Later releases may add values: treat an unknown one as a failure. After a get
 * that is not done, the block holds its old bytes, or some of the page's own, and must be computed
 * again. It never holds a byte that was not authenticated. */
typedef enum flashstore_kv_outcome {
    FLASHSTORE_KV_PENDING = 0,
    FLASHSTORE_KV_DONE = 1,
    FLASHSTORE_KV_PRESENT = 2, /* not stored again: it is there, or another call is bringing it */
    FLASHSTORE_KV_MISSING = 3, /* not there, or deleted from the storage */
    FLASHSTORE_KV_BUSY = 4,    /* pushed back: there is no slot, or no room in a queue, for now */
    FLASHSTORE_KV_DAMAGED = 5, /* changed, swapped or replayed, and now dropped */
    FLASHSTORE_KV_FAILED = 6   /* the GPU, the storage or memory failed */
} flashstore_kv_outcome;

/* Any thread may use a request, also after its cache is closed. */
typedef struct flashstore_kv_request flashstore_kv_request;

/* Returns how many pages are still pending, without waiting. `outcomes` is NULL, or gets one for
 * each page of the batch. Once a page is not pending, the library has finished with its block. */
FLASHSTORE_API size_t flashstore_kv_request_poll(flashstore_kv_request *request,
                                                 flashstore_kv_outcome *outcomes);

/* Waits until no page is pending; a negative time has no limit. FLASHSTORE_OK only if every page is
 * done or present. Otherwise FLASHSTORE_TIMED_OUT, or what befell the worst of them:
 * FLASHSTORE_DAMAGED, the cause of a failure, FLASHSTORE_NOT_FOUND for a missing one, or
 * FLASHSTORE_NO_SPACE for one that was pushed back. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_request_wait(flashstore_kv_request *request,
                                                                int timeout_ms);

/* A file descriptor for poll() or epoll, which stays the request's. It is readable once a page has
 * ended since the last flashstore_kv_request_poll(), and for good once all have. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_request_fd(flashstore_kv_request *request,
                                                              int *fd);

#define FLASHSTORE_KV_ALL_BANDS UINT32_MAX

/* Makes the work that `stream` is given from now on wait, on the GPU, until a get has loaded the
 * bands up to `band`, or until a put has read its blocks. It says nothing of outcomes: check them
 * before a token leaves.
 *
 * The calling thread waits only until the transfer is queued, which takes longer for pages from the
 * tier and for very large requests. With host memory it waits for the transfer itself. */
FLASHSTORE_CHECKED flashstore_status flashstore_kv_request_order(flashstore_kv_request *request,
                                                                 uint32_t band, void *stream);

/* Gives up the handle; the work goes on. */
FLASHSTORE_API void flashstore_kv_request_close(flashstore_kv_request *request);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
#define FLASHSTORE_KV_BATCH_INPUT(name)                                                            \
    FLASHSTORE_INPUT(flashstore_kv_batch, name)                                                    \
    FLASHSTORE_FIELD(flashstore_kv_namespace, name, space)
/* clang-format on */
#endif

#endif
