#include "storage/step.h"

#include <stdlib.h>
#include <string.h>

#include "checkpoint/checkpoint.h"
#include "fatal.h"
#include "process.h"
#include "state.h"
#include "storage/plain_rocksdb.h"
#include "storage/storage.h"
#include "units.h"

typedef struct message {
    step_kind kind;
    bool on_gpu;
    uint64_t size_bytes;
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

static void use_store(const message *call, span state)
{
    flashstore *store =
        storage_open_store(&call->scratch, text_of("rocksdb://%s", call->scratch.files).text);
    flashstore_lineage *lineage = checkpoint_open_lineage(store, state);
    MUST(call->kind == STEP_SAVE ? flashstore_save(lineage, NULL, NULL)
                                 : flashstore_restore(lineage, FLASHSTORE_LATEST, NULL));
    flashstore_lineage_close(lineage);
    flashstore_close(store);
}

static void move_state(message *call)
{
    step_kind kind = call->kind;
    bool is_ours = kind == STEP_SAVE || kind == STEP_RESTORE;
    bool writes = kind == STEP_SAVE || kind == STEP_PLAIN_PUT || kind == STEP_UNLOGGED_PUT;
    const platform *on = is_ours && call->on_gpu ? platform_gpu() : platform_host();
    if (!on)
        fatal("a second process cannot use the GPU");
    span state = on->allocate(call->size_bytes);
    if (writes)
        on->fill(state, STORAGE_SEED);
    else
        state_erase(on, state, STORAGE_SEED);
    storage_warm_memory(state.size);

    uint64_t written_before = bytes_written();
    double start = now_seconds();
    if (is_ours)
        use_store(call, state);
    else if (writes)
        plain_rocksdb_put(call->scratch.files, state, kind == STEP_PLAIN_PUT);
    else
        plain_rocksdb_get(call->scratch.files, state, kind == STEP_PLAIN_GET);
    call->result.seconds = now_seconds() - start;
    call->result.written_bytes = bytes_written() - written_before;
    state_verify(on, state, STORAGE_SEED);
    on->release(state);
}

/* The lineage is new and has no regions, so that no buffers or manifests hide what pages cost. */
static void open_and_load_index(message *call)
{
    uint64_t before = process_resident_bytes();
    double start = now_seconds();
    flashstore *store =
        scratch_open_store(&call->scratch, (flashstore_options){.mode = FLASHSTORE_OPEN_EXISTING});
    flashstore_lineage *lineage;
    MUST(flashstore_lineage_open(store, "new", &lineage));
    MUST(flashstore_lineage_prepare(lineage));
    call->result.seconds = now_seconds() - start;
    call->result.host_bytes = process_peak_resident_bytes() - before;
    flashstore_lineage_close(lineage);
    flashstore_close(store);
}

void step_serve(void)
{
    message *call = process_message(sizeof *call);
    if (call->kind == STEP_OPEN)
        open_and_load_index(call);
    else
        move_state(call);
}

step_result step_run(const bench *parent, step_kind kind)
{
    message call = {.kind = kind,
                    .on_gpu = parent->platform->is_gpu,
                    .size_bytes = parent->options.size_bytes,
                    .scratch = parent->scratch};
    process_call(storage_benchmark.name, &call, sizeof call);
    return call.result;
}
