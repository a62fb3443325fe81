/* Lends things that are slow to make, such as lanes and pinned slots. They are made in the
 * background as they are needed, and kept. Thread-safe. */
#ifndef LIBFLASHSTORE_PIPELINE_POOL_H
#define LIBFLASHSTORE_PIPELINE_POOL_H

#include <pthread.h>

#include "support/error.h"

/* With this limit, a borrower never waits for another. It gets a new item, or the failure to make
 * one. */
#define POOL_UNLIMITED SIZE_MAX

/* Pinning takes a sixth of the time to make a slot, and the driver pins one slot at a time, so more
 * threads gain nothing. */
enum {
    POOL_GROWERS = 6
};

typedef struct pool_maker {
    flashstore_status (*create)(void *context, void **item);
    void (*destroy)(void *context, void *item);
    void *context;
    bool is_thread_safe; /* then a few items are made at once */
    bool is_quick;       /* an item is made much sooner than a lent one comes back */
} pool_maker;

typedef struct pool_grower {
    struct pool *owner;
    pthread_t thread;
    bool running;
    bool joinable;
} pool_grower;

typedef struct pool {
    pool_maker maker;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct pool_item *items;
    size_t count;
    size_t capacity;
    size_t wanted;
    size_t begun; /* items that are being made */
    size_t limit; /* falls to `count` when no more can be made */
    size_t most_kept;
    uint64_t tickets_given;
    uint64_t tickets_served;
    pool_grower growers[POOL_GROWERS];
    size_t growing; /* how many of them run */
    kept_error failure;
} pool;

void pool_init(pool *self, const pool_maker *maker, size_t limit);

/* Every item must have been given back. */
void pool_free(pool *self);

/* Starts making items until there are `count`, or the limit. */
void pool_expect(pool *self, size_t count);

/* The same, and waits for them. Fails only if the pool has no item at all. */
MUST_CHECK flashstore_status pool_fill(pool *self, size_t count);

/* Returns the oldest free item, or NULL if there is none or another thread is waiting. With a quick
 * maker this waits for a new item, but never for another borrower. */
void *pool_try_take(pool *self);

/* Waits its turn for an item. To rule out deadlock, hold no running lane meanwhile. */
MUST_CHECK flashstore_status pool_take(pool *self, void **item);

/* An item that is lent then has to be given back once more before it is free. */
void pool_share(pool *self, void *item);

void pool_give(pool *self, void *item);

void pool_raise_limit(pool *self, size_t limit);

/* Items beyond the new limit are destroyed: free ones now, and lent ones when they come back. */
void pool_lower_limit(pool *self, size_t limit);

#endif
