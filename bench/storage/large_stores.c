/* What a new process pays for the size of a store on S3: in packs, in pages and in snapshots. */
#include <inttypes.h>

#include <flashstore/lineage.h>

#include "fatal.h"
#include "storage/remote.h"
#include "units.h"

enum {
    PACKS = 3000,
    SNAPSHOTS = 1000,
    SHORT_PAGE_BYTES = 16,
    SMALLER_STORE_PAGES = 1000000,
    SMALLER_STORE_SAVES = 10,
    GROWTH = 10,
    FIRST_NEW_SEED = 1 << 16 /* above those with which the stores are filled */
};

enum {
    SAVE,
    RESTORE,
    WAYS
};

/* A store, and what it costs to save 1 kB there and to restore it. */
typedef struct sample {
    long_text url;
    series requests[WAYS], time[WAYS], memory[WAYS];
} sample;

#define SAMPLE(save, restore)                                                                      \
    {                                                                                              \
        .requests = {{save "-requests", "requests"}, {restore "-requests", "requests"}},           \
        .time = {{save "-time", "s"}, {restore "-time", "s"}},                                     \
        .memory = {{save "-memory", "MiB"}, {restore "-memory", "MiB"}},                           \
    }

static void save_and_restore_a_little(const remote *s3, sample *store, unsigned run)
{
    for (int way = SAVE; way < WAYS; way++) {
        step plan = {.kind = way == SAVE ? STEP_SAVE : STEP_RESTORE,
                     .location = store->url,
                     .lineage = "bench",
                     .size_bytes = SMALL_STATE_BYTES,
                     .seed = FIRST_NEW_SEED + run};
        remote_result cost = remote_measure(s3, plan, 0);
        series_add(&store->requests[way], (double)cost.traffic.requests);
        series_add(&store->time[way], cost.step.seconds);
        series_add(&store->memory[way], (double)cost.step.host_bytes / MIB);
    }
}

void measure_many_packs(remote *s3)
{
    bench *self = s3->bench;
    if (!bench_wants_any(self, (const char *[]){MANY_PACKS_ROWS, NULL}))
        return;
    uint64_t packs = remote_scaled(s3, PACKS, 1);
    sample store = SAMPLE("packs-save", "packs-restore");
    store.url = remote_create_store(s3, "packs", packs);
    for (unsigned run = 0; run < self->options.runs; run++)
        save_and_restore_a_little(s3, &store, run);
    const series size = {"the store", "packs", 1, {(double)packs}};
    const target few = {AT_MOST, 50, ANYWHERE}, quick = {AT_MOST, 1.5, ANYWHERE};
    for (int way = SAVE; way < WAYS; way++) {
        bench_report(self, (row){&store.requests[way], NULL, few, SMALL_STATE_BYTES, &size});
        bench_report(self, (row){&store.time[way], NULL, quick, SMALL_STATE_BYTES, &size});
    }
}

/* The pages are real, but short: each is a whole region. */
static long_text create_store_of_pages(remote *s3, const char *name, uint64_t saves,
                                       uint64_t pages_a_save)
{
    long_text url = remote_create_store(s3, name, 1);
    span state = platform_host()->allocate(pages_a_save * SHORT_PAGE_BYTES);
    flashstore *store = storage_open_store(&s3->bench->scratch, url.text);
    flashstore_lineage *lineage;
    MUST(flashstore_lineage_open(store, "filler", &lineage));
    for (uint64_t page = 0; page < pages_a_save; page++) {
        char region_name[32];
        snprintf(region_name, sizeof region_name, "%" PRIu64, page);
        flashstore_region region = {.name = region_name,
                                    .base = state.base + page * SHORT_PAGE_BYTES,
                                    .size = SHORT_PAGE_BYTES};
        MUST(flashstore_region_add(lineage, &region));
    }
    for (uint64_t save = 0; save < saves; save++) {
        platform_host()->fill(state, save);
        MUST(flashstore_save(lineage, NULL, NULL));
    }
    flashstore_store_info info = {.struct_size = sizeof info};
    MUST(flashstore_stat(store, &info));
    if (info.pages < saves * pages_a_save)
        fatal("the store has only %" PRIu64 " pages", info.pages);
    fprintf(stderr, "  a store of %" PRIu64 " pages in %" PRIu64 " packs\n", info.pages,
            info.packs);
    flashstore_lineage_close(lineage);
    flashstore_close(store);
    platform_host()->release(state);
    return url;
}

