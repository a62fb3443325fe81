#include "backends/storage/s3/connections.h"

#include <stdlib.h>

#include "support/thread.h"

struct s3_connections {
    const s3_client *client;
    uint32_t capacity;
    pthread_mutex_t lock;
    uint32_t count;
    void *idle[];
};

flashstore_status s3_connections_create(const s3_client *client, uint32_t capacity,
                                        s3_connections **pool)
{
    s3_connections *created = *pool = calloc(1, sizeof *created + capacity * sizeof(void *));
    if (!created)
        return FAIL_NO_MEMORY();
    created->client = client;
    created->capacity = capacity;
    pthread_mutex_init(&created->lock, NULL);
    return FLASHSTORE_OK;
}

static void *close_all(void *pool)
{
    s3_connections_close_idle(pool);
    return NULL;
}

void s3_connections_destroy(s3_connections *pool)
{
    if (!pool)
        return;
    /* Saying goodbye over TLS can raise SIGPIPE, which that thread does not take. */
    if (pool->count > 0)
        IGNORE(thread_run("flashstore-io", close_all, pool));
    s3_connections_close_idle(pool);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void *s3_connections_take(s3_connections *pool)
{
    pthread_mutex_lock(&pool->lock);
    void *connection = pool->count > 0 ? pool->idle[--pool->count] : NULL;
    pthread_mutex_unlock(&pool->lock);
    return connection;
}

void s3_connections_keep(s3_connections *pool, void *connection)
{
    pthread_mutex_lock(&pool->lock);
    bool has_room = pool->count < pool->capacity;
    if (has_room)
        pool->idle[pool->count++] = connection;
    pthread_mutex_unlock(&pool->lock);
    if (!has_room)
        pool->client->disconnect(connection);
}

/* Under the lock, so that no other call takes one meanwhile. */
void s3_connections_close_idle(s3_connections *pool)
{
    pthread_mutex_lock(&pool->lock);
    while (pool->count > 0)
        pool->client->disconnect(pool->idle[--pool->count]);
    pthread_mutex_unlock(&pool->lock);
}
