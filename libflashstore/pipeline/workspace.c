#include "libflashstore/pipeline/workspace.h"

#include <stdlib.h>

#include "backends/storage/uring/uring_storage.h"
#include "format/pack_table.h"
#include "gpu/slot_memory.h"
#include "libflashstore/pipeline/bounce_lane.h"
#include "support/array.h"
#include "support/memory_limit.h"

enum {
    FULL_PACK_BYTES = 64 << 20,
    CONFIDENTIAL_PACK_BYTES = 128 << 20,
    MIN_LANE_BYTES = 4 * MAX_PAGE_BYTES, /* the longest chain, and its page */
    BATCH_PAGES = FULL_PACK_BYTES / MIN_PAGE_BYTES,
    HOST_READ_BYTES = 16 << 20,
    HOST_STAGING_BYTES = 256 << 20,
    HOST_ENCODING_BYTES = 64 << 20,
    GPU_ENCODING_BYTES = 2 * FULL_PACK_BYTES,
    KERNEL_BYTES = 4 << 20, /* what the driver takes on a GPU for our kernels and streams */
    MIN_RING_SLOTS = 3,     /* one filling, one draining, and one to spare */
    MIN_LANES = 3,
    MAX_LANES = 4,
    /* While every window is busy, these hold the batches that are next. */
    MAX_EXTRA_LANES = 2,
    BATCHES_WORTH_EXTRA_LANES = 10,
    DEFAULT_HOST_BYTES = 512 << 20,
    SHARE_OF_MEMORY = 8 /* a default grows to at most this fraction of the process's memory */
};

#define MAX_DEFAULT_RING_BYTES (UINT64_C(2) << 30)

static const lane_shape scan_shape = {.fragments = SCAN_FRAGMENTS};

static flashstore_status create_slot(void *context, void **item)
{
    ring *self = context;
    device *gpu = self->pinned_by;
    uint8_t *slot = NULL;
    TRY(gpu ? gpu->functions->slot_allocate(gpu, self->slot_bytes, &slot)
            : slot_memory_map(self->slot_bytes, &slot));
    *item = slot;
    return FLASHSTORE_OK;
}

static void destroy_slot(void *context, void *slot)
{
    ring *self = context;
    if (self->pinned_by)
        self->pinned_by->functions->slot_free(self->pinned_by, slot, self->slot_bytes);
    else
        slot_memory_unmap(slot, self->slot_bytes);
}

uint64_t host_ring_bytes(const flashstore_storage *storage, uint64_t host_buffer_bytes)
{
    /* An eighth is left for lanes and for the workers' own pages. */
    uint64_t bytes = (host_buffer_bytes ? host_buffer_bytes : DEFAULT_HOST_BYTES) / 8 * 7;
    if (host_buffer_bytes || !storage_is_remote(storage))
        return bytes;
    uint64_t affordable = min_u64(MAX_DEFAULT_RING_BYTES, memory_limit_bytes() / SHARE_OF_MEMORY);
    return max_u64(bytes, min_u64(storage_depth(storage) * NETWORK_PACK_BYTES, affordable));
}

/* In confidential mode each call costs tens of microseconds, and pinning a gigabyte many seconds.
 */
static uint64_t pinned_ring_bytes(const workspaces *all, bool is_confidential)
{
    if (all->budget.pinned_bytes)
        return all->budget.pinned_bytes;
    return is_confidential ? (uint64_t)MIN_RING_SLOTS * CONFIDENTIAL_PACK_BYTES
                           : MAX_DEFAULT_RING_BYTES;
}

/* Sets up the host's ring or, given a GPU, the pinned one, unless that was done before. */
static ring *open_ring(workspaces *all, device *gpu, bool is_confidential)
{
    ring *self = gpu ? &all->pinned_ring : &all->host_ring;
    if (self->slot_bytes)
        return self;
    bool is_remote = storage_is_remote(all->storage);
    uint64_t bytes = gpu ? pinned_ring_bytes(all, is_confidential)
                         : host_ring_bytes(all->storage, all->budget.host_bytes);
    uint64_t pack_bytes = is_confidential ? CONFIDENTIAL_PACK_BYTES : FULL_PACK_BYTES;
    uint64_t share = bytes / MIN_RING_SLOTS / MAX_PAGE_BYTES * MAX_PAGE_BYTES;
    self->slot_bytes = (uint32_t)min_u64(is_remote ? NETWORK_PACK_BYTES : pack_bytes, share);
    self->pinned_by = gpu;
    pool_maker maker = {create_slot, destroy_slot, self, true, .is_quick = is_remote};
    pool_init(&self->slots, &maker, bytes / self->slot_bytes);
    return self;
}

