/* Listing snapshots, and looking inside one. Listings and open snapshots never change.
 * Pointers that they hand out are valid until they are closed.
 *
 * Each file that the command line saved is one region here and in a restore, also a safetensors
 * file, whose tensors are stored apart. */
#ifndef FLASHSTORE_SNAPSHOT_H
#define FLASHSTORE_SNAPSHOT_H

#include <flashstore/label.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct flashstore_listing flashstore_listing;
typedef struct flashstore_snapshot flashstore_snapshot;

/* The library's. */
typedef struct flashstore_snapshot_info {
    const char *lineage;
    uint64_t generation;
    uint64_t parent_generation; /* what it was saved on top of, or 0 */
    int64_t time_ns;            /* of its commit, since 1970, by the writer's clock */
    /* Blobs included. A listing also counts each tensor that is stored apart. */
    uint64_t region_count;
    uint64_t logical_bytes;
    uint64_t added_bytes; /* of the packs and the manifest that its commit wrote */
    uint32_t rank_count;  /* 1, unless a group saved it */
    uint32_t rank; /* of an open snapshot, whose regions and bytes are then that rank's alone */
    const flashstore_label *labels; /* in the order in which they were first given */
    size_t label_count;
    bool is_pinned;
} flashstore_snapshot_info;

/* Lists a lineage's snapshots, or with NULL the whole store's, by lineage and then generation. A
 * lineage that has none gives an empty listing. */
FLASHSTORE_CHECKED flashstore_status flashstore_list(flashstore *store, const char *lineage,
                                                     flashstore_listing **listing);

FLASHSTORE_API size_t flashstore_listing_count(const flashstore_listing *listing);

/* NULL past the end. */
FLASHSTORE_API const flashstore_snapshot_info *
flashstore_listing_at(const flashstore_listing *listing, size_t index);

FLASHSTORE_API void flashstore_listing_close(flashstore_listing *listing);

/* What a region was when it was saved. It can be restored to any kind of memory. */
typedef enum flashstore_region_kind {
    FLASHSTORE_REGION_HOST = 1,
    FLASHSTORE_REGION_GPU = 2,
    FLASHSTORE_REGION_STREAMED = 3,
    FLASHSTORE_REGION_BLOB = 4,
    FLASHSTORE_REGION_CIPHERTEXT = 5 /* from a ciphertext source */
} flashstore_region_kind;

/* The library's. */
typedef struct flashstore_region_info {
    const char *name;
    uint64_t size;
    flashstore_region_kind kind;
} flashstore_region_info;

/* Reads a snapshot's manifests and, if it has safetensors files, its list of files. */
FLASHSTORE_CHECKED flashstore_status flashstore_snapshot_open(flashstore *store,
                                                              const char *lineage,
                                                              uint64_t generation,
                                                              flashstore_snapshot **snapshot);

FLASHSTORE_API void flashstore_snapshot_close(flashstore_snapshot *snapshot);

FLASHSTORE_API const flashstore_snapshot_info *
flashstore_snapshot_describe(const flashstore_snapshot *snapshot);

/* The regions and blobs, in strcmp() order of their names. NULL past the end. */
FLASHSTORE_API const flashstore_region_info *
flashstore_snapshot_region_at(const flashstore_snapshot *snapshot, size_t index);

/* NULL if there is none of that name. */
FLASHSTORE_API const flashstore_region_info *
flashstore_snapshot_region_find(const flashstore_snapshot *snapshot, const char *name);

/* Restores `size` bytes of a region or blob, from `offset` on, to GPU or host memory. */
FLASHSTORE_CHECKED flashstore_status flashstore_snapshot_read(const flashstore_snapshot *snapshot,
                                                              const char *name, uint64_t offset,
                                                              void *destination, uint64_t size);

/* How many bytes of the region `name` in `to` lie in pages that are not the same in `from`: all, if
 * `from` lacks it, and none if `to` does. Both must be of one store. Reads nothing. */
FLASHSTORE_API uint64_t flashstore_snapshot_changed_bytes(const flashstore_snapshot *from,
                                                          const flashstore_snapshot *to,
                                                          const char *name);

#ifdef __cplusplus
}
#endif

#endif
