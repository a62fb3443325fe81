/* One opening of a RocksDB database. Thread-safe between opening and closing. */
#ifndef BACKENDS_STORAGE_ROCKSDB_CONNECTION_H
#define BACKENDS_STORAGE_ROCKSDB_CONNECTION_H

#include <pthread.h>
#include <stdatomic.h>

#include "backends/storage/rocksdb/api.h"
#include "backends/storage/rocksdb/home.h"
#include "backends/storage/rocksdb/layout.h"

typedef enum write_manner {
    WRITE_SYNCED,
    WRITE_LOGGED,   /* durable after the next synced write, and before any later flush */
    WRITE_UNLOGGED, /* durable once its family is flushed */
    WRITE_MANNERS
} write_manner;

typedef struct connection {
    const char *path;
    home_anchor anchor;
    bool writable;
    rocksdb_t *handle;
    rocksdb_column_family_handle_t *families[FAMILIES];
    rocksdb_readoptions_t *checked, *unchecked; /* by RocksDB's own checksums */
    rocksdb_writeoptions_t *manners[WRITE_MANNERS];
    rocksdb_flushoptions_t *waiting;

    uint64_t opening; /* and `numbers`, for new entries */
    atomic_uint_fast64_t numbers;
    atomic_uint_fast64_t large_puts;
    pthread_mutex_t lanes[LANES]; /* held while an object is written and flushed */
    pthread_mutex_t purging;
    atomic_uint_fast64_t removed_index_bytes; /* since the index was last compacted */
} connection;

/* The caller holds the folder's lock, and keeps `path`. A writer creates the database if there is
 * none; a reader then gets NULL. Neither touches files that are not a database of ours. */
MUST_CHECK flashstore_status connection_open(const char *path, bool writable, connection **opened);

/* Drops what is neither logged nor flushed. */
void connection_close(connection *open);

#endif
