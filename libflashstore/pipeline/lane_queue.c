#include "libflashstore/pipeline/lane_queue.h"

#include "support/secret.h"

static flashstore_status retire(lane_queue *queue, const struct running_lane *done,
                                flashstore_status outcome)
{
    lane_batch *results = &done->lane->batch;
    flashstore_status status = queue->retire(queue->context, results, done->work, outcome);
    if (results->key_count)
        secret_wipe(results->keys, results->key_count * sizeof *results->keys);
    pool_give(done->home, done->lane);
    return status;
}

static flashstore_status wait_and_retire(lane_queue *queue, bool cancelled)
{
    struct running_lane oldest = queue->running[0];
    memmove(queue->running, queue->running + 1, --queue->count * sizeof oldest);
    flashstore_status outcome = oldest.lane->device->functions->lane_wait(oldest.lane);
    return retire(queue, &oldest, cancelled ? FLASHSTORE_CANCELLED : outcome);
}

flashstore_status lane_queue_retire_oldest(lane_queue *queue)
{
    return wait_and_retire(queue, false);
}

flashstore_status lane_queue_retire_finished(lane_queue *queue)
{
    while (queue->count > 0) {
        lane *oldest = queue->running[0].lane;
        if (!oldest->device->functions->lane_finished(oldest))
            break;
        TRY(lane_queue_retire_oldest(queue));
    }
    return FLASHSTORE_OK;
}

flashstore_status lane_queue_borrow(lane_queue *queue, pool *from, void **item)
{
    while (queue->count > 0) {
        if (queue->count < MAX_RUNNING_LANES && (*item = pool_try_take(from)))
            return FLASHSTORE_OK;
        TRY(lane_queue_retire_oldest(queue));
    }
    return pool_take(from, item);
}

flashstore_status lane_queue_start(lane_queue *queue, lane *started, pool *home, lane_task task,
                                   void *work)
{
    struct running_lane running = {started, home, work};
    flashstore_status status = started->device->functions->lane_start(started, task);
    if (status != FLASHSTORE_OK)
        return retire(queue, &running, status);
    queue->running[queue->count++] = running;
    return FLASHSTORE_OK;
}

flashstore_status lane_queue_drain(lane_queue *queue, flashstore_status so_far)
{
    kept_error first = {0};
    error_keep(&first, so_far);
    while (queue->count > 0)
        error_keep(&first, wait_and_retire(queue, first.status != FLASHSTORE_OK));
    return error_raise(&first);
}
