/* Each generation's pages are written once pre-copy is over, so that its commit has all of them to
 * store. A commit lasts from the end of the cut until flashstore_checkpoint_commit() returns. */
#include "chain/chain.h"

#include <stdlib.h>

#include "ceilings.h"
#include "checkpoint/checkpoint.h"
#include "fatal.h"
#include "live.h"
#include "parts.h"
#include "state.h"
#include "units.h"

/* The warm-up's files are deleted for this many generations at a time, so that the last commits
 * find memory as freshly freed as the first ones do. */
#define GENERATIONS_A_DELETION 20

#define ROWS "commit-late", "restore-cold", "restore-ready"

static uint64_t generation_bytes(const bench *self)
{
    return state_pages_to_change((span){.size = self->options.size_bytes}) * PAGE_BYTES;
}

static double time_commit(changing_state *record, flashstore_lineage *lineage, unsigned generation)
{
    flashstore_checkpoint *checkpoint = live_begin_and_wait(lineage);
    size_t count = state_pages_to_change(record->state);
    if (generation > 1) {
        uint32_t *pages = state_draw_pages(record->state, 0, generation);
        changing_state_write(record, pages, count);
        free(pages);
    }
    MUST(flashstore_checkpoint_cut(checkpoint, record->platform->stream()));
    double start = now_seconds();
    MUST(flashstore_checkpoint_commit(checkpoint, NULL));
    double milliseconds = (now_seconds() - start) * 1e3;
    live_require_sealed(lineage, count);
    return milliseconds;
}

/* The mean of `count` commits, which it also prints. `commits` is indexed by generation. */
static series summarize(const char *name, const double *commits, unsigned first, unsigned count,
                        double *worst)
{
    double sum = 0;
    *worst = 0;
    for (unsigned generation = first; generation < first + count; generation++) {
        sum += commits[generation];
        *worst = commits[generation] > *worst ? commits[generation] : *worst;
    }
    fprintf(stderr, "  commits %u to %u: mean %.3f ms, worst %.3f ms\n", first, first + count - 1,
            sum / count, *worst);
    return (series){name, "ms", 1, {sum / count}};
}

static void grow_chain(bench *self, changing_state *record, flashstore_lineage *lineage)
{
    unsigned last = self->options.generations, tenth = last / 10;
    double *commits = must_allocate(last + 1, sizeof *commits), worst;
    for (unsigned generation = 2; generation <= last; generation++) {
        if (generation % GENERATIONS_A_DELETION == 2)
            scratch_free_some_space(&self->scratch,
                                    GENERATIONS_A_DELETION * generation_bytes(self));
        commits[generation] = time_commit(record, lineage, generation);
        if (generation % tenth == 0 && generation > tenth && generation < last)
            summarize(NULL, commits, generation - tenth + 1, tenth, &worst);
    }
    live_print_stats(lineage);

    series early = summarize("the first tenth's mean", commits, 2, tenth, &worst);
    series late = summarize("commit-late", commits, last - tenth + 1, tenth, &worst);
    const series detail = {"the last tenth's worst", "ms", 1, {worst}};
    const target goal = {RATIO_AT_MOST, 1.25, ANYWHERE};
    bench_report(self, (row){&late, &early, goal, record->state.size, &detail});
    free(commits);
}

static void measure_chain(bench *self)
{
    changing_state record = changing_state_create(self->platform, self->options.size_bytes);
    scratch_start_afresh(&self->scratch);
    flashstore *store = scratch_open_store(&self->scratch, (flashstore_options){0});
    flashstore_lineage *lineage = checkpoint_open_lineage(store, record.state);
    scratch_free_some_space(&self->scratch, record.state.size);
    time_commit(&record, lineage, 1);
    grow_chain(self, &record, lineage);
    flashstore_lineage_close(lineage);
    flashstore_close(store);
    measure_restores(self, &record);
    changing_state_destroy(&record);
}

static const char *const rows[] = {ROWS, NULL};
static const part parts[] = {{.measure = measure_chain, .rows = {ROWS}}, {0}};

static void run(bench *self)
{
    uint64_t bytes = self->options.size_bytes + self->options.generations * generation_bytes(self);
    scratch_require_room(&self->scratch, bytes);
    warm_up_memory(self, bytes);
    parts_run(self, parts);
}

static void serve_call(void)
{
    parts_serve(parts);
}

const benchmark chain_benchmark = {
    .name = "chain",
    .summary = "commit many generations, 1% of the pages apart, and restore the first and the last",
    .rows = rows,
    .gpu_size_bytes = 4 * GB,
    .host_size_bytes = 128 * MIB,
    .runs = 5,
    .run = run,
    .serve_call = serve_call,
};
