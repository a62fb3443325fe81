/* Storage in a RocksDB database. docs/backends.md says how it behaves. */
#ifndef BACKENDS_STORAGE_ROCKSDB_ROCKSDB_STORAGE_H
#define BACKENDS_STORAGE_ROCKSDB_ROCKSDB_STORAGE_H

#include <flashstore/sys/storage.h>

#include "support/error.h"

/* Fills all of `storage`. `path` is absolute, with its links resolved. The first put creates the
 * database; until then it is empty. FLASHSTORE_UNSUPPORTED if RocksDB is not in this build or not
 * installed. */
MUST_CHECK flashstore_status rocksdb_storage_open(const char *path, flashstore_storage *storage);

/* Whether this build has the backend. */
bool rocksdb_storage_built(void);

#endif
