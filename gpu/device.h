/* A device scans, seals and opens batches of pages in its own memory. The host is a device, and so
 * is each GPU. All give the same bytes for the same batch. devices.h opens them.
 *
 * Work goes through lanes. A lane runs one batch at a time, in the background, and a device's lanes
 * overlap. A device is thread-safe; a lane is for one thread at a time. */
#ifndef GPU_DEVICE_H
#define GPU_DEVICE_H

#include "gpu/batch.h"
#include "support/error.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum lane_task {
    /* Hashes each fragment as a whole page, and writes the ids to `ids`. Uses no `pages` or slot.
     * A fragment with `repeats` stands for a run: that many more pages of its length follow it in
     * memory. That length is a power of two up to MAX_RUN_PAGE_BYTES. In all, a batch has at most
     * as many pages as the lane takes fragments.
     *
     * A table of `fingerprints` makes a GPU's scan faster, and never changes its result. The table
     * comes from allocate(), and only this device's scans write to it. A fragment's `page` is then
     * the number of its first entry, and no two pages may share one. The host ignores the table. */
    LANE_SCAN,
    /* Copies the fragments, which cover each page exactly and in order, into trusted memory. From
     * that one copy it computes each page's id and, with its key and nonce, its ciphertext and tag.
     * Fills `slot_bytes` of the slot, with zeros in the gaps, and writes `checksums`. Each page
     * starts at the first aligned offset after the one before, and the slot's bytes end there. */
    LANE_SEAL,
    /* Copies the ciphertext into trusted memory and checks each page there: first its tag, then its
     * id, unless the page is a message. Writes each page's status. Only a good page is copied to
     * its fragments, of which it may have any number, each for any part of it. A bad page is not a
     * failure of the lane. The pages may have gaps between them, and there may be none. */
    LANE_OPEN,
    /* Copies the fragments to `staging`, each to the first aligned address after the one before.
     * Uses no pages and no slot. */
    LANE_STAGE,
    /* Copies the pages and computes their ids as a seal does, and then encodes that copy as each
     * page's coding allows: as a delta if that is short enough, or else as floats if they shrink.
     * The encoded pages go to `staging`, aligned, in any order and with no gaps; so they take no
     * more than `slot_bytes`. Writes `encoded`, and uses no keys or slot. */
    LANE_ENCODE,
    /* Like LANE_OPEN, for pages that may be encoded. The first `stored_count` pages are in the
     * slot, and only their tags are checked. Each further page has a coding, a tag of zeros, and an
     * offset in the lane past the slot's bytes. It is decoded from its links, which are stored
     * pages. All but the first are deltas, and if the first is one too it applies to the coding's
     * base. The page's status is PAGE_BAD_TAG if it could not be decoded, and otherwise its id is
     * checked. Only these pages have fragments. */
    LANE_DECODE,
    /* Seal and open the pages of blocks, from and to any place in paged memory, with each page's
     * ciphertext at a place of its own. They use no ids or checksums. A page's offset is its place
     * in the lane's own buffer. The lane keeps the keys until it runs another kind of batch. */
    LANE_SEAL_BLOCKS,
    LANE_OPEN_BLOCKS
} lane_task;

static inline bool task_is_for_blocks(lane_task task)
{
    return task == LANE_SEAL_BLOCKS || task == LANE_OPEN_BLOCKS;
}

static inline bool task_has_pages(lane_task task)
{
    return task != LANE_SCAN && task != LANE_STAGE;
}

static inline bool task_opens_slot(lane_task task)
{
    return task == LANE_OPEN || task == LANE_DECODE;
}

/* The largest batch that a lane takes. */
typedef struct lane_shape {
    uint32_t fragments;
    uint32_t pages; /* 0, with the next two, for a lane that only scans and stages */
    uint32_t keys;
    uint32_t slot_bytes; /* at most 1 GiB */
} lane_shape;

static inline uint32_t lane_coded_pages(const lane_shape *shape)
{
    return shape->pages < MAX_CODED_PAGES ? shape->pages : (uint32_t)MAX_CODED_PAGES;
}

typedef struct device device;

/* Two small pieces of pinned memory, through which a range of a lane's ciphertext passes. The
 * caller works in one while the copy engine moves the other, and both stay in the processor's
 * cache. Several windows may be open on one lane, while it is not running. */
typedef struct window window;

typedef struct lane {
    device *device;
    lane_shape shape;
    void *stream;     /* the CUDA stream that its blocks are moved on; NULL on the host */
    lane_batch batch; /* the caller's, except from lane_start() until lane_wait() returns */
} lane;

