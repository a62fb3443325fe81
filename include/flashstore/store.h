/* A store: sealed objects in some storage, with their keys and root in an authority.
 *
 * Any number of threads and processes may use one store at once. Within a handle they share its
 * buffers. */
#ifndef FLASHSTORE_STORE_H
#define FLASHSTORE_STORE_H

#include <flashstore/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct flashstore flashstore;

typedef enum flashstore_mode {
    /* Creates the store only if neither the storage nor the authority knows of one there. A store
     * that never held a snapshot, such as a KV cache's, starts empty if its storage was wiped. */
    FLASHSTORE_OPEN_OR_CREATE = 0,
    FLASHSTORE_OPEN_EXISTING = 1,
    /* Needs no right to write, to the storage or the authority. Where it has one, it may leave an
     * empty note in the storage: of damage that it finds, or that it is reading what retention
     * would free. */
    FLASHSTORE_OPEN_READ_ONLY = 2,
    /* Refuses if the storage holds a store. Starts afresh where one was deleted. */
    FLASHSTORE_CREATE_NEW = 3
} flashstore_mode;

typedef struct flashstore_options {
    size_t struct_size;
    flashstore_mode mode;
    /* The page size of a store that this call creates: a power of two from 4 KiB to 2 MiB.
     * Default: 64 KiB. */
    uint32_t page_bytes;
    /* The authority: a directory; vault://MOUNT/PATH; or secret:///PATH or secret://VARIABLE, whose
     * secret wraps keys that lie beside the store, and which refuses a rollback only on a host that
     * has seen the later state. Default: $FLASHSTORE_AUTHORITY, else
     * $XDG_STATE_HOME/flashstore, else ~/.local/state/flashstore. */
    const char *authority;
    /* The location under which the authority knows the store, if it was moved or is mounted
     * elsewhere. Default: where it is. */
    const char *known_as;
    /* The most memory for buffers on each GPU: at least 64 MiB. Default: 512 MiB. A GPU that has
     * less to spare gets smaller buffers. Each open lineage that has made a snapshot also keeps 64
     * bytes for each of its pages on that GPU, if there is room. */
    uint64_t gpu_buffer_bytes;
    /* The most pinned host memory for the ring that all GPUs share: at least 64 MiB. Default:
     * 2 GiB. In confidential mode 384 MiB; on S3 it then pins 128 MiB for each GPU, and uses the
     * host's buffers for the rest. Unless it is set, plain saves and restores on tmpfs do without
     * the ring, and pin 128 MiB for each GPU. */
    uint64_t pinned_buffer_bytes;
    /* The most host memory for the buffers that host regions pass through: at least 64 MiB.
     * Default: 512 MiB; on S3, 32 MiB for each connection, up to 2 GiB and an eighth of the
     * machine's or the container's memory. */
    uint64_t host_buffer_bytes;
    /* The most memory, on each GPU and on the host, to which a checkpoint's cut copies changed
     * pages. It is taken when a checkpoint first begins, and again for each that is under way at
     * the same time. Default: on a GPU what the buffers leave of gpu_buffer_bytes, about half; on
     * the host 256 MiB. A size that is given comes on top of the buffers. */
    uint64_t staging_bytes;
    /* Threads that hash and seal host memory: at most 1,024. Default: one for each usable core. */
    uint32_t threads;
    /* Fail with FLASHSTORE_GPU, before any key is read, unless the mode that
     * flashstore_describe_system() reports is FLASHSTORE_CONFIDENTIAL_ON. */
    bool require_confidential;
    /* Plug-ins, in place of what `location` and `authority` name; `location` then only names the
     * store to its authority. They stay the caller's, and must outlive the store. */
    const struct flashstore_storage *custom_storage;
    const struct flashstore_authority *custom_authority;
} flashstore_options;

/* Opens the store at `location`: a path, a file:// URL, s3://BUCKET/PREFIX, rocksdb://PATH, or
 * memory:// for a private store that ends with its handle. Refuses storage that is not in the state
 * that the authority last saw. */
FLASHSTORE_CHECKED flashstore_status flashstore_open(const char *location,
                                                     const flashstore_options *options,
                                                     flashstore **store);

/* Gives up the handle. Its lineages and snapshots stay usable: buffers are freed and keys wiped
 * once they are closed too. */
FLASHSTORE_API void flashstore_close(flashstore *store);

/* Where the store and its authority really are: for a directory, its absolute path, with links
 * resolved. The authority's is NULL for a plug-in or memory://. Valid while the handle is open. */
FLASHSTORE_API const char *flashstore_storage_location(const flashstore *store);
FLASHSTORE_API const char *flashstore_authority_location(const flashstore *store);

typedef struct flashstore_store_info {
    size_t struct_size;
    char id[33];      /* in hexadecimal */
    char storage[95]; /* how the storage works, such as "files, io_uring" */
    uint32_t format_version;
    uint32_t page_bytes;
    uint64_t sequence; /* of the root; each commit raises it */
    uint64_t lineages;
    uint64_t snapshots;
    uint64_t packs;
    uint64_t pages;
    uint64_t logical_bytes; /* the sizes of all snapshots, added up */
    uint64_t stored_bytes;  /* of all that the catalog lists, and of the catalog */
    uint32_t key_number;    /* 1, and one more with each rotation */
    bool key_is_imported;   /* another authority owns the store, so it can only be read */
    /* The storage was seen to hold commits that the authority does not know, as after the authority
     * was restored from a backup. The snapshots that it knows are listed, and can be read by their
     * numbers. FLASHSTORE_LATEST, verifying and opening to write are FLASHSTORE_ROLLED_BACK. */
    bool authority_is_behind;
} flashstore_store_info;

/* Describes the store as it is now, from its catalog alone. */
FLASHSTORE_CHECKED flashstore_status flashstore_stat(flashstore *store,
                                                     flashstore_store_info *info);

/* Lists the storage, and adds up the store's objects: also those that only gc has a use for, and
 * the reserve, but not the KV tier's. */
FLASHSTORE_CHECKED flashstore_status flashstore_usage(flashstore *store, uint64_t *objects,
                                                      uint64_t *bytes);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>
#include <flashstore/sys/authority.h>
#include <flashstore/sys/storage.h>

/* clang-format off */
#define FLASHSTORE_OPTIONS_INPUT(name)                                                             \
    FLASHSTORE_INPUT(flashstore_options, name)                                                     \
    FLASHSTORE_FIELD(flashstore_storage, name, custom_storage)                                     \
    FLASHSTORE_FIELD(flashstore_authority, name, custom_authority)

FLASHSTORE_WRAP(flashstore_open,
    (const char *location, const flashstore_options *options, flashstore **store),
    (location, options, store), FLASHSTORE_OPTIONS_INPUT(options))
#define flashstore_open flashstore_open_sized
FLASHSTORE_WRAP(flashstore_stat, (flashstore *store, flashstore_store_info *info),
    (store, info), FLASHSTORE_OUTPUT(info))
#define flashstore_stat flashstore_stat_sized
/* clang-format on */
#endif

#endif
