/* Every restore fills poisoned memory, and is followed by a comparison of every byte. */
#include "chain/chain.h"
#include "checkpoint/checkpoint.h"
#include "fatal.h"
#include "state.h"
#include "units.h"

static flashstore *open_store(const bench *self)
{
    return scratch_open_store(&self->scratch,
                              (flashstore_options){.mode = FLASHSTORE_OPEN_EXISTING});
}

/* With `ready_store`, the time is that of the restore alone, on a new lineage handle that was
 * prepared. With NULL, it includes opening the store and the lineage. */
static double time_restore(const bench *self, const changing_state *record, flashstore *ready_store,
                           uint64_t generation)
{
    changing_state_erase(record);
    double start = now_seconds();
    flashstore *store = ready_store ? ready_store : open_store(self);
    flashstore_lineage *lineage = checkpoint_open_lineage(store, record->state);
    if (ready_store) {
        MUST(flashstore_lineage_prepare(lineage));
        start = now_seconds();
    }
    MUST(flashstore_restore(lineage, generation, NULL));
    double milliseconds = (now_seconds() - start) * 1e3;

    flashstore_lineage_close(lineage);
    if (!ready_store)
        flashstore_close(store);
    if (generation == 1)
        state_verify(self->platform, record->state, CHANGING_STATE_FIRST_SEED);
    else
        changing_state_verify(record);
    return milliseconds;
}

static void measure_pair(bench *self, const changing_state *record, const char *name, bool ready,
                         target goal)
{
    series last = {.name = name, .unit = "ms"}, first = {.name = "generation 1", .unit = "ms"};
    if (!bench_wants(self, &last))
        return;
    flashstore *store = ready ? open_store(self) : NULL;
    for (unsigned run = 0; run < self->options.runs; run++) {
        series_add(&last, time_restore(self, record, store, self->options.generations));
        series_add(&first, time_restore(self, record, store, 1));
    }
    flashstore_close(store);
    bench_report(self, (row){&last, &first, goal, record->state.size, NULL});
}

void measure_restores(bench *self, const changing_state *record)
{
    measure_pair(self, record, "restore-cold", false, (target){RATIO_AT_MOST, 1.5, ANYWHERE});
    measure_pair(self, record, "restore-ready", true, (target){0});
}
