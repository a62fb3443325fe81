/* Opening and closing a tier. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "libflashstore/kv/tier/maintenance.h"
#include "libflashstore/kv/tier/reader.h"
#include "libflashstore/kv/tier/refresh.h"
#include "libflashstore/kv/tier/rounds.h"
#include "libflashstore/kv/tier/secret.h"
#include "libflashstore/kv/tier/space.h"
#include "libflashstore/kv/tier/writer.h"
#include "libflashstore/store/backends.h"
#include "libflashstore/store/store.h"
#include "support/array.h"
#include "support/secret.h"

enum {
    MAX_PACK_BYTES = 65 << 20, /* 64 MiB of pages, and their table */
    PACKS_PER_CAPACITY = 16,
    MIN_PACKS = 4,
    SHARE_OF_POOL = 4 /* at most a quarter of a pool waits for a pack to fill */
};

static flashstore_status choose_sizes(kv_tier *tier, const flashstore_kv_options *options)
{
    uint64_t min_pack_bytes = 0;
    for (uint32_t i = 0; i < tier->settings.geometry.group_count; i++) {
        const kv_group *group = &tier->settings.geometry.groups[i];
        min_pack_bytes =
            max_u64(min_pack_bytes,
                    KV_EMPTY_TAIL_BYTES + stored_bytes_of(group->slot_bytes, group->piece_count));
    }
    if (!tier->settings.is_read_only && options->tier_bytes < MIN_PACKS * min_pack_bytes)
        return FAIL(FLASHSTORE_INVALID,
                    "a tier_bytes of %" PRIu64
                    " is too small for these pages: give at least %" PRIu64
                    ", or set tier_is_read_only",
                    options->tier_bytes, MIN_PACKS * min_pack_bytes);
    tier->settings.capacity_bytes = min_u64(options->tier_bytes, INT64_MAX / 100);
    tier->settings.pack_bytes =
        max_u64(min_pack_bytes, min_u64(options->tier_bytes / PACKS_PER_CAPACITY, MAX_PACK_BYTES));
    tier->settings.write_threshold_bytes =
        options->pool_bytes
            ? min_u64(tier->settings.pack_bytes, options->pool_bytes / SHARE_OF_POOL)
            : tier->settings.pack_bytes;
    tier->settings.delay_ns = options->tier_delay_ms * MILLISECOND_NS;
    tier->settings.refresh_ns = options->tier_refresh_ms * MILLISECOND_NS;
    return FLASHSTORE_OK;
}

static flashstore_status open_storage(kv_tier *tier, const flashstore_kv_options *options)
{
    if (!options->tier_location && !options->tier_storage) {
        tier->storage = tier->store->storage;
        tier->storage.close = NULL;
        return FLASHSTORE_OK;
    }
    if (options->tier_location && options->tier_storage)
        return FAIL(FLASHSTORE_INVALID, "give a tier_location or a tier_storage, not both");
    location where;
    flashstore_status status = choose_storage(
        options->tier_storage ? "the KV tier" : options->tier_location,
        &(flashstore_options){.custom_storage = options->tier_storage}, &where, &tier->storage);
    location_free(&where);
    return status;
}

static flashstore_status take_key(kv_tier *tier, const flashstore_kv_options *options)
{
    tier->settings.is_read_only = options->tier_is_read_only;
    if (!options->store) {
        TRY(random_fill(&tier->settings.owner, sizeof tier->settings.owner));
        return tier_load_secret(tier);
    }
    TRY(store_enter(options->store));
    tier->store = store_hold(options->store);
    tier->settings.is_read_only |= tier->store->read_only;
    tier->settings.owner =
        decode_u64(&(decoder){.next = tier->store->keys->store_id, .left = sizeof(uint64_t)});
    return FLASHSTORE_OK;
}

static flashstore_status create_parts(kv_tier *tier)
{
    TRY(tier_secret_create(tier));
    TRY(tier_rounds_create(tier));
    TRY(tier_space_create(tier));
    TRY(kv_index_init(&tier->removed, NO_ENTRY));
    return tier_writer_create(tier);
}

static void free_parts(kv_tier *tier)
{
    tier_reader_free(tier);
    tier_writer_free(tier);
    kv_index_free(&tier->removed);
    tier_space_free(tier);
    tier_rounds_free(tier);
    tier_secret_free(tier);
}

static flashstore_status start(kv_tier *tier)
{
    TRY(tier_refresh(tier));
    TRY(tier_reader_start(tier));
    return tier_maintenance_start(tier);
}

static flashstore_status set_up(kv_tier *tier, const flashstore_kv_options *theirs,
                                kv_events *events)
{
    flashstore_kv_options options;
    TRY(kv_options_in(&options, theirs, &tier->settings.geometry));
    if (!kv_options_have_tier(&options))
        return FAIL(FLASHSTORE_INVALID,
                    "a KV tier needs a store, a tier_location or a tier_storage");
    TRY(kv_events_init(&tier->own_events, events ? 0 : options.event_capacity));
    TRY(inventory_init(&tier->inventory, events ? events : &tier->own_events));
    TRY(create_parts(tier));
    TRY(take_key(tier, &options));
    TRY(choose_sizes(tier, &options));
    TRY(open_storage(tier, &options));
    pthread_mutex_lock(&tier->lock);
    flashstore_status status = start(tier);
    pthread_mutex_unlock(&tier->lock);
    return status;
}

flashstore_status kv_tier_open(const flashstore_kv_options *options, kv_events *events,
                               kv_tier **tier)
{
    kv_tier *self = *tier = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->process = getpid();
    kv_in_flight_init(&self->in_flight);
    pthread_mutex_init(&self->lock, NULL);
    event_init(&self->maintenance_wakeup);
    transfer_queue_init(&self->maintenance_transfers, &self->storage);
    self->maintenance_transfers.wakeup = &self->maintenance_wakeup;
    kept_error failure = {0};
    error_keep(&failure, set_up(self, options, events));
    if (failure.status != FLASHSTORE_OK) {
        flashstore_kv_tier_close(self);
        *tier = NULL;
    }
    return error_raise(&failure);
}

void flashstore_kv_tier_close(flashstore_kv_tier *tier)
{
    if (!tier || tier->process != getpid())
        return;
    tier_reader_stop(tier);
    tier_maintenance_stop(tier);
    free_parts(tier);
    transfer_queue_free(&tier->maintenance_transfers);
    event_free(&tier->maintenance_wakeup);
    flashstore_storage_close(&tier->storage);
    flashstore_close(tier->store);
    inventory_free(&tier->inventory);
    kv_events_free(&tier->own_events);
    kv_in_flight_free(&tier->in_flight, NULL);
    kv_geometry_free(&tier->settings.geometry);
    pthread_mutex_destroy(&tier->lock);
    free(tier);
}
