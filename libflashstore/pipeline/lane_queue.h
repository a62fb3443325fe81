/* The lanes that one operation has running, oldest first. For one thread. */
#ifndef LIBFLASHSTORE_PIPELINE_LANE_QUEUE_H
#define LIBFLASHSTORE_PIPELINE_LANE_QUEUE_H

#include "gpu/device.h"
#include "libflashstore/pipeline/pool.h"

enum {
    MAX_RUNNING_LANES = 32
};

/* Takes a batch's results. It is called once for each lane_queue_start(), with the batch's own
 * `outcome`, and returns that or a failure of its own. */
typedef flashstore_status lane_retire_fn(void *context, lane_batch *results, void *work,
                                         flashstore_status outcome);

/* Zeroed, and given `retire` and `context`, it is empty. */
typedef struct lane_queue {
    lane_retire_fn *retire;
    void *context;
    size_t count;
    struct running_lane {
        lane *lane;
        pool *home;
        void *work;
    } running[MAX_RUNNING_LANES];
} lane_queue;

/* Takes a lane or a slot from a pool, retiring lanes for as long as that might free one. */
MUST_CHECK flashstore_status lane_queue_borrow(lane_queue *queue, pool *from, void **item);

/* Starts a lane that was borrowed from `home`. It goes back there when it is retired, its keys
 * wiped; if it cannot start, that is at once. */
MUST_CHECK flashstore_status lane_queue_start(lane_queue *queue, lane *started, pool *home,
                                              lane_task task, void *work);

/* Waits for the oldest lane, which must exist. */
MUST_CHECK flashstore_status lane_queue_retire_oldest(lane_queue *queue);

/* Retires the lanes that need no waiting for. */
MUST_CHECK flashstore_status lane_queue_retire_finished(lane_queue *queue);

/* Retires all, and returns the first failure, `so_far` included. After one, the rest are retired
 * as FLASHSTORE_CANCELLED. */
MUST_CHECK flashstore_status lane_queue_drain(lane_queue *queue, flashstore_status so_far);

#endif
