#include "libflashstore/pipeline/lane_queue.h"

#include "support/secret.h"

static flashstore_status retire_lane(lane_queue *queue, const struct running_lane *done,
                                     flashstore_status outcome)
{
    lane_batch *results = &done->lane->batch;
    flashstore_status status = done->retire(queue->context, results, done->work, outcome);
    if (results->key_count)
        secret_wipe(results->keys, results->key_count * sizeof *results->keys);
    pool_give(done->home, done->lane);
    return status;
}

static flashstore_status wait_and_retire(lane_queue *queue, size_t place, bool cancelled)
{
    struct running_lane done = queue->running[place];
    memmove(queue->running + place, queue->running + place + 1,
            (--queue->count - place) * sizeof done);
    flashstore_status outcome = done.lane->device->functions->lane_wait(done.lane);
    return retire_lane(queue, &done, cancelled ? FLASHSTORE_CANCELLED : outcome);
}

flashstore_status lane_queue_retire_oldest(lane_queue *queue)
{
    return wait_and_retire(queue, 0, false);
}

flashstore_status lane_queue_retire_work(lane_queue *queue, const void *work)
{
    for (size_t place = 0; place < queue->count; place++)
        if (queue->running[place].work == work)
            return wait_and_retire(queue, place, false);
    return FLASHSTORE_OK;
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
    return lane_queue_start_with(queue, started, home, task, queue->retire, work);
}

flashstore_status lane_queue_start_with(lane_queue *queue, lane *started, pool *home,
                                        lane_task task, lane_retire_fn *retire, void *work)
{
    struct running_lane running = {started, home, retire, work};
    flashstore_status status = started->device->functions->lane_start(started, task);
    if (status != FLASHSTORE_OK)
        return retire_lane(queue, &running, status);
    queue->running[queue->count++] = running;
    return FLASHSTORE_OK;
}

flashstore_status lane_queue_drain(lane_queue *queue, flashstore_status so_far)
{
    kept_error first = {0};
    error_keep(&first, so_far);
    while (queue->count > 0)
        error_keep(&first, wait_and_retire(queue, 0, first.status != FLASHSTORE_OK));
    return error_raise(&first);
}
