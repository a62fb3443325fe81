#include "gpu/host/host_device.h"

#include <stdlib.h>

#include "gpu/batch_arrays.h"
#include "gpu/batch_check.h"
#include "gpu/host/mover.h"
#include "gpu/host/scratch.h"
#include "gpu/slot_memory.h"
#include "support/array.h"
#include "support/secret.h"

typedef struct host_device {
    device base;
    workers *pool;
    secret_key *id_key;
    uint32_t scratch_count;
    host_scratch *scratches[]; /* one for each worker, made by its first step */
} host_device;

typedef struct host_lane {
    lane base;
    lane_task task;
    bool running;
    lane_batch scan; /* a scan's batch, with a fragment of its own for each page */
    step *steps;
    atomic_uint *filled;      /* for each checksum block */
    atomic_uint output_bytes; /* that an encode has written */
    worker_job work;
} host_lane;

static workers *pool_of(const lane *base)
{
    return ((host_device *)base->device)->pool;
}

static flashstore_status stage(const lane_batch *work, const step *part)
{
    const fragment *pieces = &work->fragments[part->first_fragment];
    uint8_t *place = (uint8_t *)(uintptr_t)(work->staging + part->staging_offset);
    mover reader = {.streams = &work->streams};
    for (uint32_t i = 0; i < part->fragment_count; i++) {
        TRY(mover_add(&reader, &pieces[i], place));
        place += round_up(pieces[i].length, PAGE_ALIGNMENT);
    }
    return mover_finish(&reader);
}

static flashstore_status run_step(void *context, size_t number, uint32_t worker)
{
    host_lane *self = context;
    host_device *host = (host_device *)self->base.device;
    const step *part = &self->steps[number];
    if (self->task == LANE_STAGE)
        return stage(&self->base.batch, part);
    if (!host->scratches[worker])
        TRY(host_scratch_create(host->id_key, &host->scratches[worker]));

    host_scratch *own = host->scratches[worker];
    if (self->task == LANE_SCAN)
        return host_scratch_scan(own, &self->scan, part);
    if (self->task == LANE_SEAL)
        return host_scratch_seal(own, &self->base.batch, part, self->filled);
    if (self->task == LANE_ENCODE)
        return host_scratch_encode(own, &self->base.batch, part, &self->output_bytes);
    if (self->task == LANE_DECODE)
        return host_scratch_decode(own, &self->base.batch, part);
    if (self->task == LANE_SEAL_BLOCKS)
        return host_scratch_seal_blocks(own, &self->base.batch, part);
    if (self->task == LANE_OPEN_BLOCKS)
        return host_scratch_open_blocks(own, &self->base.batch, part);
    return host_scratch_open(own, &self->base.batch, part);
}

static size_t checksum_count(const lane_shape *shape)
{
    return divide_up(shape->slot_bytes, CHECKSUM_BLOCK_BYTES);
}

static const lane_batch *expand_runs(host_lane *self)
{
    const lane_batch *work = &self->base.batch;
    fragment *pages = self->scan.fragments;
    uint32_t count = 0;
    for (uint32_t i = 0; i < work->fragment_count; i++) {
        fragment page = work->fragments[i];
        for (uint32_t j = 0; j <= work->repeats[i]; j++, page.address += page.length)
            pages[count++] = page;
    }
    self->scan = (lane_batch){
        .fragments = pages, .fragment_count = count, .ids = work->ids, .streams = work->streams};
    return &self->scan;
}

static flashstore_status lane_start(lane *base, lane_task task)
{
    host_lane *self = (host_lane *)base;
    TRY(batch_check(base, task, true));
    for (size_t i = 0; task == LANE_SEAL && i < checksum_count(&base->shape); i++)
        atomic_init(&self->filled[i], 0);
    atomic_init(&self->output_bytes, 0);
    for (uint32_t i = 0; task == LANE_DECODE && i < base->batch.stored_count; i++)
        base->batch.pages[i].status = PAGE_GOOD;
    self->task = task;
    self->work.steps =
        steps_plan(task == LANE_SCAN ? expand_runs(self) : &base->batch, task, self->steps);
    self->running = true;
    workers_start(pool_of(base), &self->work);
    return FLASHSTORE_OK;
}

static bool lane_finished(lane *base)
{
    host_lane *self = (host_lane *)base;
    return !self->running || workers_finished(pool_of(base), &self->work);
}

static flashstore_status lane_wait(lane *base)
{
    host_lane *self = (host_lane *)base;
    if (!self->running)
        return FLASHSTORE_OK;
    self->running = false;
    return workers_wait(pool_of(base), &self->work);
}

static void lane_destroy(lane *base)
{
    host_lane *self = (host_lane *)base;
    kept_error before;
    error_message_save(&before);
    IGNORE(lane_wait(base));
    error_message_restore(&before);

    batch_arrays_free(base);
    free(self->filled);
    free(self->steps);
    free(self->scan.fragments);
    free(self);
}

