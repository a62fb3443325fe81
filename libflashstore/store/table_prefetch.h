/* Reads the tables of the packs that were saved with a large manifest, while the caller reads that
 * manifest. Its hints would name the same tables, but only once all of it is read. */
#ifndef LIBFLASHSTORE_STORE_TABLE_PREFETCH_H
#define LIBFLASHSTORE_STORE_TABLE_PREFETCH_H

#include <pthread.h>

#include "libflashstore/store/catalog_access.h"
#include "support/cancel.h"

typedef struct table_prefetch {
    flashstore *store;
    object_reference manifest;
    cancel_scope *scope;
    pthread_t thread;
    bool has_thread;
} table_prefetch;

/* It acts only on tmpfs, where the tables are a noticeable part of a restore.
 * Whatever fails is left for the restore to meet. */
void table_prefetch_start(table_prefetch *self, flashstore *store,
                          const object_reference *manifest);

void table_prefetch_finish(table_prefetch *self);

#endif
