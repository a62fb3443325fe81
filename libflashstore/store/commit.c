#include "libflashstore/store/commit.h"

#include <stdlib.h>

#include "format/segment.h"
#include "libflashstore/pipeline/objects.h"
#include "libflashstore/store/commit_queue.h"
#include "libflashstore/store/internal.h"
#include "libflashstore/store/receipts.h"
#include "libflashstore/store/record_access.h"
#include "libflashstore/store/reserve.h"
#include "support/array.h"
#include "support/cancel.h"
#include "support/clock.h"
#include "support/secret.h"

enum {
    MAX_ATTEMPTS = 1000,
    MAX_COMPACTING_ATTEMPTS = 8, /* others may commit faster than a large catalog is written */
    ATTEMPTS_OUTSIDE_QUEUE = 2,  /* for a stale commit; one that loses the swap queues at once */
    MAX_RESENDS = 3,
    MAX_PAUSE_MICROSECONDS = 200000
};

typedef struct committer {
    flashstore *store;
    commit *change;
    int attempts;
    queue_place place;
    reference_list lost_segments; /* written for swaps that were lost */
    /* These describe the last attempt. */
    commit_decision decision;
    bool lost_race;
    object_id old_catalog;
} committer;

flashstore_status commit_add_packs(catalog *list, const pack_summary *packs, size_t count,
                                   bool early)
{
    for (size_t i = 0; i < count; i++) {
        TRY(commit_check_fence(list, packs[i].reference.id.sequence));
        TRY(catalog_add_pack(list, &packs[i], early));
    }
    return FLASHSTORE_OK;
}

flashstore_status commit_check_fence(const catalog *list, uint64_t sequence)
{
    if (sequence >= list->state.fence)
        return FLASHSTORE_OK;
    return FAIL(FLASHSTORE_CONFLICT, "gc took what it had stored for abandoned: try again, and "
                                     "give gc a longer grace period");
}

/* Finds out whether a swap whose reply was lost has happened. Returns FLASHSTORE_CONFLICT if it has
 * not and no longer can. */
static flashstore_status resolve_lost_reply(flashstore *store, const commit *change)
{
    const store_root *sent = &change->root;
    uint64_t version_sent = store->record.version;
    flashstore_status status = record_swap(store, store->keys, sent);
    for (int round = 0; status != FLASHSTORE_OK && round < MAX_RESENDS; round++) {
        if ((status = root_refresh(store)) != FLASHSTORE_OK)
            continue;
        bool moved = store->record.version != version_sent;
        const random_id *winner = catalog_commit_at(&store->state->catalog, sent->sequence);
        if (moved && (winner ? !random_id_equal(winner, &change->id)
                             : store->state->root.sequence < sent->sequence))
            return FAIL(FLASHSTORE_CONFLICT, "another writer committed first");
        if (moved && !winner && !catalog_find_id(&store->state->catalog, NULL, &change->id)) {
            status = FAIL(FLASHSTORE_IO, "too many commits have followed it to tell");
            break;
        }
        /* A root that can be read may still not be durable. A swap that succeeds is. */
        status = record_swap(store, store->keys, moved ? &store->state->root : sent);
    }
    if (status != FLASHSTORE_OK)
        return FAIL(FLASHSTORE_OUTCOME_UNKNOWN,
                    "outcome unknown: the commit to %s may or may not have happened: %s",
                    store->location, flashstore_error_message());
    return FLASHSTORE_OK;
}

static size_t choose_segments_to_keep(const committer *self, uint64_t damage_seen)
{
    const catalog *list = &self->store->state->catalog;
    /* The first snapshot rewrites the whole catalog, so that no snapshot depends on a blank one. */
    if (catalog_id_is_blank(&self->old_catalog) && list->count.entries > 0)
        return 0;
    if (damage_seen != self->store->state->catalog_damage_seen && !self->change->used_reserve)
        return 0;
    if (self->change->used_reserve && list->segment_count < MAX_CATALOG_CHAIN)
        return list->segment_count;
    return self->change->compacts && self->attempts <= MAX_COMPACTING_ATTEMPTS
               ? 0
               : segments_to_keep(list);
}

