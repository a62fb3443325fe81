#include "libflashstore/pipeline/bounce_lane.h"

#include <stdlib.h>
#include <string.h>

typedef struct bounce_lane {
    lane outer; /* its batch shares the arrays of the inner lane's */
    lane *inner;
    uint8_t *pinned;
    lane_task task;
} bounce_lane;

static flashstore_status start(lane *outer, lane_task task)
{
    bounce_lane *self = (bounce_lane *)outer;
    self->task = task;
    self->inner->batch = outer->batch;
    self->inner->batch.slot = self->pinned;
    if (task_opens_slot(task) && outer->batch.slot_bytes > 0)
        memcpy(self->pinned, outer->batch.slot, outer->batch.slot_bytes);
    return self->inner->device->functions->lane_start(self->inner, task);
}

static bool is_finished(lane *outer)
{
    lane *inner = ((bounce_lane *)outer)->inner;
    return inner->device->functions->lane_finished(inner);
}

static flashstore_status wait_for(lane *outer)
{
    bounce_lane *self = (bounce_lane *)outer;
    TRY(self->inner->device->functions->lane_wait(self->inner));
    if (self->task == LANE_SEAL)
        memcpy(outer->batch.slot, self->pinned, outer->batch.slot_bytes);
    return FLASHSTORE_OK;
}

static void destroy(lane *outer)
{
    bounce_lane *self = (bounce_lane *)outer;
    device *gpu = self->inner->device;
    gpu->functions->lane_destroy(self->inner);
    if (self->pinned)
        gpu->functions->slot_free(gpu, self->pinned, outer->shape.slot_bytes);
    free(self);
}

flashstore_status bounce_lane_create(device *gpu, const lane_shape *shape, lane **created)
{
    static const device_functions functions = {.lane_start = start,
                                               .lane_finished = is_finished,
                                               .lane_wait = wait_for,
                                               .lane_destroy = destroy};
    static device bouncing = {&functions};
    lane *inner = NULL;
    TRY(gpu->functions->lane_create(gpu, shape, &inner));
    bounce_lane *self = malloc(sizeof *self);
    if (!self) {
        gpu->functions->lane_destroy(inner);
        return FAIL_NO_MEMORY();
    }
    *self = (bounce_lane){.outer = *inner, .inner = inner};
    self->outer.device = &bouncing;
    uint8_t *pinned = NULL;
    flashstore_status status = gpu->functions->slot_allocate(gpu, shape->slot_bytes, &pinned);
    if (status != FLASHSTORE_OK) {
        destroy(&self->outer);
        return status;
    }
    self->pinned = pinned;
    *created = &self->outer;
    return FLASHSTORE_OK;
}
