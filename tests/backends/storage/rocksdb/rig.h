/* What the tests of the RocksDB backend share. The database is "db" in a test's scratch folder. */
#ifndef TESTS_BACKENDS_STORAGE_ROCKSDB_RIG_H
#define TESTS_BACKENDS_STORAGE_ROCKSDB_RIG_H

#include "tests/backends/child.h"
#include "tests/backends/scratch_files.h"
#include "tests/backends/storage/blocking.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

flashstore_storage open_database(const char *folder);

/* "packs/<number>", valid until the thread's next call. */
const char *pack_name(size_t number);

/* Puts pack_name(i), of `size` + i bytes, for each i under `count`, all at once. */
void put_together(const flashstore_storage *storage, size_t count, size_t size);

/* The number, and the length, of the database's files that match, such as "*.blob". */
size_t count_matching(const char *folder, const char *pattern);
size_t bytes_matching(const char *folder, const char *pattern);

/* What they take, with those that are deleted but still open in this process. */
size_t bytes_taken(const char *folder);

/* A counter of /proc/self/io, such as "wchar". Skips the test if there is none. */
size_t io_counter(const char *name);

/* Runs a shell command in the folder. */
void run_in(const char *folder, const char *command);

#endif
