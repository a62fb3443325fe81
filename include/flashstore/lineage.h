/* A lineage: a named series of snapshots, and the memory that they are saved from and restored to.
 *
 * Use a lineage from one thread at a time. Different lineages may be used at once. */
#ifndef FLASHSTORE_LINEAGE_H
#define FLASHSTORE_LINEAGE_H

#include <flashstore/store.h>

#ifdef __cplusplus
extern "C" {
#endif

/* In place of a generation: the lineage's newest. Generations count from 1. */
#define FLASHSTORE_LATEST UINT64_C(0)

#define FLASHSTORE_MAX_LINEAGE_NAME_BYTES 255
#define FLASHSTORE_MAX_REGION_NAME_BYTES 4095
#define FLASHSTORE_MAX_RANKS 65536

typedef struct flashstore_lineage flashstore_lineage;

/* Opens a lineage, which need not exist yet: its first save creates it. */
FLASHSTORE_CHECKED flashstore_status flashstore_lineage_open(flashstore *store, const char *name,
                                                             flashstore_lineage **lineage);

FLASHSTORE_API void flashstore_lineage_close(flashstore_lineage *lineage);

/* Move exactly `size` bytes of a streamed region, a few MiB at most, or fail with
 * flashstore_fail(). They are called from several of the library's threads at once, in any order,
 * and a save may read the same bytes twice. They must not call into the store. */
typedef flashstore_status flashstore_read_fn(void *context, uint64_t offset, void *buffer,
                                             size_t size);
typedef flashstore_status flashstore_write_fn(void *context, uint64_t offset, const void *buffer,
                                              size_t size);

/* How a save or a checkpoint learns where a region may have changed. Only that is scanned. Every
 * kind also takes marks, and the library marks what it restores. */
typedef enum flashstore_tracking {
    /* All of it is scanned each time: exact, and needs nothing of the application. */
    FLASHSTORE_TRACK_SCAN = 0,
    /* The application calls flashstore_mark() for every write after the region was added. */
    FLASHSTORE_TRACK_MARKS = 1,
    /* The application sets bits in `bitmap`. */
    FLASHSTORE_TRACK_BITMAP = 2,
    /* The kernel notes writes to private, anonymous host memory, from Linux 6.7 on. Other memory,
     * pinned memory and older kernels are scanned. It cannot see a device write to memory. */
    FLASHSTORE_TRACK_USERFAULTFD = 3,
    FLASHSTORE_TRACK_CUSTOM = 4
} flashstore_tracking;

/* What a region is an array of. It only guides the encodings of encoding.h: whatever it says, every
 * bit comes back. */
typedef enum flashstore_element {
    FLASHSTORE_ELEMENT_BYTES = 0, /* or anything that is not named below */
    FLASHSTORE_ELEMENT_BFLOAT16 = 1,
    FLASHSTORE_ELEMENT_FLOAT16 = 2,
    FLASHSTORE_ELEMENT_FLOAT32 = 3,
    FLASHSTORE_ELEMENT_16_BITS = 4,
    FLASHSTORE_ELEMENT_32_BITS = 5
} flashstore_element;

typedef struct flashstore_region {
    size_t struct_size;
    const char *name;
    /* GPU or host memory, of any alignment; the library tells which. It must stay allocated until
     * the region is removed. */
    void *base;
    uint64_t size;
    /* In place of `base`, for a streamed region: bytes that are not in memory, such as a file's.
     * Saving needs `read`. Restoring needs `write`, and with `read` too skips what is there. */
    flashstore_read_fn *read;
    flashstore_write_fn *write;
    void *context;
    flashstore_tracking tracking;
    /* In host or GPU memory, and this region's alone. Bit i % 8 of byte i / 8 stands for the
     * `bitmap_granularity` bytes from i times that on. Set it with each write, with no cut between
     * the two. Each cut and each save clears it. */
    void *bitmap;
    uint64_t bitmap_granularity;
    const struct flashstore_dirty_source *dirty_source; /* for FLASHSTORE_TRACK_CUSTOM */
    /* Saves ask this for the bytes, ready encrypted. `base` may then be NULL, unless the region is
     * to be marked or restored. */
    const struct flashstore_ciphertext_source *ciphertext_source;
    /* The application rewrites the region in steps that it can delay, as an optimizer does with its
     * parameters. Pre-copy stores none of it, and a checkpoint with `seal_in_place` reads it after
     * the cut. */
    bool written_in_steps;
    flashstore_element element;
} flashstore_region;

/* Adds a region to the next snapshots. Regions and blobs share one set of names. For a GPU region
 * that is not simply scanned, it waits for the work already queued on that GPU. */
FLASHSTORE_CHECKED flashstore_status flashstore_region_add(flashstore_lineage *lineage,
                                                           const flashstore_region *region);

/* Leaves a region or blob out of the next snapshots. To move or resize a region, remove it and add
 * it again: the next save still stores only what changed. */
FLASHSTORE_CHECKED flashstore_status flashstore_region_remove(flashstore_lineage *lineage,
                                                              const char *name);

/* Adds or replaces a blob: host bytes, copied now, whose size a restore need not know ahead. */
FLASHSTORE_CHECKED flashstore_status flashstore_blob_set(flashstore_lineage *lineage,
                                                         const char *name, const void *data,
                                                         size_t size);

/* Finds a blob that was set or restored. `*data` is valid until it is replaced or removed. */
FLASHSTORE_CHECKED flashstore_status flashstore_blob_get(flashstore_lineage *lineage,
                                                         const char *name, const void **data,
                                                         size_t *size);

/* Optional: allocates and pins now the buffers that the regions will need, and reads what the
 * store holds, so that the first save or restore runs at full speed. */
FLASHSTORE_CHECKED flashstore_status flashstore_lineage_prepare(flashstore_lineage *lineage);

/* Giving one of these turns on the audit: every region is scanned whole, so the snapshot is exact,
 * and it is told of each page that changed though the region's tracking did not say so. It must not
 * call into the store. */
typedef void flashstore_audit_fn(void *context, const char *region, uint64_t offset, uint64_t size);

typedef struct flashstore_save_options {
    size_t struct_size;
    flashstore_progress_fn *progress;
    flashstore_audit_fn *audit;
    void *context;
} flashstore_save_options;

/* Saves all regions and blobs as the lineage's next generation, storing only pages that the store
 * lacks, and returns once that is durable. `generation` may be NULL.
 *
 * It first waits for the work already queued on the regions' GPUs. Nothing may write to the regions
 * until it returns; a write that it notices fails it with FLASHSTORE_CONFLICT. After a failure the
 * earlier snapshots are whole, and the call can be repeated. If it lacks room, it collects and
 * tries again.
 *
 * It is FLASHSTORE_CONFLICT too, and so is a checkpoint, if another handle has committed to the
 * lineage since this one last saved or restored. A restore makes this one the lineage's writer
 * again. */
FLASHSTORE_CHECKED flashstore_status flashstore_save(flashstore_lineage *lineage,
                                                     const flashstore_save_options *options,
                                                     uint64_t *generation);

/* Returns false to cancel the restore. It must not call into the lineage. */
typedef bool flashstore_before_writing_fn(void *context);

typedef struct flashstore_restore_options {
    size_t struct_size;
    flashstore_progress_fn *progress;
    void *context;
    /* Restore only these regions and blobs. Default: all, and then the lineage's regions must be
     * exactly the snapshot's. */
    const char *const *names;
    size_t name_count;
    /* Fetch every page, without looking at what the memory holds. Quicker for fresh host memory. */
    bool overwrite;
    /* For regions that are in use. The restore first fetches and authenticates all that it needs,
     * into host memory, while the application may go on reading them. It then calls this, which
     * returns once the application has stopped, waits for the work queued on the regions' GPUs, and
     * writes. So a storage that is slow, damaged or gone leaves the regions as they were. From
     * then on `progress` is no longer called, so nothing can cancel the restore halfway. */
    flashstore_before_writing_fn *before_writing;
} flashstore_restore_options;

/* Fills the regions from a snapshot, fetching only the pages that differ from what they hold, and
 * replaces the blobs with the snapshot's. Names, sizes and pointers are checked before anything is
 * written. The next save goes on from this generation. If retention takes FLASHSTORE_LATEST from
 * under it, it goes on to the new newest. */
FLASHSTORE_CHECKED flashstore_status flashstore_restore(flashstore_lineage *lineage,
                                                        uint64_t generation,
                                                        const flashstore_restore_options *options);

/* The library's. */
typedef struct flashstore_stats {
    uint64_t generation;    /* that was saved or restored */
    uint64_t logical_bytes; /* of its regions and blobs */
    uint64_t scanned_bytes; /* hashed to find what changed, or read from a source */
    uint64_t changed_bytes; /* that differed: from the parent in a save, from memory in a restore */
    uint64_t moved_bytes;   /* of the pages that were sealed or opened, as they are stored */
    uint64_t storage_bytes; /* a save: all that it wrote; a restore: all that it read of pages */
    double seconds;         /* for a checkpoint, from its beginning */
    /* Of a save or a checkpoint. */
    uint64_t skipped_bytes; /* that tracking spared the last scan */
    uint64_t missed_bytes;  /* that the audit found changed, and tracking did not */
    uint64_t static_bytes;  /* of the regions that no snapshot has changed since their first */
    /* Of a checkpoint. */
    uint64_t rounds;        /* of pre-copy, that ran to their end */
    uint64_t precopy_bytes; /* of the pages sealed before the cut */
    uint64_t staged_bytes;  /* that the cut copied aside */
    uint64_t spilled_bytes; /* that the cut had to seal, for want of staging memory */
    double pause_seconds;   /* spent in the cut, apart from waiting for its streams */
} flashstore_stats;

/* The figures of the lineage's last save, checkpoint or restore that succeeded; zeros before the
 * first. Valid until the lineage is closed. */
FLASHSTORE_API const flashstore_stats *flashstore_lineage_stats(const flashstore_lineage *lineage);

/* The library's. */
typedef struct flashstore_region_stats {
    uint64_t snapshots;     /* that were committed since it was added */
    uint64_t changed_bytes; /* in the last of them */
    /* None after the first changed it, as with weights. It is still watched like any other. */
    bool is_static;
    bool fell_back; /* its dirty source failed the last time, so all of it was scanned */
} flashstore_region_stats;

/* NULL if the lineage has no such region. Valid until the region is removed. */
FLASHSTORE_API const flashstore_region_stats *
flashstore_lineage_region_stats(const flashstore_lineage *lineage, const char *name);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>
#include <flashstore/sys/ciphertext_source.h>
#include <flashstore/sys/dirty_source.h>

/* clang-format off */
#define FLASHSTORE_REGION_INPUT(name)                                                              \
    FLASHSTORE_INPUT(flashstore_region, name)                                                      \
    FLASHSTORE_FIELD(flashstore_dirty_source, name, dirty_source)                                  \
    FLASHSTORE_FIELD(flashstore_ciphertext_source, name, ciphertext_source)

FLASHSTORE_WRAP(flashstore_region_add,
    (flashstore_lineage *lineage, const flashstore_region *region),
    (lineage, region), FLASHSTORE_REGION_INPUT(region))
#define flashstore_region_add flashstore_region_add_sized
FLASHSTORE_WRAP(flashstore_save,
    (flashstore_lineage *lineage, const flashstore_save_options *options, uint64_t *generation),
    (lineage, options, generation), FLASHSTORE_INPUT(flashstore_save_options, options))
#define flashstore_save flashstore_save_sized
FLASHSTORE_WRAP(flashstore_restore,
    (flashstore_lineage *lineage, uint64_t generation, const flashstore_restore_options *options),
    (lineage, generation, options), FLASHSTORE_INPUT(flashstore_restore_options, options))
#define flashstore_restore flashstore_restore_sized
/* clang-format on */
#endif

#endif
