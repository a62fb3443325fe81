/* Wakes one thread that has several kinds of work to wait for. Ringing takes no lock but the bell's
 * own, so it is safe from anywhere. */
#ifndef SUPPORT_BELL_H
#define SUPPORT_BELL_H

#include "support/clock.h"

typedef struct bell {
    pthread_mutex_t lock;
    pthread_cond_t rung;
    bool was_rung;
} bell;

void bell_init(bell *self);
void bell_free(bell *self);
void bell_ring(bell *self);

/* Returns once it has been rung since the last wait, or at the deadline. */
void bell_wait(bell *self, uint64_t deadline_ns);

#endif