static void save_new_pages(const remote *s3, long_text url, unsigned run, series *time)
{
    step plan = {.kind = STEP_SAVE,
                 .location = url,
                 .size_bytes = s3->bench->options.size_bytes,
                 .seed = 2 * FIRST_NEW_SEED + run,
                 .on_gpu = s3->bench->platform->is_gpu};
    snprintf(plan.lineage, sizeof plan.lineage, "new-%u", run);
    series_add(time, remote_measure(s3, plan, 0).step.seconds);
}

/* The stores take turns, so that both meet the same conditions. */
void measure_many_pages(remote *s3)
{
    bench *self = s3->bench;
    if (!bench_wants_any(self, (const char *[]){MANY_PAGES_ROWS, NULL}))
        return;
    remote_make_room(s3);
    uint64_t pages_a_save = remote_scaled(s3, SMALLER_STORE_PAGES / SMALLER_STORE_SAVES, 1);
    uint64_t saves = (uint64_t)GROWTH * SMALLER_STORE_SAVES;
    sample small = SAMPLE("a-tenth-save", "a-tenth-restore");
    sample large = SAMPLE("pages-save", "pages-restore");
    small.url = create_store_of_pages(s3, "small", SMALLER_STORE_SAVES, pages_a_save);
    large.url = create_store_of_pages(s3, "large", saves, pages_a_save);
    for (unsigned run = 0; run < self->options.runs; run++) {
        save_and_restore_a_little(s3, &small, run);
        save_and_restore_a_little(s3, &large, run);
    }
    const series size = {"the store", "million pages", 1, {(double)(saves * pages_a_save) / 1e6}};
    const target goal = {RATIO_AT_MOST, 1.5, ANYWHERE};
    uint64_t bytes = SMALL_STATE_BYTES;
    for (int way = SAVE; way < WAYS; way++) {
        bench_report(self, (row){&large.time[way], &small.time[way], goal, bytes, &size});
        bench_report(self, (row){&large.memory[way], &small.memory[way], goal, bytes, &size});
    }

    series into_large = {"pages-new", "s", 0, {0}}, into_empty = {"an empty store", "s", 0, {0}};
    for (unsigned run = 0; run < self->options.runs && bench_wants(self, &into_large); run++) {
        long_text empty = remote_create_store(s3, text_of("empty-%u", run).text, 0);
        save_new_pages(s3, empty, run, &into_empty);
        save_new_pages(s3, large.url, run, &into_large);
    }
    bench_report(self, (row){&into_large,
                             &into_empty,
                             {RATIO_AT_MOST, 1.25, ANYWHERE},
                             self->options.size_bytes,
                             &size});
}

/* Each run has a new store, since gc merges its packs. A restore then shows that it is whole. */
void measure_upkeep(remote *s3)
{
    bench *self = s3->bench;
    if (!bench_wants_any(self, (const char *[]){UPKEEP_ROWS, NULL}))
        return;
    uint64_t snapshots = remote_scaled(s3, SNAPSHOTS, 1);
    const step_kind kinds[] = {STEP_VERIFY, STEP_GC};
    series time[] = {{"upkeep-verify", "s", 0, {0}}, {"upkeep-gc", "s", 0, {0}}};
    series latencies[] = {{"its requests' latencies", "s", 0, {0}},
                          {"its requests' latencies", "s", 0, {0}}};
    for (unsigned run = 0; run < self->options.runs; run++) {
        step plan = {.location = remote_create_store(s3, text_of("upkeep-%u", run).text, snapshots),
                     .lineage = "bench",
                     .size_bytes = SMALL_STATE_BYTES,
                     .seed = snapshots};
        for (size_t i = 0; i < 2; i++) {
            plan.kind = kinds[i];
            remote_result cost = remote_measure(s3, plan, 0);
            series_add(&time[i], cost.step.seconds);
            series_add(&latencies[i], (double)cost.traffic.requests * REMOTE_LATENCY_SECONDS);
        }
        plan.kind = STEP_RESTORE;
        step_run(self, plan);
    }
    const series size = {"the store", "snapshots", 1, {(double)snapshots}};
    const target goal = {RATIO_AT_MOST, 1.0 / 8, ANYWHERE};
    for (size_t i = 0; i < 2; i++)
        bench_report(self, (row){&time[i], &latencies[i], goal, SMALL_STATE_BYTES, &size});
}
