#include "tests/libflashstore/sweeps/memory_authority.h"

#include <pthread.h>
#include <stdio.h>

#include "support/array.h"

typedef struct kept_record {
    char name[64];
    uint64_t version; /* 0 if it is free */
    size_t size;
    uint8_t bytes[2048];
} kept_record;

typedef struct record_table {
    pthread_mutex_t lock;
    kept_record records[8];
} record_table;

/* Takes the lock, and gives that record or a free one. */
static kept_record *enter(record_table *table, const char *name)
{
    pthread_mutex_lock(&table->lock);
    kept_record *kept = table->records;
    while (kept->version && strcmp(kept->name, name) != 0)
        require(++kept < table->records + COUNT_OF(table->records));
    return kept;
}

static flashstore_status read_record(void *context, const char *name, void *record, size_t *size,
                                     uint64_t *version)
{
    const kept_record *kept = enter(context, name);
    memcpy(record, kept->bytes, *size = kept->size);
    *version = kept->version;
    pthread_mutex_unlock(&((record_table *)context)->lock);
    return *version ? FLASHSTORE_OK : FAIL(FLASHSTORE_NOT_FOUND, "no record of %s", name);
}

static flashstore_status swap_record(void *context, const char *name, uint64_t version,
                                     const void *record, size_t size)
{
    kept_record *kept = enter(context, name);
    require(size <= sizeof kept->bytes);
    bool is_current = kept->version == version;
    if (is_current) {
        snprintf(kept->name, sizeof kept->name, "%s", name);
        memcpy(kept->bytes, record, kept->size = size);
        kept->version++;
    }
    pthread_mutex_unlock(&((record_table *)context)->lock);
    return is_current ? FLASHSTORE_OK : FAIL(FLASHSTORE_CONFLICT, "%s has changed", name);
}

flashstore_authority memory_authority_open(void)
{
    record_table *table = calloc(1, sizeof *table);
    require(table);
    pthread_mutex_init(&table->lock, NULL);
    return (flashstore_authority){
        .context = table, .read = read_record, .swap = swap_record, .close = free};
}
