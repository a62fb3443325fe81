/* The benchmark `storage`: what S3 and RocksDB cost, and how a store fares with age and size. */
#ifndef BENCH_STORAGE_STORAGE_H
#define BENCH_STORAGE_STORAGE_H

#include "benchmark.h"

#define STORAGE_SEED 1

extern const benchmark storage_benchmark;

/* The rows of each part. */
#define S3_TRANSFER_ROWS                                                                           \
    "s3-save", "s3-restore", "s3-save-cpu", "s3-restore-cpu", "libs3-save", "libs3-restore"
#define MANY_PACKS_ROWS                                                                            \
    "packs-save-requests", "packs-save-time", "packs-restore-requests", "packs-restore-time"
#define MANY_PAGES_ROWS                                                                            \
    "pages-save-time", "pages-save-memory", "pages-restore-time", "pages-restore-memory",          \
        "pages-new"
#define CONNECTION_ROWS                                                                            \
    "capped-save-busy", "capped-save-requests", "capped-restore-busy", "capped-restore-requests"
#define UPKEEP_ROWS "upkeep-verify", "upkeep-gc"
#define WRITER_ROWS "writers-slowest", "writers-requests", "writers-catalogs"
#define REMOTE_ROWS                                                                                \
    MANY_PACKS_ROWS, UPKEEP_ROWS, WRITER_ROWS, "requests-commit", MANY_PAGES_ROWS, CONNECTION_ROWS
#define ROCKSDB_ROWS "rocksdb-save", "rocksdb-restore", "rocksdb-written"

void measure_s3_transfers(bench *parent);
void measure_remote_stores(bench *parent);
void measure_rocksdb(bench *self);
void measure_gc(bench *self);

/* `rows` ends with NULL. */
void storage_skip_all(bench *self, const char *const *rows, const char *reason);

/* Why a storage at this location cannot be opened in this build, or NULL. It sends nothing. */
const char *storage_why_unavailable(const char *location);

/* Opens or creates a store, with the scratch folder's authority. */
flashstore *storage_open_store(const scratch *folder, const char *location);

/* Touches and frees more memory than a step that moves `bytes` will take, for the reason that
 * scratch.h gives. */
void storage_warm_memory(uint64_t bytes);

typedef struct long_text {
    char text[PATH_MAX + 256];
} long_text;

__attribute__((format(printf, 1, 2))) long_text text_of(const char *format, ...);

#endif
