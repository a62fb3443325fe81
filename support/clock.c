#include "support/clock.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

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

uint64_t clock_now_ms(void)
{
    return clock_now_ns() / MILLISECOND_NS;
}

uint64_t clock_wall_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

bool clock_is_within(int64_t time_ns, int64_t other_ns, uint64_t seconds)
{
    uint64_t difference_ns = (uint64_t)time_ns - (uint64_t)other_ns;
    return (time_ns < other_ns ? -difference_ns : difference_ns) / SECOND_NS < seconds;
}

uint64_t deadline_after_ms(int timeout_ms)
{
    return timeout_ms < 0 ? NO_DEADLINE : clock_now_ns() + (uint64_t)timeout_ms * MILLISECOND_NS;
}

struct timespec timespec_of(uint64_t time_ns)
{
    return (struct timespec){(time_t)(time_ns / SECOND_NS), (long)(time_ns % SECOND_NS)};
}

void sleep_ns(uint64_t duration_ns)
{
    struct timespec left = timespec_of(duration_ns);
    (void)TEMP_FAILURE_RETRY(nanosleep(&left, &left));
}

bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns)
{
    if (deadline_ns == NO_DEADLINE)
        return pthread_cond_wait(condition, lock) == 0;
    struct timespec end = timespec_of(deadline_ns);
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &end) == 0;
}

bool mutex_lock_within(pthread_mutex_t *lock, uint64_t duration_ns)
{
    struct timespec deadline = timespec_of(clock_wall_ns() + duration_ns);
    return pthread_mutex_timedlock(lock, &deadline) == 0;
}
