/* A process's one hold on a database, which all its storages at that path share. It connects when a
 * request needs it: to read, until one has to write; and afresh after a write has failed, since
 * RocksDB then refuses all others. Thread-safe. */
#ifndef BACKENDS_STORAGE_ROCKSDB_DATABASE_H
#define BACKENDS_STORAGE_ROCKSDB_DATABASE_H

#include "backends/storage/rocksdb/operations.h"

typedef struct database database;

/* Touches no file. */
MUST_CHECK flashstore_status database_hold(const char *path, database **held);

/* The last holder closes it. In a forked child it does nothing. */
void database_release(database *held);

const char *database_path(const database *held);

/* FLASHSTORE_NOT_FOUND, without a call to `operation`, if there is no database. */
MUST_CHECK flashstore_status database_read(database *held, operation_fn *operation,
                                           flashstore_request *request);

/* Creates the database if there is none. */
MUST_CHECK flashstore_status database_write(database *held, operation_fn *operation,
                                            flashstore_request *request);

#endif
