#include "benchmark.h"

#include <stdlib.h>

#include <flashstore/system.h>

#include "fatal.h"
#include "process.h"
#include "units.h"

typedef struct job {
    const benchmark *chosen;
    bench bench;
} job;

bool bench_wants(const bench *self, const series *measured)
{
    return options_select(&self->options, measured->name);
}

bool bench_wants_any(const bench *self, const char *const *rows)
{
    while (*rows && !options_select(&self->options, *rows))
        rows++;
    return *rows;
}

static void add_row(bench *self, json_t *object)
{
    json_array_append_new(self->rows, object);
    if (self->after_row)
        self->after_row(self);
}

void bench_report(bench *self, row result)
{
    if (!bench_wants(self, result.measured) || result.measured->count == 0)
        return;
    if (result.target.scope == ON_GPU && !self->platform->is_gpu)
        result.target.kind = NO_TARGET;
    row_print(&result, stderr);
    row_print(&result, self->table);
    add_row(self, row_to_json(&result));
}

static void leave_out(bench *self, const char *name, const char *outcome, const char *reason)
{
    if (!options_select(&self->options, name))
        return;
    FILE *streams[] = {stderr, self->table};
    for (size_t i = 0; i < 2; i++)
        fprintf(streams[i], "%-23s %s: %s\n", name, outcome, reason);
    add_row(self, json_pack("{ss ss}", "name", name, outcome, reason));
}

void bench_skip(bench *self, const char *name, const char *reason)
{
    leave_out(self, name, "skipped", reason);
}

void bench_fail(bench *self, const char *name, const char *reason)
{
    self->has_failed_rows |= options_select(&self->options, name);
    leave_out(self, name, "failed", reason);
}

static void choose_platform(bench *self, const benchmark *chosen)
{
    self->platform = self->options.host ? NULL : platform_gpu();
    if (!self->platform)
        self->platform = platform_host();
    if (!self->options.size_bytes)
        self->options.size_bytes =
            self->platform->is_gpu ? chosen->gpu_size_bytes : chosen->host_size_bytes;
    if (!self->options.runs)
        self->options.runs = chosen->runs;
}

/* Starts the report: what is measured, and on what. */
static json_t *describe(bench *self)
{
    flashstore_system_info system = {.struct_size = sizeof system};
    flashstore_gpu_info gpu = {.struct_size = sizeof gpu};
    MUST(flashstore_describe_system(&system));
    if (self->platform->is_gpu)
        MUST(flashstore_describe_gpu(0, &gpu));

    const options *given = &self->options;
    FILE *streams[] = {stderr, self->table};
    for (size_t i = 0; i < 2; i++)
        fprintf(streams[i], "%s: %.4g GB on %s, %u threads, files in %s, medians of %u\n",
                given->benchmark, (double)given->size_bytes / 1e9,
                self->platform->is_gpu ? gpu.name : "the host", system.threads, given->directory,
                given->runs);
    json_t *report = json_pack(
        "{ss ss ss? si ss ss sI si sO}", "benchmark", given->benchmark, "version",
        flashstore_version(), "gpu", self->platform->is_gpu ? gpu.name : NULL, "threads",
        (int)system.threads, "host_hash", system.host_hash, "directory", given->directory, "bytes",
        (json_int_t)given->size_bytes, "runs", (int)given->runs, "rows", self->rows);
    if (!report)
        fatal("--dir must be valid UTF-8");
    return report;
}

span bench_allocate_ring(const bench *self)
{
    uint64_t slots = min_u64(RING_SLOTS, pieces_in(self->options.size_bytes, SLOT_BYTES));
    span ring = self->platform->allocate_ring(slots * SLOT_BYTES);
    platform_host()->fill(ring, 0);
    return ring;
}

static void measure(bench *self, const benchmark *chosen)
{
    self->ring = bench_allocate_ring(self);
    chosen->run(self);
    self->platform->release_ring(self->ring);
}

static void work(void *context)
{
    const benchmark *chosen = ((job *)context)->chosen;
    bench *self = &((job *)context)->bench;
    double start = now_seconds();
    char *table;
    size_t table_size;
    self->rows = json_array();
    self->table = open_memstream(&table, &table_size);
    if (!self->rows || !self->table)
        fatal("out of memory");

    choose_platform(self, chosen);
    json_t *report = describe(self);
    measure(self, chosen);
    fprintf(stderr, "done in %.0f s\n\n", now_seconds() - start);

    fclose(self->table);
    if (self->options.json) {
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(8));
        putchar('\n');
    } else {
        fputs(table, stdout);
    }
    if (fflush(stdout) != 0)
        fatal("cannot write the report: %m");
    free(table);
    json_decref(report);
    json_decref(self->rows);
    if (self->has_failed_rows)
        fatal("some rows failed");
}

int benchmark_run(const benchmark *chosen, const options *given)
{
    job supervised = {.chosen = chosen, .bench.options = *given};
    if (given->disk)
        scratch_create(&supervised.bench.disk, given->disk);
    scratch_create(&supervised.bench.scratch, given->directory);
    int status = process_supervise(work, &supervised);
    if (given->disk)
        scratch_remove(&supervised.bench.disk);
    scratch_remove(&supervised.bench.scratch);
    return status;
}
