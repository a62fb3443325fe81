/* Requests to a storage: many in flight through a queue, or one at a time. */
#ifndef LIBFLASHSTORE_PIPELINE_TRANSFER_H
#define LIBFLASHSTORE_PIPELINE_TRANSFER_H

#include <flashstore/sys/storage.h>

#include "backends/storage/uring/windowed.h"
#include "format/object.h"
#include "libflashstore/pipeline/window_range.h"
#include "support/event.h"

enum {
    MAX_STORAGE_DEPTH = 256,
    /* The page data in one request across a network. Larger packs would leave connections idle,
     * and smaller ones would cost a restore too many requests: two for each pack. */
    NETWORK_PACK_BYTES = 32 << 20
};

/* Its owner starts transfers and collects them, on one thread at a time. */
typedef struct transfer_queue {
    const flashstore_storage *storage;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    struct transfer *first_ended;
    struct transfer *last_ended;
    size_t uncollected;
    event *wakeup; /* optional: signalled as each transfer ends, for an owner that has other work
                      too */
} transfer_queue;

typedef struct transfer {
    union {
        flashstore_request request; /* the caller sets its pieces and owner */
        windowed_request windowed;
    };
    object_name name;
    /* Optional: a slot that goes back to its pool as the transfer ends, before it is collected. */
    struct pool *slot_home;
    void *slot;
    window_range range; /* optional: where the pieces without `data` are */
    /* The rest is the queue's. */
    transfer_queue *queue;
    struct transfer *next;
    flashstore_status status;
    char *message;
} transfer;

typedef void storage_operation(void *context, flashstore_request *request);

static inline bool storage_is_remote(const flashstore_storage *storage)
{
    return storage->connections > 0;
}

/* How many requests to keep in flight at this storage: from 1 to MAX_STORAGE_DEPTH, whatever the
 * number of cores. */
size_t storage_depth(const flashstore_storage *storage);

void transfer_queue_init(transfer_queue *queue, const flashstore_storage *storage);

/* Every transfer must have been collected. */
void transfer_queue_free(transfer_queue *queue);

/* `operation` is one of the storage's. Neither the transfer nor this thread's cancel scope may move
 * until the transfer is collected. The scope can end it early as FLASHSTORE_CANCELLED. */
void transfer_start(transfer_queue *queue, storage_operation *operation, transfer *started);

/* Collects a transfer that has ended, and gives its outcome, with the message. NULL if there is
 * none to collect or, without `wait`, none has ended. */
transfer *transfer_collect(transfer_queue *queue, bool wait, flashstore_status *outcome);

/* Runs one request and waits for it. */
MUST_CHECK flashstore_status storage_run(const flashstore_storage *storage,
                                         storage_operation *operation, transfer *alone);

/* The same for a read. */
MUST_CHECK flashstore_status storage_read(const flashstore_storage *storage,
                                          const object_name *name, uint64_t offset, void *buffer,
                                          size_t size);

typedef struct listed_object {
    object_name name;
    object_kind kind;
    uint64_t size;
} listed_object;

/* Zeroed, it is empty. `objects` is the caller's to free. */
typedef struct object_list {
    listed_object *objects;
    size_t count;
    size_t capacity;
} object_list;

/* Adds the objects of one kind, leaving out files with names that are not ours, and sorts the list
 * by name. */
MUST_CHECK flashstore_status storage_list(const flashstore_storage *storage, object_kind kind,
                                          object_list *list);

/* NULL if it is not listed. */
const listed_object *object_list_find(const object_list *list, const object_name *name);

/* Whether a failure to read may concern that object alone, as a bad sector does, so that it is
 * worth going on with the others. */
static inline bool is_loss(flashstore_status status)
{
    return status == FLASHSTORE_DAMAGED || status == FLASHSTORE_IO;
}

/* Puts the object's name before this thread's message, and turns "not found" into damage. */
MUST_CHECK flashstore_status fail_on_object(flashstore_status status, const object_name *name);

#endif
