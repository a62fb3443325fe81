/* RocksDB as a program would use it without flashstore: a value for each page, on all cores, with
 * blob files, no compression, and otherwise its defaults for that many cores. Each function opens
 * and closes the database. */
#ifndef BENCH_STORAGE_PLAIN_ROCKSDB_H
#define BENCH_STORAGE_PLAIN_ROCKSDB_H

#include "platform/platform.h"

/* Makes the values durable once, at the end: by syncing the log, or without one by flushing. */
void plain_rocksdb_put(const char *folder, span state, bool with_log);

void plain_rocksdb_get(const char *folder, span state, bool with_checksums);

#endif
