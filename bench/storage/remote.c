#include "storage/remote.h"

#include <stdlib.h>
#include <string.h>

#include "checkpoint/checkpoint.h"
#include "fatal.h"
#include "units.h"

#define SMALL_SIZE_BYTES (128 * MIB)

static bool start(remote *self)
{
    scratch_start_afresh(&self->bench->scratch);
    scratch_free_space(&self->bench->scratch);
    if (!s3_server_start(&self->server, self->bench))
        return false;
    self->relay = relay_start((uint16_t)strtoul(strrchr(self->server.endpoint, ':') + 1, NULL, 10));
    return true;
}

static void stop(remote *self)
{
    relay_stop(self->relay);
    s3_server_stop(&self->server);
}

void remote_make_room(remote *self)
{
    if (self->bench->options.size_bytes < SMALL_SIZE_BYTES || !self->is_used)
        return;
    stop(self);
    self->is_used = false;
    if (!start(self))
        fatal("%s", self->server.skip_reason.text);
}

void measure_remote_stores(bench *parent)
{
    static const char *const rows[] = {REMOTE_ROWS, NULL};
    remote self = {.bench = parent};
    if (!bench_wants_any(parent, rows))
        return;
    if (!start(&self)) {
        storage_skip_all(parent, rows, self.server.skip_reason.text);
        return;
    }
    measure_many_packs(&self);
    measure_upkeep(&self);
    measure_writers(&self);
    measure_requests(&self);
    measure_many_pages(&self);
    measure_connections(&self);
    stop(&self);
}

uint64_t remote_scaled(const remote *self, uint64_t count, uint64_t least)
{
    return max_u64(least, count * min_u64(self->bench->options.size_bytes, GIB) / GIB);
}

long_text remote_create_store(remote *self, const char *name, uint64_t snapshots)
{
    self->is_used = true;
    long_text url = text_of("s3://%s/%s?endpoint=http://127.0.0.1:%u", self->server.bucket, name,
                            relay_port(self->relay));
    span state = platform_host()->allocate(SMALL_STATE_BYTES);
    flashstore *store = storage_open_store(&self->bench->scratch, url.text);
    flashstore_lineage *lineage = checkpoint_open_lineage(store, state);
    for (uint64_t seed = 1; seed <= snapshots; seed++) {
        platform_host()->fill(state, seed);
        MUST(flashstore_save(lineage, NULL, NULL));
    }
    flashstore_lineage_close(lineage);
    flashstore_close(store);
    platform_host()->release(state);
    return url;
}

remote_result remote_measure(const remote *self, step plan, double bytes_per_second)
{
    relay_simulate(self->relay, (relay_network){REMOTE_LATENCY_SECONDS, bytes_per_second});
    relay_take_traffic(self->relay);
    remote_result result = {.step = step_run(self->bench, plan)};
    result.traffic = relay_take_traffic(self->relay);
    relay_simulate(self->relay, (relay_network){0});
    return result;
}