static void close_ring(ring *self)
{
    if (self->slot_bytes)
        pool_free(&self->slots);
    *self = (ring){0};
}

static flashstore_status create_lane(workspace *space, const lane_shape *shape, void **item)
{
    lane *created = NULL;
    TRY(space->bounces && shape->slot_bytes
            ? bounce_lane_create(space->device, shape, &created)
            : space->device->functions->lane_create(space->device, shape, &created));
    *item = created;
    return FLASHSTORE_OK;
}

static flashstore_status create_scan_lane(void *context, void **item)
{
    return create_lane(context, &scan_shape, item);
}

/* The first lane fixes the shape: a GPU that is nearly full gets a smaller one. */
static flashstore_status create_cipher_lane(void *context, void **item)
{
    workspace *space = context;
    flashstore_status status;
    while ((status = create_lane(space, &space->shape, item)) == FLASHSTORE_NO_MEMORY &&
           !space->shape_is_final && space->shape.slot_bytes > MIN_LANE_BYTES)
        space->shape.slot_bytes = (uint32_t)round_up(space->shape.slot_bytes / 2, MIN_LANE_BYTES);
    space->shape_is_final = true;
    return status;
}

static void destroy_lane(void *context, void *item)
{
    (void)context;
    ((lane *)item)->device->functions->lane_destroy(item);
}

static flashstore_status create_window(void *context, void **item)
{
    device *gpu = ((workspace *)context)->device;
    window *created = NULL;
    TRY(gpu->functions->window_create(gpu, &created));
    *item = created;
    return FLASHSTORE_OK;
}

static void destroy_window(void *context, void *item)
{
    ((workspace *)context)->device->functions->window_destroy(item);
}

static flashstore_status create_staging_area(void *context, void **item)
{
    (void)context;
    *item = calloc(1, sizeof(staging_area));
    return *item ? FLASHSTORE_OK : FAIL_NO_MEMORY();
}

static void release_staging(device *holder, staging_area *area)
{
    if (area->size > 0)
        holder->functions->release(holder, area->address, area->size);
    area->size = 0;
}

static void destroy_staging_area(void *context, void *item)
{
    release_staging(((workspace *)context)->device, item);
    free(item);
}

static flashstore_status grow_area(device *holder, staging_area *area, uint64_t bytes,
                                   uint64_t most_bytes)
{
    if (area->size > most_bytes)
        release_staging(holder, area);
    uint64_t size =
        min_u64(round_up(bytes, MAX_PAGE_BYTES), most_bytes / PAGE_ALIGNMENT * PAGE_ALIGNMENT);
    for (; size > area->size; size = size / 2 / MAX_PAGE_BYTES * MAX_PAGE_BYTES) {
        staging_area grown = {.size = size};
        flashstore_status status = holder->functions->allocate(holder, size, &grown.address);
        if (status == FLASHSTORE_NO_MEMORY)
            continue;
        TRY(status);
        release_staging(holder, area);
        *area = grown;
    }
    return FLASHSTORE_OK;
}

static uint64_t most_staging_bytes(const workspace *space)
{
    return space->staging_bytes ? space->staging_bytes : space->spare_bytes;
}

flashstore_status workspace_grow_staging(workspace *space, staging_area *area, uint64_t bytes)
{
    space->has_staged = true;
    return grow_area(space->device, area, bytes, most_staging_bytes(space));
}

static uint64_t most_encoding_bytes(const workspace *space)
{
    return space->encodes_little ? min_u64(space->encoding_bytes, LITTLE_ENCODING_BYTES)
                                 : space->encoding_bytes;
}

flashstore_status workspace_grow_encoding(workspace *space, staging_area *area, uint64_t bytes)
{
    const uint64_t before = area->size, most_bytes = most_encoding_bytes(space);
    /* The budget has no room for a little area beside the large one that replaces it. */
    if (before <= LITTLE_ENCODING_BYTES && min_u64(bytes, most_bytes) > LITTLE_ENCODING_BYTES)
        release_staging(space->device, area);
    flashstore_status status = grow_area(space->device, area, bytes, most_bytes);
    space->encoding_area_bytes += area->size - before;
    return status;
}

void workspace_expect_little_encoding(workspace *space, bool is_little)
{
    if (atomic_exchange(&space->encodes_little, is_little) && !is_little)
        workspace_free_extra_lanes(space);
}

