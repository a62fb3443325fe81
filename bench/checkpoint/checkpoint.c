#include "checkpoint/checkpoint.h"

#include "checkpoint/trial.h"
#include "fatal.h"
#include "units.h"

uint64_t checkpoint_part_bytes(const bench *self)
{
    return min_u64(self->options.size_bytes, 8 * GB);
}

flashstore_lineage *checkpoint_open_lineage(flashstore *store, span state)
{
    flashstore_lineage *lineage;
    flashstore_region region = {.name = CHECKPOINT_REGION, .base = state.base, .size = state.size};
    MUST(flashstore_lineage_open(store, "bench", &lineage));
    MUST(flashstore_region_add(lineage, &region));
    return lineage;
}

static const char *const rows[] = {
    "ring-out",        "ring-back",    "save-ready",
    "save-cold",       "save-steady",  "restore-cold",
    "restore-changed", "delta-time",   "delta-bytes",
    "memory-gpu",      "memory-host",  "regions-save",
    "regions-restore", "small-memory", "small-save",
    "small-restore",   "page-gpu",     "page-host",
    "disk-save",       "disk-restore", NULL,
};

static void run(bench *self)
{
    /* First, since it needs the most room: a lack of it should show at once. */
    measure_files(self);
    measure_steady_saves(self);
    measure_regions(self);
    measure_small_buffers(self);
    measure_page_cost(self);
    measure_ring(self);
    measure_disk(self);
}

const benchmark checkpoint_benchmark = {
    .name = "checkpoint",
    .summary = "save and restore seeded, unique state, and compare every restored byte",
    .rows = rows,
    .gpu_size_bytes = 64 * GB,
    .host_size_bytes = 2 * GIB,
    .runs = 3,
    .run = run,
    .serve_call = trial_serve,
};
