#include "support/bell.h"

void bell_init(bell *self)
{
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->rung, NULL);
    self->was_rung = false;
}

void bell_free(bell *self)
{
    pthread_cond_destroy(&self->rung);
    pthread_mutex_destroy(&self->lock);
}

void bell_ring(bell *self)
{
    pthread_mutex_lock(&self->lock);
    self->was_rung = true;
    pthread_cond_signal(&self->rung);
    pthread_mutex_unlock(&self->lock);
}

void bell_wait(bell *self, uint64_t deadline_ns)
{
    pthread_mutex_lock(&self->lock);
    while (!self->was_rung && condition_wait_until(&self->rung, &self->lock, deadline_ns))
        continue;
    self->was_rung = false;
    pthread_mutex_unlock(&self->lock);
}
