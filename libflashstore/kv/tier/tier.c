/* The calls of tier.h. Each takes the tier's lock, and leaves any I/O to the tier's threads. */
#include <stdlib.h>

#include "libflashstore/kv/tier/reader.h"
#include "libflashstore/kv/tier/removed.h"
#include "libflashstore/kv/tier/rounds.h"
#include "libflashstore/kv/tier/secret.h"
#include "libflashstore/kv/tier/writer.h"
#include "libflashstore/store/kv_secret.h"

bool kv_tier_is_writable(const kv_tier *tier)
{
    return !tier->settings.is_read_only;
}

uint64_t kv_tier_epoch(kv_tier *tier)
{
    pthread_mutex_lock(&tier->lock);
    uint64_t epoch = tier_epoch(tier);
    pthread_mutex_unlock(&tier->lock);
    return epoch;
}

bool kv_tier_find(kv_tier *tier, const kv_name *name, uint32_t *pin)
{
    pthread_mutex_lock(&tier->lock);
    uint32_t entry = inventory_find_ready(&tier->inventory, name);
    bool is_there = entry != NO_ENTRY && !inventory_last_read_failed(&tier->inventory, entry);
    if (is_there && pin) {
        tier->inventory.index.entries[entry].pins++;
        *pin = entry;
    }
    pthread_mutex_unlock(&tier->lock);
    return is_there;
}

bool kv_tier_label(kv_tier *tier, uint32_t pin, kv_label *label)
{
    pthread_mutex_lock(&tier->lock);
    *label = tier->inventory.index.entries[pin].label;
    bool is_there = inventory_page(&tier->inventory, pin) != NULL;
    pthread_mutex_unlock(&tier->lock);
    return is_there;
}

void kv_tier_unpin(kv_tier *tier, uint32_t pin)
{
    pthread_mutex_lock(&tier->lock);
    kv_index_unpin(&tier->inventory.index, pin);
    pthread_mutex_unlock(&tier->lock);
}

void kv_tier_touch(kv_tier *tier, const kv_scope *scopes, const flashstore_kv_page *pages,
                   size_t count)
{
    pthread_mutex_lock(&tier->lock);
    while (count-- > 0) {
        kv_label label = kv_label_of(scopes, &pages[count]);
        uint32_t entry = kv_index_find(&tier->inventory.index, &label.name);
        if (entry != NO_ENTRY)
            inventory_use(&tier->inventory, entry);
    }
    pthread_mutex_unlock(&tier->lock);
}

static flashstore_kv_outcome queue_move(kv_tier *tier, const tier_move *wanted,
                                        const kv_label *label, kv_direction direction)
{
    tier_move *move = malloc(sizeof *move);
    if (move)
        *move = *wanted;
    pthread_mutex_lock(&tier->lock);
    flashstore_kv_outcome outcome = !move
                                        ? tier_fail_move(tier, wanted, direction, FAIL_NO_MEMORY())
                                    : direction == KV_PUT ? tier_queue_write(tier, move, label)
                                                          : tier_queue_read(tier, move, label);
    pthread_mutex_unlock(&tier->lock);
    if (outcome != FLASHSTORE_KV_PENDING)
        free(move);
    return outcome;
}

flashstore_kv_outcome kv_tier_write(kv_tier *tier, kv_pool *pool, const flashstore_kv_page *page,
                                    const kv_label *label, const kv_completion *completion)
{
    return queue_move(tier, &(tier_move){.pool = pool, .page = *page, .completion = *completion},
                      label, KV_PUT);
}

flashstore_kv_outcome kv_tier_read(kv_tier *tier, kv_pool *pool, const flashstore_kv_page *page,
                                   const kv_name *name, const kv_completion *completion)
{
    return queue_move(tier, &(tier_move){.pool = pool, .page = *page, .completion = *completion},
                      &(kv_label){.name = *name}, KV_GET);
}

void kv_tier_begin_flush(kv_tier *tier)
{
    pthread_mutex_lock(&tier->lock);
    tier_flush_writes(tier);
    pthread_mutex_unlock(&tier->lock);
}

void kv_tier_remove(kv_tier *tier, const kv_name *name)
{
    pthread_mutex_lock(&tier->lock);
    inventory_remove(&tier->inventory, name);
    error_keep(&tier->flush_error, tier_note_removed(tier, name));
    pthread_mutex_unlock(&tier->lock);
}

flashstore_status kv_tier_clear(kv_tier *tier)
{
    if (tier->settings.is_read_only)
        return FAIL(FLASHSTORE_READ_ONLY, "the KV tier is read-only, so it cannot be cleared");
    if (tier->store)
        TRY(store_renew_kv_salt(tier->store));
    return tier_load_secret(tier);
}

static flashstore_status flush(kv_tier *tier, uint64_t deadline_ns)
{
    TRY(tier_await_writes(tier, tier_flush_writes(tier), deadline_ns));
    TRY(tier_await_round(tier, deadline_ns));
    flashstore_status status = error_raise(&tier->flush_error);
    tier->flush_error.status = FLASHSTORE_OK;
    return status;
}

flashstore_status kv_tier_flush(kv_tier *tier, uint64_t deadline_ns)
{
    pthread_mutex_lock(&tier->lock);
    flashstore_status status = flush(tier, deadline_ns);
    pthread_mutex_unlock(&tier->lock);
    return status;
}

void kv_tier_stat(kv_tier *tier, flashstore_kv_stats *stats)
{
    pthread_mutex_lock(&tier->lock);
    stats->tier_evictions = tier->inventory.evictions;
    stats->tier_errors = tier->counts.tier_errors;
    stats->tier_written_bytes = tier->counts.tier_written_bytes;
    stats->tier_read_bytes = tier->counts.tier_read_bytes;
    stats->tier_unwritten_pages = tier->counts.tier_unwritten_pages;
    stats->tier_pages = tier->inventory.ready_pages;
    stats->tier_bytes = tier->inventory.bytes;
    stats->tier_packs = tier->inventory.pack_count;
    pthread_mutex_unlock(&tier->lock);
}
