/* Time, and waits that end at a deadline. */
#ifndef SUPPORT_CLOCK_H
#define SUPPORT_CLOCK_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define NO_DEADLINE UINT64_MAX
#define MILLISECOND_NS UINT64_C(1000000)

/* Never goes back. Deadlines are on this clock. */
uint64_t clock_now_ns(void);
uint64_t clock_now_ms(void);

/* The time since 1970, by this machine's clock. */
uint64_t clock_wall_ns(void);

/* Whether two wall-clock times, perhaps from different machines, lie less than `seconds` apart. */
bool clock_is_within(int64_t time_ns, int64_t other_ns, uint64_t seconds);

/* NO_DEADLINE for a negative time. */
uint64_t deadline_after_ms(int timeout_ms);

struct timespec timespec_of(uint64_t time_ns);

/* Signals do not cut it short. */
void sleep_ns(uint64_t duration_ns);

/* Waits on `condition` once. Returns false if the deadline has passed. */
bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns);

/* Returns false if the lock was not free within that time. */
bool mutex_lock_within(pthread_mutex_t *lock, uint64_t duration_ns);

#endif
