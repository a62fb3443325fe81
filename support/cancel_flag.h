/* A flag by which one thread tells others to give up. Whoever waits looks at it now and then. */
#ifndef SUPPORT_CANCEL_FLAG_H
#define SUPPORT_CANCEL_FLAG_H

#include "support/error.h"

enum {
    CANCEL_POLL_MS = 100
};

static inline void cancel_flag_set(bool *flag)
{
    __atomic_store_n(flag, true, __ATOMIC_RELAXED);
}

/* NULL is never set. */
static inline bool cancel_flag_is_set(const bool *flag)
{
    return flag && __atomic_load_n(flag, __ATOMIC_RELAXED);
}

MUST_CHECK static inline flashstore_status cancel_flag_check(const bool *flag)
{
    return cancel_flag_is_set(flag) ? FAIL(FLASHSTORE_CANCELLED, "the request was cancelled")
                                    : FLASHSTORE_OK;
}

#endif