/* Reads the segment back as any other handle would, since merging has moved positions. If that
 * fails, the next refresh reads it from the storage. */
static void take_own_segment(flashstore *store, const commit *change, const encoder *segment)
{
    decoder body = {.next = segment->bytes, .left = segment->size};
    segment_decode_parent(&body);
    catalog_truncate(&store->state->catalog, change->kept_segments);
    if (segment_apply(&body, &store->state->catalog, &change->root.catalog) != FLASHSTORE_OK)
        return;
    root_set(store, &change->root);
    /* The index takes these tables later, when it next follows the catalog, since a slow commit may
     * hold up serving. A table that cannot be kept here is read from storage like any other. */
    if (change->packs)
        IGNORE(table_set_absorb(&store->state->committed, change->packs));
}

static flashstore_status write_and_swap(committer *self, encoder *segment)
{
    flashstore *store = self->store;
    commit *change = self->change;
    uint64_t damage_seen = store->notes->damage_count;
    change->kept_segments = choose_segments_to_keep(self, damage_seen);
    segment_encode(segment, &store->state->catalog, change->kept_segments);
    TRY(encode_finish(segment));
    encoder body = {0};
    encode_bytes(&body, segment->bytes, segment->size);
    TRY(catalog_put(&store->objects, &store->state->catalog, store->state->root.sequence, &body,
                    &change->root.catalog));
    catalog_truncate(&store->state->catalog, store->state->catalog.segment_count);
    change->catalog_bytes += CATALOG_COPIES * change->root.catalog.tail_bytes;

    /* The only commit point: a crash before it leaves strays, and nothing else. */
    change->swap_sent = true;
    flashstore_status status = record_swap(store, store->keys, &change->root);
    if (status == FLASHSTORE_OK)
        take_own_segment(store, change, segment);
    if (status == FLASHSTORE_OUTCOME_UNKNOWN)
        status = resolve_lost_reply(store, change);
    if (status == FLASHSTORE_OK && change->kept_segments == 0)
        store->state->catalog_damage_seen = damage_seen;
    if (status == FLASHSTORE_OK) {
        change->follows_own = store->state->own_sequence + 1 == change->root.sequence;
        store->state->own_sequence = change->root.sequence;
    }
    self->lost_race = status == FLASHSTORE_CONFLICT;
    return status;
}

/* Records the manifests of the snapshots that the commit forgets. That is harmless if the commit
 * then fails, since a collector counts the uses itself. */
static flashstore_status note_forgotten(committer *self)
{
    const catalog *list = &self->store->state->catalog;
    reference_list *forgotten = &self->store->state->forgotten;
    self->change->has_forgotten = false;
    for (size_t i = catalog_top(list, list->segment_count).ends.removals; i < list->count.removals;
         i++) {
        if (list->removals[i].is_pack)
            continue;
        const catalog_entry *entry = &list->entries[list->removals[i].position];
        for (uint32_t rank = 0; rank < entry->info.rank_count; rank++)
            TRY(reference_list_add(forgotten, &entry->ranks[rank].manifest));
        self->change->has_forgotten |= entry->info.rank_count > 0;
    }
    return FLASHSTORE_OK;
}

static flashstore_status change_catalog(committer *self)
{
    commit *change = self->change;
    catalog *list = &self->store->state->catalog;
    change->root = self->store->state->root;
    self->old_catalog = change->root.catalog.id;
    list->state.sequence = ++change->root.sequence;
    list->state.time_ns = (int64_t)clock_wall_ns();
    memcpy(list->state.kv_salt, change->root.kv_salt, KV_SALT_BYTES);
    TRY(catalog_add_commit(list, &(catalog_commit){list->state.sequence, change->id}));
    if (change->apply)
        TRY(change->apply(change, list, &self->decision));
    return note_forgotten(self);
}

