/* The gets read what the puts without a log have left, so that they have no log to replay. */
#include "storage/step.h"
#include "units.h"

static const char *const rocksdb_rows[] = {ROCKSDB_ROWS, NULL};

typedef struct figures {
    series save, restore, written;
    series puts, gets, unlogged_puts, unchecked_gets, plain_written;
} figures;

static uint64_t add_rate(const bench *self, series *rates, step_kind kind)
{
    bool is_ours = kind == STEP_SAVE || kind == STEP_RESTORE;
    step plan = {.kind = kind,
                 .location = text_of("rocksdb://%s", self->scratch.files),
                 .lineage = "bench",
                 .size_bytes = self->options.size_bytes,
                 .seed = STORAGE_SEED,
                 .on_gpu = is_ours && self->platform->is_gpu};
    step_result result = step_run(self, plan);
    series_add(rates, gigabytes_per_second(self->options.size_bytes, result.seconds));
    return result.written_bytes;
}

/* `written` may be NULL. */
static void write_afresh(const bench *self, series *rates, step_kind kind, series *written)
{
    scratch_start_afresh(&self->scratch);
    scratch_free_space(&self->scratch);
    uint64_t bytes = add_rate(self, rates, kind);
    if (written && bytes > 0)
        series_add(written, (double)bytes / (double)self->options.size_bytes);
}

void measure_rocksdb(bench *self)
{
    if (!bench_wants_any(self, rocksdb_rows))
        return;
    const char *skip_reason =
        storage_why_unavailable(text_of("rocksdb://%s", self->scratch.files).text);
    if (skip_reason) {
        storage_skip_all(self, rocksdb_rows, skip_reason);
        return;
    }
    figures all = {.save = {"rocksdb-save", "GB/s"},
                   .restore = {"rocksdb-restore", "GB/s"},
                   .written = {"rocksdb-written", "bytes a byte"},
                   .puts = {"plain puts", "GB/s"},
                   .gets = {"plain gets", "GB/s"},
                   .unlogged_puts = {"plain puts with no log", "GB/s"},
                   .unchecked_gets = {"plain gets with no checksums", "GB/s"},
                   .plain_written = {"plain puts'", "bytes a byte"}};
    for (unsigned run = 0; run < self->options.runs; run++) {
        write_afresh(self, &all.puts, STEP_PLAIN_PUT, &all.plain_written);
        write_afresh(self, &all.unlogged_puts, STEP_UNLOGGED_PUT, NULL);
        add_rate(self, &all.gets, STEP_PLAIN_GET);
        add_rate(self, &all.unchecked_gets, STEP_UNCHECKED_GET);
        write_afresh(self, &all.save, STEP_SAVE, &all.written);
        add_rate(self, &all.restore, STEP_RESTORE);
    }
    uint64_t size = self->options.size_bytes;
    const target speed = {RATIO_AT_LEAST, 0.8, ANYWHERE}, wear = {AT_MOST, 2.2, ANYWHERE};
    bench_report(self, (row){&all.save, &all.puts, speed, size, &all.unlogged_puts});
    bench_report(self, (row){&all.restore, &all.gets, speed, size, &all.unchecked_gets});
    bench_report(self, (row){&all.written, &all.plain_written, wear, size, NULL});
    if (all.written.count == 0)
        bench_skip(self, all.written.name, "this kernel has no /proc/self/io");
}
