#include "process/preload/gate.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* One word holds the whole state, so that a call passes with one atomic operation. */
enum {
    ONE_CALL = 1,
    CALLS = 0xffff,
    ONE_CAPTURE = 1 << 16,
    CAPTURES = 0xfff << 16,
    CLOSED = 1 << 28,
    LOCKED = 1 << 29,
    SUSPENDED = 1 << 30
};

static _Atomic uint32_t state;
static _Atomic int64_t opens_at_ms;
static _Thread_local int depth __attribute__((tls_model("initial-exec")));

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void wake_all(void)
{
    syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

/* The GPU may be waiting for the very call that is held back, and the agent for the GPU. So it is
 * the waiting threads that open the gate when its time is up. */
static void wait_for_change(uint32_t seen)
{
    int error = errno;
    const struct timespec tick = {.tv_nsec = 100000000};
    if (seen & LOCKED || now_ms() < opens_at_ms)
        syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, seen, seen & LOCKED ? NULL : &tick, NULL, 0);
    else
        atomic_compare_exchange_strong(&state, &seen, seen & ~(uint32_t)CLOSED);
    errno = error;
}

void gate_enter(void)
{
    if (depth++ > 0)
        return;
    for (;;) {
        uint32_t seen = state;
        if (seen & CLOSED && !(seen & CAPTURES))
            wait_for_change(seen);
        else if (atomic_compare_exchange_weak(&state, &seen, seen + ONE_CALL))
            return;
    }
}

void gate_leave(void)
{
    if (--depth == 0)
        state -= ONE_CALL;
}

void gate_begin_capture(void)
{
    if ((state += ONE_CAPTURE) & CLOSED)
        wake_all();
}

void gate_end_capture(void)
{
    uint32_t seen = state;
    while (seen & CAPTURES && !atomic_compare_exchange_weak(&state, &seen, seen - ONE_CAPTURE))
        continue;
}

bool gate_has_captures(void)
{
    return state & CAPTURES;
}

bool gate_close(int seconds)
{
    opens_at_ms = now_ms() + seconds * INT64_C(1000);
    state |= CLOSED;
    while (state & (CALLS | CAPTURES)) {
        if (now_ms() >= opens_at_ms)
            return false;
        usleep(100);
    }
    return true;
}

bool gate_lock(bool suspends)
{
    uint32_t expected = CLOSED, locked = CLOSED | LOCKED | (suspends ? SUSPENDED : 0);
    return now_ms() < opens_at_ms && atomic_compare_exchange_strong(&state, &expected, locked);
}

bool gate_is_suspended(void)
{
    return state & SUSPENDED;
}

void gate_open(void)
{
    state &= CALLS | CAPTURES;
    wake_all();
}

void gate_reset(void)
{
    state = depth > 0 ? ONE_CALL : 0;
}
