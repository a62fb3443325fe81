/* RocksDB's C API, found at run time: linked, it would slow the start of every program, and be
 * needed by those that never use it. Thread-safe. */
#ifndef BACKENDS_STORAGE_ROCKSDB_API_H
#define BACKENDS_STORAGE_ROCKSDB_API_H

#include <rocksdb/c.h>

#include "support/error.h"

#define ROCKS_FUNCTIONS(X)                                                                         \
    X(close)                                                                                       \
    X(column_family_handle_destroy)                                                                \
    X(compact_range_cf)                                                                            \
    X(create_iterator)                                                                             \
    X(disable_file_deletions)                                                                      \
    X(enable_file_deletions)                                                                       \
    X(flush_cf)                                                                                    \
    X(flushoptions_create)                                                                         \
    X(flushoptions_destroy)                                                                        \
    X(flushoptions_set_wait)                                                                       \
    X(free)                                                                                        \
    X(get_latest_sequence_number)                                                                  \
    X(get_options_from_string)                                                                     \
    X(get_pinned_cf)                                                                               \
    X(iter_destroy)                                                                                \
    X(iter_get_error)                                                                              \
    X(iter_key)                                                                                    \
    X(iter_next)                                                                                   \
    X(iter_seek)                                                                                   \
    X(iter_valid)                                                                                  \
    X(iter_value)                                                                                  \
    X(list_column_families)                                                                        \
    X(list_column_families_destroy)                                                                \
    X(open_column_families)                                                                        \
    X(open_for_read_only_column_families)                                                          \
    X(options_create)                                                                              \
    X(options_destroy)                                                                             \
    X(options_set_info_log_level)                                                                  \
    X(options_set_max_open_files)                                                                  \
    X(pinnableslice_destroy)                                                                       \
    X(pinnableslice_value)                                                                         \
    X(property_int)                                                                                \
    X(readoptions_create)                                                                          \
    X(readoptions_destroy)                                                                         \
    X(readoptions_set_iterate_upper_bound)                                                         \
    X(readoptions_set_verify_checksums)                                                            \
    X(write)                                                                                       \
    X(writebatch_clear)                                                                            \
    X(writebatch_create)                                                                           \
    X(writebatch_delete)                                                                           \
    X(writebatch_delete_cf)                                                                        \
    X(writebatch_destroy)                                                                          \
    X(writebatch_put)                                                                              \
    X(writebatch_put_cf)                                                                           \
    X(writeoptions_create)                                                                         \
    X(writeoptions_destroy)                                                                        \
    X(writeoptions_disable_WAL)                                                                    \
    X(writeoptions_set_sync)

typedef struct rocks_functions {
#define DECLARE(name) __typeof__(rocksdb_##name) *(name);
    ROCKS_FUNCTIONS(DECLARE)
#undef DECLARE
} rocks_functions;

/* Complete once rocks_load() has succeeded. */
extern rocks_functions rocks;

/* Fails in the forked child of a process that had loaded it, where RocksDB would wait for ever for
 * threads that are gone. */
MUST_CHECK flashstore_status rocks_load(void);

/* Whether this process is such a child. */
bool rocks_is_inherited(void);

/* `error` is what a call left in its last argument, and is freed. Unless it is NULL, fails with
 * "cannot <formatted>: <RocksDB's reason>" and the status that fits the reason. */
MUST_CHECK flashstore_status rocks_check(char *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
