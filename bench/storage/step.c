#include "storage/step.h"

#include <stdlib.h>
#include <string.h>

#include <flashstore/check.h>
#include <flashstore/lineage.h>
#include <flashstore/upkeep.h>

#include "checkpoint/checkpoint.h"
#include "fatal.h"
#include "process.h"
#include "state.h"
#include "storage/plain_rocksdb.h"
#include "units.h"

typedef struct message {
    step plan;
    scratch scratch;
    step_result result;
} message;

static uint64_t bytes_written(void)
{
    uint64_t bytes = 0;
    FILE *counters = fopen("/proc/self/io", "re");
    for (char line[256]; counters && fgets(line, sizeof line, counters);)
        if (strncmp(line, "wchar:", strlen("wchar:")) == 0)
            bytes = strtoull(line + strlen("wchar:"), NULL, 10);
    if (counters)
        fclose(counters);
    return bytes;
}

static void save_often(message *call, flashstore_lineage *lineage, span state)
{
    step_result *result = &call->result;
    do {
        platform_host()->fill(state, ++call->plan.seed);
        double start = now_seconds();
        MUST(flashstore_save(lineage, NULL, NULL));
        double seconds = now_seconds() - start;
        if (seconds > result->slowest_save_seconds)
            result->slowest_save_seconds = seconds;
        result->saves++;
    } while (now_seconds() < call->plan.end_seconds);
}

static void use_lineage(message *call, flashstore *store, span state)
{
    flashstore_lineage *lineage;
    flashstore_region region = {.name = CHECKPOINT_REGION, .base = state.base, .size = state.size};
    MUST(flashstore_lineage_open(store, call->plan.lineage, &lineage));
    MUST(flashstore_region_add(lineage, &region));
    if (call->plan.kind == STEP_SAVE_OFTEN)
        save_often(call, lineage, state);
    else if (call->plan.kind == STEP_SAVE)
        MUST(flashstore_save(lineage, NULL, NULL));
    else
        MUST(flashstore_restore(lineage, FLASHSTORE_LATEST, NULL));
    flashstore_lineage_close(lineage);
}

static void use_store(message *call, span state)
{
    flashstore *store = storage_open_store(&call->scratch, call->plan.location.text);
    if (call->plan.kind == STEP_VERIFY)
        MUST(flashstore_verify(store, NULL, NULL));
    else if (call->plan.kind == STEP_GC)
        MUST(flashstore_gc(store, &(flashstore_gc_options){.now = true}, NULL));
    else
        use_lineage(call, store, state);
    flashstore_close(store);
}

void step_serve(void)
{
    message *call = process_message(sizeof *call);
    const step *plan = &call->plan;
    step_kind kind = plan->kind;
    bool gets = kind == STEP_PLAIN_GET || kind == STEP_UNCHECKED_GET;
    bool puts = kind == STEP_PLAIN_PUT || kind == STEP_UNLOGGED_PUT;
    const platform *on = process_platform(plan->on_gpu);
    span state = on->allocate(plan->size_bytes);
    if (gets || kind == STEP_RESTORE)
        state_erase(on, state, plan->seed);
    else
        on->fill(state, plan->seed);
    storage_warm_memory(state.size);

    uint64_t written_before = bytes_written(), resident_before = process_resident_bytes();
    double start = now_seconds();
    if (puts)
        plain_rocksdb_put(call->scratch.files, state, kind == STEP_PLAIN_PUT);
    else if (gets)
        plain_rocksdb_get(call->scratch.files, state, kind == STEP_PLAIN_GET);
    else
        use_store(call, state);
    call->result.seconds = now_seconds() - start;
    call->result.written_bytes = bytes_written() - written_before;
    call->result.host_bytes = process_peak_resident_bytes() - resident_before;
    state_verify(on, state, plan->seed);
    on->release(state);
}

step_result step_run(const bench *parent, step plan)
{
    message call = {.plan = plan, .scratch = parent->scratch};
    process_call(storage_benchmark.name, &call, sizeof call);
    return call.result;
}