typedef struct device_functions {
    /* FLASHSTORE_NO_MEMORY if the device has no room for it; a smaller one may still fit. */
    flashstore_status (*lane_create)(device *self, const lane_shape *shape, lane **created);
    /* Creates a lane for blocks that shares the leader's buffer, and so takes none of the device's
     * memory. One thread must start all the lanes that share a buffer, and a GPU runs their batches
     * in that order. Destroy the leader last. */
    flashstore_status (*lane_create_sharing)(lane *leader, lane **created);
    /* Waits for the lane, and wipes its keys and plaintext. */
    void (*lane_destroy)(lane *self);
    /* After a failure nothing is running, and the lane can be started again. */
    flashstore_status (*lane_start)(lane *self, lane_task task);
    /* Whether lane_wait() would return at once. */
    bool (*lane_finished)(lane *self);
    /* Sleeps until the batch is done, with every write visible to the application. By then the
     * device's own copies of the batch's keys are wiped; `batch.keys` is as it was. */
    flashstore_status (*lane_wait)(lane *self);
    /* These five are NULL for the host. */
    flashstore_status (*window_create)(device *self, window **created);
    void (*window_destroy)(window *self);
    /* Opens it on a range of the lane's batch: to be filled before LANE_OPEN, or read after
     * LANE_SEAL. On success the same thread must call window_end(), and no other function of a
     * device meanwhile. */
    flashstore_status (*window_begin)(window *self, lane *owner, lane_task task, uint32_t offset,
                                      uint32_t size);
    /* Gives the memory for the range's bytes from `position` on, until the next call. It may lower
     * `*size`. A range must be filled in order. */
    flashstore_status (*window_move)(window *self, uint32_t position, uint32_t *size,
                                     uint8_t **bytes);
    /* Returns when every copy has ended. */
    flashstore_status (*window_end)(window *self);
    /* Makes one of the application's streams wait for the batch of blocks that was last started.
     * Safe beside lane_wait(). This and the next two are NULL for the host. */
    flashstore_status (*make_stream_wait)(const lane *self, void *stream);
    /* Records `*event` on a stream, and first creates it if it is NULL. An event can be recorded
     * again once the batches that wait for it have been started. */
    flashstore_status (*event_record)(device *self, void *stream, stream_event **event);
    void (*event_free)(device *self, stream_event *event);
    /* Binds the calling thread to the device, which makes its calls cheaper, or unbinds it. */
    void (*bind_thread)(device *self, bool is_bound);
    /* How many calls the calling thread has made to the GPU's driver. 0 for the host. */
    uint64_t (*driver_calls)(void);
    /* Whether the driver encrypts what crosses the link to this GPU, which makes each call and each
     * pinned byte costly. */
    bool (*link_is_encrypted)(device *self);
    /* The device memory that a lane of this shape takes. */
    uint64_t (*lane_bytes)(const device *self, const lane_shape *shape);
    /* Allocates host memory, aligned to 4 KiB, that any device of this kind copies to and from at
     * full speed. This is slow for a GPU, but safe beside running lanes. */
    flashstore_status (*slot_allocate)(device *self, size_t size, uint8_t **slot);
    void (*slot_free)(device *self, uint8_t *slot, size_t size);
    /* Allocates zeroed, trusted memory on the device. FLASHSTORE_NO_MEMORY if it has no room. */
    flashstore_status (*allocate)(device *self, uint64_t size, uint64_t *address);
    /* Frees what allocate() gave. The memory's next owner sees none of its contents. */
    void (*release)(device *self, uint64_t address, uint64_t size);
    /* Copies a little of the device's memory to the host, and with `clear` then zeroes it. */
    flashstore_status (*copy_to_host)(device *self, uint64_t address, size_t size, void *copy,
                                      bool clear);
    /* Remembers, for wait_for_followed(), the work that the application has queued so far on a CUDA
     * stream of any GPU. NULL is this GPU's default stream. It does not wait. */
    flashstore_status (*follow_stream)(device *self, void *stream);
    /* Waits for all the work that follow_stream() has remembered. */
    flashstore_status (*wait_for_followed)(device *self);
    /* Waits for all the work that the application has queued on the device. */
    flashstore_status (*synchronize)(device *self);
    /* Its lanes and slots must be gone. Wipes the id key. */
    void (*close)(device *self);
} device_functions;

struct device {
    const device_functions *functions;
};

#ifdef __cplusplus
}
#endif

#endif
