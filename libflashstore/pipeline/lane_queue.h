/* The lanes that one operation has running, oldest first. For one thread. */
#ifndef LIBFLASHSTORE_PIPELINE_LANE_QUEUE_H
#define LIBFLASHSTORE_PIPELINE_LANE_QUEUE_H

#include "gpu/device.h"
#include "libflashstore/pipeline/pool.h"

enum {
    MAX_RUNNING_LANES = 32
};

/* The queue calls this once for each lane_queue_start(), with the batch's results and `outcome`. It
 * returns that outcome or a failure of its own. */
typedef flashstore_status lane_retire_fn(void *context, lane_batch *results, void *work,
                                         flashstore_status outcome);

/* A queue with only `retire` and `context` set is empty. */
typedef struct lane_queue {
    lane_retire_fn *retire;
    void *context;
    size_t count;
    struct running_lane {
        lane *lane;
        pool *home;
        lane_retire_fn *retire;
        void *work;
    } running[MAX_RUNNING_LANES];
} lane_queue;

/* Takes a lane or a slot from a pool, retiring lanes for as long as that might free one. */
MUST_CHECK flashstore_status lane_queue_borrow(lane_queue *queue, pool *from, void **item);

/* Starts a lane that was borrowed from `home`. When the lane is retired, its keys are wiped and it
 * goes back there. A lane that cannot start is retired at once. */
MUST_CHECK flashstore_status lane_queue_start(lane_queue *queue, lane *started, pool *home,
                                              lane_task task, void *work);

/* The same for a lane that `retire` takes back, in place of the queue's own function. */
MUST_CHECK flashstore_status lane_queue_start_with(lane_queue *queue, lane *started, pool *home,
                                                   lane_task task, lane_retire_fn *retire,
                                                   void *work);

/* Waits for the lane that was started with `work`, unless it has been retired. */
MUST_CHECK flashstore_status lane_queue_retire_work(lane_queue *queue, const void *work);

/* Waits for the oldest lane, which must exist. */
MUST_CHECK flashstore_status lane_queue_retire_oldest(lane_queue *queue);

/* Retires the lanes that have finished, without waiting. */
MUST_CHECK flashstore_status lane_queue_retire_finished(lane_queue *queue);

/* Retires every lane, and returns the first failure, counting `so_far`. After a failure, the
 * remaining lanes are retired as FLASHSTORE_CANCELLED. */
MUST_CHECK flashstore_status lane_queue_drain(lane_queue *queue, flashstore_status so_far);

#endif