static flashstore_status attempt(committer *self)
{
    flashstore *store = self->store;
    self->decision = COMMIT_GOES_AHEAD;
    self->lost_race = false;
    TRY(root_refresh(store));
    encoder segment = {0};
    flashstore_status status = change_catalog(self);
    if (status == FLASHSTORE_OK && self->decision == COMMIT_GOES_AHEAD)
        status = write_and_swap(self, &segment);
    catalog_truncate(&store->state->catalog, store->state->catalog.segment_count);
    free(segment.bytes);
    return status;
}

/* Sleeps for a random time, so that writers who collide in spite of the queue do not meet again. */
static flashstore_status back_off(int attempts)
{
    uint32_t random;
    TRY(random_fill(&random, sizeof random));
    uint64_t limit =
        min_u64(MAX_PAUSE_MICROSECONDS, UINT64_C(500) << min_u64((uint64_t)attempts, 10));
    sleep_ns(random % limit * 1000);
    return cancel_check();
}

static flashstore_status note_lost_race(committer *self)
{
    TRY(reference_list_add(&self->lost_segments, &self->change->root.catalog));
    return self->lost_segments.count > 1 ? back_off(self->attempts) : FLASHSTORE_OK;
}

/* Deletes the segments of lost swaps, which no root can refer to after this commit. The catalog
 * decides which they are, not the authority's report that a swap failed. */
static void remove_lost_segments(const committer *self)
{
    flashstore *store = self->store;
    const reference_list *lost = &self->lost_segments;
    size_t count = 0;
    store_lock(store);
    for (size_t i = 0; root_has_catalog(store) && i < lost->count; i++)
        if (lost->items[i].id.sequence < store->state->root.sequence &&
            !catalog_refers_to(&store->state->catalog, OBJECT_CATALOG, &lost->items[i].id))
            lost->items[count++] = lost->items[i];
    store_unlock(store);
    remover unwanted;
    remover_begin(&unwanted, &store->storage);
    for (size_t i = 0; i < count; i++)
        remover_add(&unwanted, OBJECT_CATALOG, &lost->items[i]);
    remover_end_quietly(&unwanted);
}

static void tell_followers(flashstore *store)
{
    pthread_mutex_lock(&store->commits.lock);
    store->commits.count++;
    pthread_cond_broadcast(&store->commits.changed);
    pthread_mutex_unlock(&store->commits.lock);
}

static flashstore_status keep_trying(committer *self)
{
    flashstore *store = self->store;
    commit *change = self->change;
    while (++self->attempts <= MAX_ATTEMPTS) {
        if (self->lost_race || self->attempts > ATTEMPTS_OUTSIDE_QUEUE ||
            (self->attempts == 1 && commit_queue_was_seen(store)))
            TRY(commit_queue_wait(store, &change->id, &self->place));
        store_lock(store);
        flashstore_status status = attempt(self);
        store_unlock(store);
        change->is_needless = self->decision == COMMIT_IS_NEEDLESS;
        if (self->lost_race) {
            TRY(note_lost_race(self));
        } else if (status == FLASHSTORE_OK && self->decision == COMMIT_IS_STALE) {
            TRY(change->catch_up(change));
        } else if (status == FLASHSTORE_NO_SPACE && change->frees_space && !change->used_reserve) {
            change->used_reserve = true;
            IGNORE(store_remove_superseded(store, true));
        } else {
            tell_followers(store);
            return status;
        }
    }
    return FAIL(FLASHSTORE_CONFLICT, "other writers to %s committed first %d times running",
                store->location, MAX_ATTEMPTS);
}

flashstore_status store_commit(flashstore *store, commit *change)
{
    TRY(random_fill(&change->id, sizeof change->id));
    committer self = {.store = store, .change = change};
    flashstore_status status = keep_trying(&self);
    if (status == FLASHSTORE_OK && !change->is_needless)
        receipt_replace(&store->storage, &self.old_catalog, &change->root.catalog.id);
    commit_queue_leave(store, &self.place);
    if (status == FLASHSTORE_OK && self.lost_segments.count > 0)
        remove_lost_segments(&self);
    free(self.lost_segments.items);
    return status;
}
