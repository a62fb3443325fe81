/* The devices that a store uses, each with the lanes and ring slots that its budget allows.
 * Thread-safe. */
#ifndef LIBFLASHSTORE_PIPELINE_WORKSPACE_H
#define LIBFLASHSTORE_PIPELINE_WORKSPACE_H

#include <stdatomic.h>

#include "gpu/devices.h"
#include "libflashstore/pipeline/pool.h"
#include "libflashstore/pipeline/transfer.h"
#include "support/workers.h"

enum {
    MIN_BUFFER_BYTES = 64 << 20,
    LITTLE_ENCODING_BYTES = 32 << 20,
    MAX_DEVICES = 65,      /* the host and its GPUs */
    SCAN_DEPTH = 3,        /* lanes that one scan keeps running on a device */
    STAGE_DEPTH = 2,       /* lanes that a cut keeps copying on a device */
    SCAN_FRAGMENTS = 32768 /* the most pages in one batch of a scan */
};

/* Slots of host memory, through which ciphertext passes between devices and storage. Each
 * request for page data holds one, so the ring for a remote storage has more and smaller slots. */
typedef struct ring {
    pool slots;
    device *pinned_by;   /* or NULL, if the slots are not pinned */
    uint32_t slot_bytes; /* 0 until a workspace needs the ring */
} ring;

/* Trusted memory of a device, to which a cut copies pages or an encoder writes them. */
typedef struct staging_area {
    uint64_t address;
    uint64_t size; /* a multiple of PAGE_ALIGNMENT */
} staging_area;

/* How ciphertext passes between a lane and the storage. Windows are quicker if the storage is as
 * fast as memory. But they make many more CUDA calls, and a lane is busy until its put has ended.
 * So they serve plain saves and restores, and the ring serves work beside the application. */
typedef enum route {
    THROUGH_RING,
    THROUGH_WINDOWS
} route;

typedef struct workspace {
    struct workspace *next;
    int gpu; /* or NOT_ON_A_GPU */
    device *device;
    ring *ring;
    bool bounces;    /* a GPU that uses the host's ring; see bounce_lane.h */
    pool scan_lanes; /* these also do the staging copies */
    pool cipher_lanes;
    atomic_size_t lane_count;
    _Atomic uint64_t spare_bytes; /* of a GPU's budget: for staging, or else for extra lanes */
    atomic_bool has_extra_lanes;
    atomic_bool has_staged;
    atomic_bool has_encoded;
    atomic_bool encodes_from_spare; /* the encoding area was taken out of `spare_bytes` */
    atomic_bool encodes_little;
    _Atomic uint64_t encoding_area_bytes; /* what the areas hold now */
    pool windows;
    bool reads_through_windows; /* from packs that are in memory */
    bool is_on_tmpfs;           /* the storage, so puts keep cores busy, and may use windows too */
    pool staging_areas;         /* one for each checkpoint that is under way */
    uint64_t staging_bytes;     /* or 0, for all that is spare */
    pool encoding_areas;        /* one for each snapshot that is being encoded */
    uint64_t encoding_bytes;    /* the most in each */
    lane_shape shape;    /* of a cipher lane; its slot_bytes is also the size of a full pack */
    bool shape_is_final; /* true once a cipher lane exists */
    uint32_t read_bytes; /* the most in one batch that is read and opened */
    uint64_t scan_bytes; /* the most in one batch of a scan */
} workspace;

/* For a plain save. */
static inline route workspace_best_route(const workspace *space)
{
    return space->reads_through_windows && space->is_on_tmpfs ? THROUGH_WINDOWS : THROUGH_RING;
}

typedef struct buffer_budget {
    uint64_t gpu_bytes;
    uint64_t pinned_bytes;  /* or 0 for the default */
    uint64_t host_bytes;    /* or 0 for the default */
    uint64_t staging_bytes; /* or 0 for the default */
} buffer_budget;

typedef struct workspaces {
    pthread_mutex_t lock;
    const flashstore_storage *storage;
    const secret_key *id_key;
    workers *workers;
    buffer_budget budget;
    workspace *first;
    ring host_ring;
    ring pinned_ring; /* for all GPUs */
} workspaces;

/* How much host memory may hold page data on its way to or from this storage, given the option
 * `host_buffer_bytes`, which is 0 for the default. */
uint64_t host_ring_bytes(const flashstore_storage *storage, uint64_t host_buffer_bytes);

/* `storage`, `id_key` and `threads` must outlive `all`. Nothing is read or allocated before the
 * first workspaces_get(). */
void workspaces_init(workspaces *all, const flashstore_storage *storage, const secret_key *id_key,
                     workers *threads, const buffer_budget *budget);

void workspaces_free(workspaces *all);

/* Opens the device on its first use. */
MUST_CHECK flashstore_status workspaces_get(workspaces *all, int gpu, workspace **space);

/* Grows an area from `staging_areas` towards `bytes`, as far as the budget and the device's free
 * memory allow, which may be not at all. */
MUST_CHECK flashstore_status workspace_grow_staging(workspace *space, staging_area *area,
                                                    uint64_t bytes);

/* From now on, the budget has room for an encoding area. */
void workspace_expect_encoding(workspace *space);

/* While it is little, an area is at most LITTLE_ENCODING_BYTES from its next use on, and extra
 * lanes may have the room that this frees. */
void workspace_expect_little_encoding(workspace *space, bool is_little);

/* After those, grows an area from `encoding_areas` in the same way. */
MUST_CHECK flashstore_status workspace_grow_encoding(workspace *space, staging_area *area,
                                                     uint64_t bytes);

/* Starts to allocate, in the background, what moving `bytes` will take. Through windows that may
 * include extra lanes, and the caller ends with workspace_free_extra_lanes(). */
void workspace_expect(workspace *space, uint64_t bytes, route way);

/* The same without extra lanes, and waits for it. */
MUST_CHECK flashstore_status workspace_prepare(workspace *space, uint64_t bytes, route way);

/* Freeing memory waits for the whole GPU, which a plain save or a restore does anyway. So they do
 * not leave it to a checkpoint that needs the room. */
void workspace_free_extra_lanes(workspace *space);

#endif
