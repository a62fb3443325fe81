/* How many connections a save and a restore keep busy, when each of them is slow. */
#include "storage/remote.h"
#include "units.h"

#define CONNECTION_BYTES_PER_SECOND 10e6

typedef struct figures {
    step_kind kind;
    series busy, requests, rate;
} figures;

void measure_connections(remote *s3)
{
    bench *self = s3->bench;
    if (!bench_wants_any(self, (const char *[]){CONNECTION_ROWS, NULL}))
        return;
    uint64_t size = 2 * self->options.size_bytes;
    figures ways[] = {{.kind = STEP_SAVE,
                       .busy = {"capped-save-busy", "connections"},
                       .requests = {"capped-save-requests", "a GiB"},
                       .rate = {"speed", "GB/s"}},
                      {.kind = STEP_RESTORE,
                       .busy = {"capped-restore-busy", "connections"},
                       .requests = {"capped-restore-requests", "a GiB"},
                       .rate = {"speed", "GB/s"}}};
    for (unsigned run = 0; run < self->options.runs; run++) {
        remote_make_room(s3);
        step plan = {.location = remote_create_store(s3, text_of("capped-%u", run).text, 0),
                     .lineage = "bench",
                     .size_bytes = size,
                     .seed = STORAGE_SEED,
                     .on_gpu = self->platform->is_gpu};
        for (figures *way = ways; way < ways + 2; way++) {
            plan.kind = way->kind;
            remote_result cost = remote_measure(s3, plan, CONNECTION_BYTES_PER_SECOND);
            series_add(&way->busy, cost.traffic.busy_seconds / cost.step.seconds);
            series_add(&way->requests, (double)cost.traffic.requests * GIB / (double)size);
            series_add(&way->rate, gigabytes_per_second(size, cost.step.seconds));
        }
    }
    for (const figures *way = ways; way < ways + 2; way++) {
        bench_report(self, (row){&way->busy, NULL, {AT_LEAST, 32, ANYWHERE}, size, &way->rate});
        bench_report(self, (row){&way->requests, NULL, {AT_MOST, 80, ANYWHERE}, size, NULL});
    }
}
