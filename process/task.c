#include "process/task.h"

#include <time.h>

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void *work(void *argument)
{
    task *self = argument;
    double start = seconds_now();
    failure_keep(&self->failure, self->function(self->context));
    self->seconds = seconds_now() - start;
    return NULL;
}

void task_start(task *self, flashstore_status (*function)(void *), void *context)
{
    *self = (task){.function = function, .context = context};
    self->has_thread = pthread_create(&self->thread, NULL, work, self) == 0;
    if (!self->has_thread)
        work(self);
}

flashstore_status task_finish(task *self)
{
    if (self->has_thread)
        pthread_join(self->thread, NULL);
    self->has_thread = false;
    return failure_raise(&self->failure);
}