/* What neither the lanes nor the encoder may need. */
static uint64_t unused_bytes(const workspace *space)
{
    const uint64_t kept = max_u64(most_encoding_bytes(space), space->encoding_area_bytes);
    return space->spare_bytes + (space->encodes_from_spare && kept < space->encoding_bytes
                                     ? space->encoding_bytes - kept
                                     : 0);
}

static uint64_t lane_bytes(const workspace *space)
{
    return space->device->functions->lane_bytes(space->device, &space->shape);
}

/* A GPU's area comes out of what is spare or, if that is too little, takes the place of a lane. */
void workspace_expect_encoding(workspace *space)
{
    if (atomic_exchange(&space->has_encoded, true) || space->gpu == NOT_ON_A_GPU)
        return;
    const bool fits = space->spare_bytes >= space->encoding_bytes;
    space->encodes_from_spare = fits;
    if (fits)
        space->spare_bytes -= space->encoding_bytes;
    else if (space->lane_count > 1)
        space->lane_count--;
    workspace_free_extra_lanes(space);
    staging_area *idle = space->has_staged ? pool_try_take(&space->staging_areas) : NULL;
    if (!idle)
        return;
    if (idle->size > most_staging_bytes(space))
        release_staging(space->device, idle);
    pool_give(&space->staging_areas, idle);
}

/* Shares a GPU's budget out: the scan lanes, then the cipher lanes, and the rest is spare. */
static void share_budget(workspace *space, uint64_t budget_bytes)
{
    const device_functions *functions = space->device->functions;
    uint64_t scans = (SCAN_DEPTH + STAGE_DEPTH) * functions->lane_bytes(space->device, &scan_shape);
    uint64_t room = budget_bytes - min_u64(scans + KERNEL_BYTES, budget_bytes), each;
    while (MIN_LANES * (each = lane_bytes(space)) > room &&
           space->shape.slot_bytes > MIN_LANE_BYTES)
        space->shape.slot_bytes -= MAX_PAGE_BYTES;
    size_t lanes = max_u64(1, min_u64(MAX_LANES, room / each));
    uint64_t spare = (room - min_u64(room, lanes * each)) / MAX_PAGE_BYTES * MAX_PAGE_BYTES;
    space->lane_count = lanes;
    space->spare_bytes = spare;
    space->encoding_bytes =
        min_u64(GPU_ENCODING_BYTES, max_u64(each, spare * 2 / 3) / MAX_PAGE_BYTES * MAX_PAGE_BYTES);
}

static void workspace_free(workspace *space)
{
    pool_free(&space->scan_lanes);
    pool_free(&space->cipher_lanes);
    pool_free(&space->staging_areas);
    pool_free(&space->encoding_areas);
    pool_free(&space->windows);
    space->device->functions->close(space->device);
    free(space);
}

static flashstore_status workspace_create(workspaces *all, int gpu, workspace **created)
{
    bool on_host = gpu == NOT_ON_A_GPU;
    if (gpu >= MAX_DEVICES - 1)
        return FAIL(FLASHSTORE_UNSUPPORTED, "GPU %d is past the limit of %d", gpu, MAX_DEVICES - 1);
    device *opened = NULL;
    TRY(device_open(gpu, all->id_key, all->workers, &opened));
    workspace *space = calloc(1, sizeof *space);
    if (!space) {
        opened->functions->close(opened);
        return FAIL_NO_MEMORY();
    }
    bool is_remote = storage_is_remote(all->storage);
    bool is_confidential = !on_host && opened->functions->link_is_encrypted(opened);
    space->gpu = gpu;
    space->device = opened;
    /* In confidential mode, pinning a slot for each connection would take half a minute. */
    space->bounces = is_confidential && is_remote && !all->budget.pinned_bytes;
    bool pins = !on_host && !space->bounces, opens_ring = pins && !all->pinned_ring.slot_bytes;
    space->ring = open_ring(all, pins ? opened : NULL, pins && is_confidential);
    space->shape = (lane_shape){.fragments = BATCH_PAGES,
                                .pages = BATCH_PAGES,
                                .keys = MAX_PACK_KEYS,
                                .slot_bytes = space->ring->slot_bytes};
    /* A batch is a millisecond or more of work. On the host it is small enough that a file's pages
     * are still cached when they are read again to be sealed. */
    space->scan_bytes = on_host ? FULL_PACK_BYTES : UINT64_C(2) << 30;
    space->staging_bytes = all->budget.staging_bytes;
    space->spare_bytes = HOST_STAGING_BYTES;
    space->encoding_bytes = HOST_ENCODING_BYTES;
    pool_init(&space->scan_lanes,
              &(pool_maker){create_scan_lane, destroy_lane, space, false, false}, POOL_UNLIMITED);
    space->lane_count = MIN_LANES;
    if (!on_host)
        share_budget(space, all->budget.gpu_bytes);
    pool_init(&space->cipher_lanes,
              &(pool_maker){create_cipher_lane, destroy_lane, space, false, false},
              space->lane_count);
    pool_maker area_maker = {create_staging_area, destroy_staging_area, space, false, false};
    pool_init(&space->staging_areas, &area_maker, POOL_UNLIMITED);
    pool_init(&space->encoding_areas, &area_maker, POOL_UNLIMITED);
    pool_init(&space->windows, &(pool_maker){create_window, destroy_window, space, true, false},
              most_windowed_requests());

    flashstore_status status = pool_fill(&space->scan_lanes, 1);
    if (status == FLASHSTORE_OK)
        status = pool_fill(&space->cipher_lanes, 1);
    if (status != FLASHSTORE_OK) {
        if (opens_ring)
            close_ring(space->ring);
        workspace_free(space);
        return status;
    }
    /* From a local storage, smaller reads keep the host as busy, and touch less memory. */
    space->read_bytes = (uint32_t)min_u64(space->shape.slot_bytes,
                                          on_host && !is_remote ? HOST_READ_BYTES : UINT32_MAX);
    /* A user who sizes the ring gets the ring alone. Smaller lanes would make packs too small. */
    space->reads_through_windows = !on_host && !is_confidential && !all->budget.pinned_bytes &&
                                   space->shape.slot_bytes == FULL_PACK_BYTES &&
                                   uring_storage_takes_windows(all->storage);
    space->is_on_tmpfs = uring_storage_is_on_tmpfs(all->storage);
    *created = space;
    return FLASHSTORE_OK;
}

