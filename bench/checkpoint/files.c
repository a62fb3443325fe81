/* Each run measures the ceilings and then two stores, one after another, so that all three meet the
 * same conditions. The second is restored once, because a first read of tmpfs is the slowest. */
#include "ceilings.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/trial.h"
#include "units.h"

typedef struct figures {
    ceilings plain;
    series save_ready, save_cold, restore_cold, restore_changed;
    series pass, delta_time, delta_bytes, changed_bytes;
    series gpu_memory, host_memory;
    trial_result most; /* memory, over the current run's trials */
} figures;

static trial_result run_trial(bench *self, figures *all, trial_plan plan)
{
    plan.size_bytes = self->options.size_bytes;
    trial_result result = trial_run(self, plan);
    all->most.gpu_bytes = max_u64(all->most.gpu_bytes, result.gpu_bytes);
    all->most.host_bytes = max_u64(all->most.host_bytes, result.host_bytes);
    return result;
}

static void add_rate(const bench *self, series *rates, double seconds)
{
    series_add(rates, gigabytes_per_second(self->options.size_bytes, seconds));
}

static bool wants_delta(const bench *self, const figures *all)
{
    return bench_wants(self, &all->delta_time) || bench_wants(self, &all->delta_bytes) ||
           bench_wants(self, &all->restore_changed) || bench_wants(self, &all->host_memory) ||
           (bench_wants(self, &all->gpu_memory) && self->platform->is_gpu);
}

static bool wants_cold_store(const bench *self, const figures *all)
{
    return bench_wants(self, &all->save_cold) || bench_wants(self, &all->restore_cold) ||
           wants_delta(self, all);
}

static void measure_ready_store(bench *self, figures *all)
{
    trial_result saved = run_trial(self, all, (trial_plan){.save = true, .prepare = true});
    add_rate(self, &all->save_ready, saved.save_seconds);
}

static void measure_cold_store(bench *self, figures *all)
{
    bool delta = wants_delta(self, all);
    trial_result saved = run_trial(self, all, (trial_plan){.save = true, .delta = delta});
    add_rate(self, &all->save_cold, saved.save_seconds);
    trial_result restored = run_trial(self, all, (trial_plan){.restore = true, .delta = delta});
    add_rate(self, &all->restore_cold, restored.restore_seconds);
    if (!delta)
        return;
    series_add(&all->pass, saved.pass_seconds);
    series_add(&all->delta_time, saved.delta_save_seconds);
    series_add(&all->changed_bytes, (double)saved.delta_changed_bytes / MIB);
    series_add(&all->delta_bytes, (double)saved.delta_written_bytes / MIB);
    series_add(&all->restore_changed, restored.delta_restore_seconds);
    if (self->platform->is_gpu)
        series_add(&all->gpu_memory, (double)all->most.gpu_bytes / MIB);
    series_add(&all->host_memory, (double)all->most.host_bytes / MIB);
}

static void report(bench *self, const figures *all)
{
    bool on_gpu = self->platform->is_gpu;
    uint64_t size = self->options.size_bytes;
    const row rows[] = {
        {&all->save_ready, &all->plain.save, {RATIO_AT_LEAST, 0.92, ON_GPU}, size, NULL},
        {&all->save_cold, &all->plain.save, {RATIO_AT_LEAST, 0.92, ON_GPU}, size, NULL},
        {&all->restore_cold, &all->plain.restore, {RATIO_AT_LEAST, 0.8, ON_GPU}, size, NULL},
        {&all->restore_changed, &all->pass, {0}, size, NULL},
        {&all->delta_time, &all->pass, {AT_MOST, 0.12, ON_GPU}, size, NULL},
        {&all->delta_bytes, &all->changed_bytes, {RATIO_AT_MOST, 1.01, ANYWHERE}, size, NULL},
        {&all->gpu_memory, NULL, memory_target(512 * MIB, GPU_BYTES_A_PAGE, size), size, NULL},
        {&all->host_memory, NULL,
         memory_target((on_gpu ? 2560 : 512) * MIB, HOST_BYTES_A_PAGE, size), size, NULL},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        bench_report(self, rows[i]);
}

void measure_files(bench *self)
{
    figures all = {
        .plain = ceilings_empty(),
        .save_ready = {"save-ready", "GB/s"},
        .save_cold = {"save-cold", "GB/s"},
        .restore_cold = {"restore-cold", "GB/s"},
        .restore_changed = {"restore-changed", "s"},
        .pass = {"one read of the state", "s"},
        .delta_time = {"delta-time", "s"},
        .delta_bytes = {"delta-bytes", "MiB"},
        .changed_bytes = {"the changed pages", "MiB"},
        .gpu_memory = {"memory-gpu", "MiB"},
        .host_memory = {"memory-host", "MiB"},
    };
    if (!bench_wants(self, &all.save_ready) && !wants_cold_store(self, &all))
        return;
    uint64_t size = self->options.size_bytes;
    scratch_require_room(&self->scratch, size);
    /* A state that does not fit should fail now, not after the warm-up. */
    self->platform->release(self->platform->allocate(size));
    warm_up_memory(self, size);

    for (unsigned run = 0; run < self->options.runs; run++) {
        all.most = (trial_result){0};
        ceilings_measure(self, size, &all.plain);
        if (bench_wants(self, &all.save_ready))
            measure_ready_store(self, &all);
        if (wants_cold_store(self, &all))
            measure_cold_store(self, &all);
    }
    report(self, &all);
}
