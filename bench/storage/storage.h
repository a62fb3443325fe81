/* The benchmark `storage`: what S3 and RocksDB cost, and how a store fares with age and size. */
#ifndef BENCH_STORAGE_STORAGE_H
#define BENCH_STORAGE_STORAGE_H

#include "benchmark.h"

#define STORAGE_SEED 1

extern const benchmark storage_benchmark;

/* Each of these lists ends with NULL. */
extern const char *const s3_transfer_rows[], *const request_rows[], *const rocksdb_rows[];

void measure_s3_transfers(bench *parent);
void measure_requests(bench *self);
void measure_rocksdb(bench *self);
void measure_gc(bench *self);
void measure_opening(bench *self);

bool storage_wants_any(const bench *self, const char *const *rows);
void storage_skip_all(bench *self, const char *const *rows, const char *reason);

/* Why a storage at this location cannot be opened in this build, or NULL. It sends nothing. */
const char *storage_lack(const char *location);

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
