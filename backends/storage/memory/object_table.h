/* Named objects in memory. They are counted references, so that their bytes can be copied with no
 * lock held, even while they are being removed. Thread-safe. */
#ifndef BACKENDS_STORAGE_MEMORY_OBJECT_TABLE_H
#define BACKENDS_STORAGE_MEMORY_OBJECT_TABLE_H

#include <pthread.h>
#include <stdatomic.h>

#include "support/error.h"

typedef struct memory_object {
    const char *name;
    uint8_t *bytes;
    size_t size;
    atomic_size_t references;
} memory_object;

typedef struct object_table {
    pthread_mutex_t lock;
    void *tree; /* tsearch()'s */
} object_table;

/* Its bytes are not initialised, and the caller has its one reference. NULL if there is no room. */
memory_object *memory_object_create(const char *name, size_t size);

void memory_object_release(memory_object *object);

void object_table_init(object_table *table);

void object_table_destroy(object_table *table);

/* Takes a reference of its own. FLASHSTORE_EXISTS if the name is taken. */
MUST_CHECK flashstore_status object_table_add(object_table *table, memory_object *object);

/* A reference for the caller, or NULL. */
memory_object *object_table_find(object_table *table, const char *name);

void object_table_remove(object_table *table, const char *name);

/* A malloc'ed array of references to the objects whose names start with `prefix`. */
MUST_CHECK flashstore_status object_table_select(object_table *table, const char *prefix,
                                                 memory_object ***objects, size_t *count);

#endif
