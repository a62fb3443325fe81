/* Cancelling a long call from wherever it waits. The call binds a scope to its thread, and every
 * request and wait below it then heeds that scope, without being passed it. */
#ifndef SUPPORT_CANCEL_H
#define SUPPORT_CANCEL_H

#include <pthread.h>
#include <stdatomic.h>

#include "support/error.h"

enum {
    CANCEL_POLL_MS = 100
};

/* A flag is a plain bool, because storage plug-ins are pointed to it. Whoever waits looks at it now
 * and then. */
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
    return cancel_flag_is_set(flag) ? FAIL(FLASHSTORE_CANCELLED, "cancelled") : FLASHSTORE_OK;
}

/* Zeroed, it is not cancelled and asks nobody. */
typedef struct cancel_scope {
    /* Optional: calls cancel_request() if the call should stop. */
    void (*ask)(struct cancel_scope *scope);
    bool is_cancelled;
    bool cleanup_is_cancelled; /* a second later, so that deleting what was written ends too */
    _Atomic uint64_t cancelled_ns;
    _Atomic uint64_t active_ns; /* when one of its requests last began or ended */
    uint64_t next_question_ns;
} cancel_scope;

typedef struct cancel_binding {
    cancel_scope *scope; /* or NULL */
    bool asks;           /* this thread may ask, as only one does at a time */
} cancel_binding;

/* Returns this thread's binding until now, to be bound again afterwards. */
cancel_binding cancel_bind(cancel_binding binding);

/* This thread's, or NULL. */
cancel_scope *cancel_current(void);

/* Its flag, or NULL. */
const bool *cancel_current_flag(void);

/* From any thread. */
void cancel_request(cancel_scope *scope);

/* For its owner, between two pieces of work. */
void cancel_reset(cancel_scope *scope);

void cancel_note_activity(void);

static inline bool cancel_is_requested(const cancel_scope *scope)
{
    return scope && cancel_flag_is_set(&scope->is_cancelled);
}

/* For whoever has just asked by other means: puts the next question off. */
void cancel_note_answer(cancel_scope *scope);

/* Asks if that is due, and leaves this thread's error message as it is. */
void cancel_poll(void);

/* The same, and then FLASHSTORE_CANCELLED if this thread's scope is. */
MUST_CHECK flashstore_status cancel_check(void);

/* Waits on `condition` once, but returns early to poll, which it does without the lock. */
void cancel_wait(pthread_cond_t *condition, pthread_mutex_t *lock);

#endif
