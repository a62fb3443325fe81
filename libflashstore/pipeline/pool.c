#include "libflashstore/pipeline/pool.h"

#include <stdlib.h>

#include "support/array.h"
#include "support/cancel.h"
#include "support/thread.h"

struct pool_item {
    void *item;
    size_t borrowers;
};

void pool_init(pool *self, const pool_maker *maker, size_t limit)
{
    *self = (pool){.maker = *maker, .limit = limit, .most_kept = SIZE_MAX};
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
}

void pool_free(pool *self)
{
    pthread_mutex_lock(&self->lock);
    self->wanted = 0;
    pthread_mutex_unlock(&self->lock);
    for (size_t i = 0; i < POOL_GROWERS; i++)
        if (self->growers[i].joinable)
            pthread_join(self->growers[i].thread, NULL);
    for (size_t i = 0; i < self->count; i++)
        self->maker.destroy(self->maker.context, self->items[i].item);
    free(self->items);
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
}

static flashstore_status make_one(pool *self)
{
    TRY(ARRAY_RESERVE(self->items, self->capacity, self->count + self->begun + 1));
    void *item;
    self->begun++;
    pthread_mutex_unlock(&self->lock);
    flashstore_status status = self->maker.create(self->maker.context, &item);
    pthread_mutex_lock(&self->lock);
    self->begun--;
    if (status == FLASHSTORE_OK)
        self->items[self->count++] = (struct pool_item){.item = item};
    return status;
}

static void give_up_growing(pool *self, flashstore_status status)
{
    error_keep(&self->failure, status);
    self->wanted = self->count;
    if (self->count > 0 && self->limit != POOL_UNLIMITED)
        self->limit = min_u64(self->limit, self->count);
}

static void *grow(void *argument)
{
    pool_grower *grower = argument;
    pool *self = grower->owner;
    pthread_mutex_lock(&self->lock);
    while (self->count + self->begun < self->wanted) {
        flashstore_status status = make_one(self);
        if (status != FLASHSTORE_OK)
            give_up_growing(self, status);
        pthread_cond_broadcast(&self->changed);
    }
    grower->running = false;
    self->growing--;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static flashstore_status start_grower(pool *self)
{
    pool_grower *grower = self->growers;
    while (grower->running)
        grower++;
    if (grower->joinable)
        pthread_join(grower->thread, NULL);
    *grower = (pool_grower){.owner = self};
    TRY(thread_start(&grower->thread, "flashstore-grow", grow, grower));
    grower->running = grower->joinable = true;
    self->growing++;
    return FLASHSTORE_OK;
}

static void want(pool *self, size_t count)
{
    self->wanted = max_u64(self->wanted, min_u64(count, self->limit));
    size_t most = self->maker.is_thread_safe ? POOL_GROWERS : 1;
    flashstore_status status = FLASHSTORE_OK;
    while (status == FLASHSTORE_OK && self->growing < most &&
           self->count + self->growing < self->wanted) {
        self->failure.status = FLASHSTORE_OK;
        status = start_grower(self);
    }
    if (status != FLASHSTORE_OK && !self->growing)
        give_up_growing(self, status);
}

void pool_expect(pool *self, size_t count)
{
    pthread_mutex_lock(&self->lock);
    want(self, count);
    pthread_mutex_unlock(&self->lock);
}

flashstore_status pool_fill(pool *self, size_t count)
{
    pthread_mutex_lock(&self->lock);
    want(self, count);
    while (self->growing && self->count < count)
        pthread_cond_wait(&self->changed, &self->lock);
    flashstore_status status = self->count ? FLASHSTORE_OK : error_raise(&self->failure);
    pthread_mutex_unlock(&self->lock);
    return status;
}

/* Oldest first, so that a light load keeps to the same few items and touches no others. */
static void *lend(pool *self)
{
    for (size_t i = 0; i < self->count; i++) {
        if (self->items[i].borrowers == 0) {
            self->items[i].borrowers = 1;
            return self->items[i].item;
        }
    }
    return NULL;
}

void *pool_try_take(pool *self)
{
    pthread_mutex_lock(&self->lock);
    void *item = self->tickets_given == self->tickets_served ? lend(self) : NULL;
    if (!item)
        want(self, self->count + 1);
    while (!item && self->maker.is_quick && self->growing &&
           self->tickets_given == self->tickets_served) {
        pthread_cond_wait(&self->changed, &self->lock);
        item = self->tickets_given == self->tickets_served ? lend(self) : NULL;
    }
    pthread_mutex_unlock(&self->lock);
    return item;
}

flashstore_status pool_take(pool *self, void **item)
{
    pthread_mutex_lock(&self->lock);
    uint64_t ticket = self->tickets_given++;
    while (ticket != self->tickets_served)
        cancel_wait(&self->changed, &self->lock);

    flashstore_status status = FLASHSTORE_OK;
    for (bool asked = false; status == FLASHSTORE_OK && !(*item = lend(self)); asked = true) {
        bool needs_new_item = self->count == 0 || self->limit == POOL_UNLIMITED;
        if (asked && needs_new_item && !self->growing && self->failure.status != FLASHSTORE_OK) {
            status = error_raise(&self->failure);
            break;
        }
        if ((status = cancel_flag_check(cancel_current_flag())) != FLASHSTORE_OK)
            break;
        want(self, self->count + 1);
        if (self->growing || !needs_new_item)
            cancel_wait(&self->changed, &self->lock);
    }
    self->tickets_served++;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return status;
}

static struct pool_item *find_item(const pool *self, const void *item)
{
    struct pool_item *found = self->items;
    while (found->item != item)
        found++;
    return found;
}

void pool_share(pool *self, void *item)
{
    pthread_mutex_lock(&self->lock);
    find_item(self, item)->borrowers++;
    pthread_mutex_unlock(&self->lock);
}

/* Hold the lock. */
static void destroy_surplus(pool *self)
{
    for (size_t i = self->count; i-- > 0 && self->count > self->most_kept;) {
        if (self->items[i].borrowers == 0) {
            self->maker.destroy(self->maker.context, self->items[i].item);
            self->items[i] = self->items[--self->count];
        }
    }
}

void pool_give(pool *self, void *item)
{
    pthread_mutex_lock(&self->lock);
    if (--find_item(self, item)->borrowers == 0) {
        destroy_surplus(self);
        pthread_cond_broadcast(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
}

void pool_raise_limit(pool *self, size_t limit)
{
    pthread_mutex_lock(&self->lock);
    self->limit = self->most_kept = limit;
    pthread_mutex_unlock(&self->lock);
}

void pool_lower_limit(pool *self, size_t limit)
{
    pthread_mutex_lock(&self->lock);
    self->limit = min_u64(self->limit, limit);
    self->most_kept = limit;
    self->wanted = min_u64(self->wanted, limit);
    while (self->count + self->begun > limit && self->begun > 0)
        pthread_cond_wait(&self->changed, &self->lock);
    destroy_surplus(self);
    pthread_mutex_unlock(&self->lock);
}