void workspaces_init(workspaces *all, const flashstore_storage *storage, const secret_key *id_key,
                     workers *threads, const buffer_budget *budget)
{
    *all =
        (workspaces){.storage = storage, .id_key = id_key, .workers = threads, .budget = *budget};
    pthread_mutex_init(&all->lock, NULL);
}

void workspaces_free(workspaces *all)
{
    close_ring(&all->host_ring);
    close_ring(&all->pinned_ring);
    while (all->first) {
        workspace *space = all->first;
        all->first = space->next;
        workspace_free(space);
    }
    pthread_mutex_destroy(&all->lock);
}

flashstore_status workspaces_get(workspaces *all, int gpu, workspace **space)
{
    pthread_mutex_lock(&all->lock);
    workspace **link = &all->first;
    while (*link && (*link)->gpu != gpu)
        link = &(*link)->next;
    flashstore_status status = *link ? FLASHSTORE_OK : workspace_create(all, gpu, link);
    *space = *link;
    pthread_mutex_unlock(&all->lock);
    return status;
}

/* One more than fits, since packs are not filled to the last byte. */
static size_t batches_of(const workspace *space, uint64_t bytes)
{
    return bytes / space->shape.slot_bytes + (bytes > space->shape.slot_bytes) + 1;
}

static size_t windows_of(const workspace *space, uint64_t bytes)
{
    return divide_up(bytes, space->shape.slot_bytes / MAX_BATCH_PARTS);
}

void workspace_expect(workspace *space, uint64_t bytes, route way)
{
    if (way == THROUGH_WINDOWS && batches_of(space, bytes) >= BATCHES_WORTH_EXTRA_LANES &&
        !space->has_staged && !atomic_exchange(&space->has_extra_lanes, true))
        pool_raise_limit(&space->cipher_lanes,
                         space->lane_count +
                             min_u64(MAX_EXTRA_LANES, unused_bytes(space) / lane_bytes(space)));
    pool_expect(&space->cipher_lanes, batches_of(space, bytes));
    if (way == THROUGH_WINDOWS)
        pool_expect(&space->windows, windows_of(space, bytes));
    else /* A ring grows past the default size only while the storage falls behind. */
        pool_expect(&space->ring->slots, batches_of(space, min_u64(bytes, MAX_DEFAULT_RING_BYTES)));
}

void workspace_free_extra_lanes(workspace *space)
{
    space->has_extra_lanes = false;
    pool_lower_limit(&space->cipher_lanes, space->lane_count);
}

flashstore_status workspace_prepare(workspace *space, uint64_t bytes, route way)
{
    TRY(pool_fill(&space->scan_lanes, SCAN_DEPTH));
    TRY(pool_fill(&space->cipher_lanes, batches_of(space, bytes)));
    return way == THROUGH_WINDOWS ? pool_fill(&space->windows, windows_of(space, bytes) + 1)
                                  : pool_fill(&space->ring->slots, batches_of(space, bytes));
}
