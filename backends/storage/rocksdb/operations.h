/* A storage's operations, as sys/storage.h has them, but blocking. The request has been checked.
 * Thread-safe. */
#ifndef BACKENDS_STORAGE_ROCKSDB_OPERATIONS_H
#define BACKENDS_STORAGE_ROCKSDB_OPERATIONS_H

#include "backends/storage/rocksdb/connection.h"

typedef flashstore_status operation_fn(connection *open, flashstore_request *request);

MUST_CHECK operation_fn rocks_put, rocks_read, rocks_list, rocks_remove;

#endif
