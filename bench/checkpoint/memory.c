/* Memory does not vary between runs as time does, so these rows are measured once. */
#include "checkpoint/checkpoint.h"
#include "checkpoint/trial.h"
#include "raw_uring.h"
#include "units.h"

/* The least that the library takes, for the GPU and the host alike. */
#define SMALLEST_BUFFER_BYTES (64 * MIB)

target memory_target(uint64_t buffer_bytes, uint64_t bytes_a_page, uint64_t state_bytes)
{
    uint64_t bytes = buffer_bytes + bytes_a_page * pieces_in(state_bytes, PAGE_BYTES);
    return (target){AT_MOST, (double)bytes / MIB, ANYWHERE};
}

void measure_small_buffers(bench *self)
{
    series memory = {.name = "small-memory", .unit = "MiB"};
    series save = {.name = "small-save", .unit = "GB/s"};
    series restore = {.name = "small-restore", .unit = "GB/s"};
    if (!bench_wants(self, &memory) && !bench_wants(self, &save) && !bench_wants(self, &restore))
        return;
    uint64_t size = checkpoint_part_bytes(self);
    scratch_require_room(&self->scratch, size);
    raw_rates raw = raw_rates_empty();
    raw_uring_warm_up(self, size);
    raw_uring_measure(self, size, &raw);

    bool on_gpu = self->platform->is_gpu;
    trial_plan plan = {.size_bytes = size, .save = true, .restore = true, .prepare = true};
    *(on_gpu ? &plan.gpu_buffer_bytes : &plan.host_buffer_bytes) = SMALLEST_BUFFER_BYTES;
    trial_result result = trial_run(self, plan);
    series_add(&memory, (double)(on_gpu ? result.gpu_bytes : result.host_bytes) / MIB);
    series_add(&save, gigabytes_per_second(size, result.save_seconds));
    series_add(&restore, gigabytes_per_second(size, result.restore_seconds));

    target limit = memory_target(SMALLEST_BUFFER_BYTES, GPU_BYTES_A_PAGE, size);
    limit.scope = ON_GPU;
    bench_report(self, (row){.measured = &memory, .target = limit, .bytes = size});
    bench_report(self, (row){.measured = &save, .ceiling = &raw.write, .bytes = size});
    bench_report(self, (row){.measured = &restore, .ceiling = &raw.read, .bytes = size});
}

static double slope(uint64_t few_bytes, uint64_t many_bytes, uint64_t more_pages)
{
    return ((double)many_bytes - (double)few_bytes) / (double)more_pages;
}

void measure_page_cost(bench *self)
{
    series gpu = {.name = "page-gpu", .unit = "bytes a page"};
    series host = {.name = "page-host", .unit = "bytes a page"};
    if (!bench_wants(self, &gpu) && !bench_wants(self, &host))
        return;
    /* Small pages give many from little state. Small host buffers are all in use at both sizes, so
     * that they cancel out. */
    trial_plan plan = {.size_bytes = smaller(self->options.size_bytes, 4 * GIB),
                       .save = true,
                       .restore = true,
                       .prepare = true,
                       .page_bytes = SIZE_STEP_BYTES,
                       .host_buffer_bytes = SMALLEST_BUFFER_BYTES};
    uint64_t size = plan.size_bytes, many_pages = size / plan.page_bytes,
             few_pages = many_pages / 4;
    scratch_require_room(&self->scratch, size + size / 32);
    trial_result many = trial_run(self, plan);
    plan.size_bytes = few_pages * plan.page_bytes;
    trial_result few = trial_run(self, plan);

    if (self->platform->is_gpu)
        series_add(&gpu, slope(few.gpu_bytes, many.gpu_bytes, many_pages - few_pages));
    series_add(&host, slope(few.host_bytes, many.host_bytes, many_pages - few_pages));
    bench_report(self, (row){&gpu, NULL, {AT_MOST, GPU_BYTES_A_PAGE, ON_GPU}, size, NULL});
    bench_report(self, (row){&host, NULL, {AT_MOST, HOST_BYTES_A_PAGE, ANYWHERE}, size, NULL});
}