static flashstore_status lane_create(device *host, const lane_shape *shape, lane **created)
{
    TRY(lane_shape_check(shape));
    host_lane *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->base = (lane){.device = host, .shape = *shape};
    self->work.run = run_step;
    self->work.context = self;

    self->filled = calloc(checksum_count(shape) + 1, sizeof(atomic_uint));
    self->steps = calloc((size_t)shape->fragments + shape->pages + 1, sizeof(step));
    self->scan.fragments = calloc((size_t)shape->fragments + 1, sizeof(fragment));
    if (!self->filled || !self->steps || !self->scan.fragments ||
        batch_arrays_allocate(&self->base) != FLASHSTORE_OK) {
        lane_destroy(&self->base);
        return FAIL_NO_MEMORY();
    }
    *created = &self->base;
    return FLASHSTORE_OK;
}

/* A host lane has no buffer to share. */
static flashstore_status lane_create_sharing(lane *leader, lane **created)
{
    return lane_create(leader->device, &leader->shape, created);
}

static void bind_thread(device *host, bool is_bound)
{
    (void)host, (void)is_bound;
}

static uint64_t driver_calls(void)
{
    return 0;
}

static bool link_is_encrypted(device *host)
{
    (void)host;
    return false;
}

static uint64_t lane_bytes(const device *host, const lane_shape *shape)
{
    (void)host;
    return batch_arrays_bytes(shape) + ((size_t)shape->fragments + shape->pages) * sizeof(step) +
           shape->fragments * sizeof(fragment) + checksum_count(shape) * sizeof(atomic_uint);
}

static flashstore_status slot_allocate(device *host, size_t size, uint8_t **slot)
{
    (void)host;
    return slot_memory_map(size, slot);
}

static void slot_free(device *host, uint8_t *slot, size_t size)
{
    (void)host;
    slot_memory_unmap(slot, size);
}

static flashstore_status allocate(device *host, uint64_t size, uint64_t *address)
{
    (void)host;
    uint8_t *memory = NULL;
    TRY(slot_memory_map(size, &memory));
    slot_memory_touch(memory, size);
    *address = (uintptr_t)memory;
    return FLASHSTORE_OK;
}

static void release(device *host, uint64_t address, uint64_t size)
{
    (void)host;
    slot_memory_unmap((uint8_t *)(uintptr_t)address, size);
}

/* The application may set bits during the copy, but never during a call that clears them. */
static flashstore_status copy_to_host(device *host, uint64_t address, size_t size, void *copy,
                                      bool clear)
{
    (void)host;
    uint8_t *bytes = (uint8_t *)(uintptr_t)address;
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)copy)[i] = __atomic_load_n(&bytes[i], __ATOMIC_RELAXED);
    if (clear)
        memset(bytes, 0, size);
    return FLASHSTORE_OK;
}

static flashstore_status follow_stream(device *host, void *stream)
{
    (void)host, (void)stream;
    return FAIL(FLASHSTORE_UNSUPPORTED, "the host follows no stream");
}

/* The application queues nothing on the host. */
static flashstore_status synchronize(device *host)
{
    (void)host;
    return FLASHSTORE_OK;
}

static void close_device(device *base)
{
    host_device *self = (host_device *)base;
    for (uint32_t i = 0; i < self->scratch_count; i++)
        host_scratch_destroy(self->scratches[i]);
    secret_free(self->id_key, sizeof *self->id_key);
    free(self);
}

static const device_functions host_functions = {
    .lane_create = lane_create,
    .lane_create_sharing = lane_create_sharing,
    .lane_destroy = lane_destroy,
    .lane_start = lane_start,
    .lane_finished = lane_finished,
    .lane_wait = lane_wait,
    .bind_thread = bind_thread,
    .driver_calls = driver_calls,
    .link_is_encrypted = link_is_encrypted,
    .lane_bytes = lane_bytes,
    .slot_allocate = slot_allocate,
    .slot_free = slot_free,
    .allocate = allocate,
    .release = release,
    .copy_to_host = copy_to_host,
    .follow_stream = follow_stream,
    .wait_for_followed = synchronize,
    .synchronize = synchronize,
    .close = close_device,
};

flashstore_status host_device_open(const secret_key *id_key, workers *pool, device **opened)
{
    host_device *self = calloc(1, sizeof *self + workers_limit(pool) * sizeof(host_scratch *));
    if (!self)
        return FAIL_NO_MEMORY();
    self->base.functions = &host_functions;
    self->pool = pool;
    self->scratch_count = workers_limit(pool);
    self->id_key = secret_allocate_keys(sizeof *self->id_key);
    if (!self->id_key) {
        close_device(&self->base);
        return FAIL_NO_MEMORY();
    }
    *self->id_key = *id_key;
    *opened = &self->base;
    return FLASHSTORE_OK;
}
