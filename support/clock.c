#include "support/clock.h"

#include <time.h>

#define SECOND_NS (1000 * MILLISECOND_NS)

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

uint64_t clock_now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t clock_wall_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

uint64_t deadline_after_ms(int timeout_ms)
{
    return timeout_ms < 0 ? NO_DEADLINE : clock_now_ns() + (uint64_t)timeout_ms * MILLISECOND_NS;
}

bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns)
{
    if (deadline_ns == NO_DEADLINE)
        return pthread_cond_wait(condition, lock) == 0;
    struct timespec end = {(time_t)(deadline_ns / SECOND_NS), (long)(deadline_ns % SECOND_NS)};
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &end) == 0;
}
