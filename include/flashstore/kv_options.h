/* Describing an engine's paged KV memory, and the cache that it is offloaded to. */
#ifndef FLASHSTORE_KV_OPTIONS_H
#define FLASHSTORE_KV_OPTIONS_H

#include <flashstore/store.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FLASHSTORE_KV_MAX_GROUPS 256
#define FLASHSTORE_KV_MAX_BANDS 1024
#define FLASHSTORE_KV_MAX_FRAGMENTS 16384      /* of all groups together */
#define FLASHSTORE_KV_MAX_PAGE_BYTES (1 << 30) /* the fragments of one group, added up */

/* One tensor's part of every block, such as a layer's keys: block b has the `bytes` at
 * `base` + b * `stride`. Any alignment will do. */
typedef struct flashstore_kv_fragment {
    /* GPU or host memory, which the library tells apart. All of a cache's is on one device, and
     * stays allocated until the cache is closed. */
    void *base;
    uint64_t stride; /* default: `bytes` */
    uint32_t bytes;
    /* A band is a run of layers that are sealed together. A get loads band 0 of all its pages, then
     * band 1, and so on. Along a group's fragments the numbers never fall. */
    uint32_t band;
} flashstore_kv_fragment;

/* Blocks of one shape: those of full attention, say, or of a sliding window, or Mamba's state. */
typedef struct flashstore_kv_group {
    const flashstore_kv_fragment *fragments;
    uint32_t fragment_count;
    uint32_t block_count;
    /* The pool's slots are dealt to the groups in proportion to these. Default: 1. */
    uint64_t share;
} flashstore_kv_group;

typedef struct flashstore_kv_options {
    size_t struct_size;
    const flashstore_kv_group *groups;
    size_t group_count;

    /* The pool: ciphertext in host memory. For a GPU it is pinned, on that GPU's NUMA node. It is
     * usable at once, and reaches this size in the background. Required. */
    uint64_t pool_bytes;
    /* The most memory for buffers on the GPU: at least 32 MiB. Default: 400 MiB. A GPU that has
     * less to spare gets smaller buffers. */
    uint64_t gpu_buffer_bytes;
    /* The most SMs that one of a put's kernels takes from the engine. Default: 16. */
    uint32_t put_multiprocessors;
    /* Threads that seal and open host memory: at most 1,024. Default: one for each usable core. */
    uint32_t threads;
    /* Room for events that have not been taken yet. Default: none are kept. */
    uint32_t event_capacity;
    /* After one bad tag, every page that is under way fails, and so does every later call. */
    bool bad_tag_is_fatal;
    bool require_confidential; /* as a store's option does; it concerns the pool */

    /* The tier, below the pool. There is one if any of the next three is set. */
    /* Gives the tier this store's key, so that it outlives the process and is shared with all who
     * have the key. Without it the key is random, and the pages end with the handle. */
    flashstore *store;
    /* Where the tier is, under the prefix kv/: a location as for flashstore_open(), or a plug-in
     * that outlives the cache. Default: in the store's own storage. */
    const char *tier_location;
    const struct flashstore_storage *tier_storage;
    /* The most that all of the tier's writers, living or dead, keep there. Required to write. */
    uint64_t tier_bytes;
    /* How long a page may wait for others to fill a pack with. Default: 1,000. */
    uint32_t tier_delay_ms;
    /* How often to look for other processes' packs, and for a clear. Default: 1,000. */
    uint32_t tier_refresh_ms;
    /* Never writes or deletes there; also so if the store was opened read-only. */
    bool tier_is_read_only;
    /* Writes a page to the tier only once half a pool of newer ones has come, or at a flush. By
     * default each page is written through as soon as it is in the pool. */
    bool write_back;
} flashstore_kv_options;

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
#define FLASHSTORE_KV_OPTIONS_INPUT(name)                                                          \
    FLASHSTORE_INPUT(flashstore_kv_options, name)                                                  \
    FLASHSTORE_FIELD(flashstore_storage, name, tier_storage)
/* clang-format on */
#endif

#endif
