#include "storage/storage.h"

#include <stdarg.h>
#include <sys/mman.h>

#include <flashstore/sys/storage.h>

#include "fatal.h"
#include "storage/step.h"
#include "units.h"

void storage_skip_all(bench *self, const char *const *rows, const char *reason)
{
    for (; *rows; rows++)
        bench_skip(self, *rows, reason);
}

const char *storage_why_unavailable(const char *location)
{
    flashstore_storage storage = {.struct_size = sizeof storage};
    flashstore_status status = flashstore_storage_open(location, &storage);
    if (status == FLASHSTORE_UNSUPPORTED)
        return flashstore_error_message();
    MUST(status);
    flashstore_storage_close(&storage);
    return NULL;
}

flashstore *storage_open_store(const scratch *folder, const char *location)
{
    flashstore *store;
    flashstore_options settings = {.struct_size = sizeof settings, .authority = folder->authority};
    MUST(flashstore_open(location, &settings, &store));
    return store;
}

void storage_warm_memory(uint64_t bytes)
{
    size_t size = 2 * bytes;
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED)
        fatal("out of memory");
    munmap(memory, size);
}

long_text text_of(const char *format, ...)
{
    long_text made;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof made.text)
        fatal("%.60s...: the path is too long", made.text);
    return made;
}

static const char *const rows[] = {S3_TRANSFER_ROWS, REMOTE_ROWS,  ROCKSDB_ROWS,
                                   "gc-files",       "gc-rocksdb", NULL};

static void run(bench *self)
{
    /* The transfers keep the files, a restored copy, and five copies on the server. The stores of
     * many pages take about two, and two more for each run. */
    uint64_t copies = max_u64(7, 2 + 2 * self->options.runs);
    scratch_require_room(&self->scratch, copies * self->options.size_bytes);
    measure_s3_transfers(self);
    measure_remote_stores(self);
    measure_rocksdb(self);
    measure_gc(self);
}

const benchmark storage_benchmark = {
    .name = "storage",
    .summary = "S3 beside its peers and behind a slow network, RocksDB beside plain use, and gc",
    .rows = rows,
    .gpu_size_bytes = GIB,
    .host_size_bytes = GIB,
    .runs = 3,
    .run = run,
    .serve_call = step_serve,
};
