#include "libflashstore/checkpoint/reliance.h"

#include "libflashstore/store/catalog_index.h"
#include "libflashstore/store/damage.h"
#include "libflashstore/store/losses.h"
#include "libflashstore/store/root.h"
#include "libflashstore/upkeep/reclaim.h"
#include "support/array.h"
#include "support/clock.h"

/* Where each request is paid for. */
#define S3_LOOK_INTERVAL_NS (10000 * MILLISECOND_NS)

/* A collector that had not seen the lease may have taken the pack since the index was made. */
static flashstore_status put_leases_and_catch_up(capture *self)
{
    flashstore *store = self->lineage->store;
    TRY(reclaim_wait(store, &self->interrupted));
    leases_put(store, &self->lineage->leases);
    pthread_mutex_lock(&store->root_lock);
    flashstore_status status = store_refresh(store);
    pthread_mutex_unlock(&store->root_lock);
    TRY(status);
    return store_load_index(store, &self->index);
}

flashstore_status capture_finds_page(capture *self, const page_id *id, bool is_paused, bool *found)
{
    flashstore *store = self->lineage->store;
    lease_set *leases = &self->lineage->leases;
    for (;;) {
        const object_reference *pack = store_find_page(store, self->index, id);
        *found = pack;
        if (!pack || !self->takes_leases || leases->count == MAX_LEASES ||
            leases_cover(leases->notes, leases->count, pack->id.sequence))
            return FLASHSTORE_OK;
        /* This handle's own collection would not see the lease in time. */
        if ((is_paused || self->interrupted) && reclaim_is_under_way(store)) {
            *found = false;
            return FLASHSTORE_OK;
        }
        leases_add_packs(leases, pack->id.sequence);
        if (is_paused || self->interrupted)
            return FLASHSTORE_OK;
        TRY(put_leases_and_catch_up(self));
    }
}

static bool look_is_due(const capture *self)
{
    const flashstore *store = self->lineage->store;
    return !store->is_in_s3 ||
           clock_now_ns() >=
               larger(store->opened_ns, self->lineage->looked_ns) + S3_LOOK_INTERVAL_NS;
}

flashstore_status capture_look_for_losses(capture *self)
{
    flashstore_lineage *lineage = self->lineage;
    if (!look_is_due(self))
        return FLASHSTORE_OK;
    uint64_t start_ns = clock_now_ns();
    TRY(store_look_for_losses(lineage->store, self->index, &self->writer.packs, &lineage->baseline,
                              &self->part.rank.manifest));
    lineage->looked_ns = start_ns;
    return FLASHSTORE_OK;
}

static bool is_whole(capture *self, const page_id *id)
{
    flashstore *store = self->lineage->store;
    const page_index *own = &self->writer.packs;
    page_location at;
    if (page_index_find(own, id, &at))
        return !store_suspects(store, &own->contents.packs[at.pack]->summary.reference.id);
    return page_id_is_zero(id) || store_find_page(store, self->index, id);
}

flashstore_status capture_confirm(capture *self, bool *needs_base)
{
    flashstore_lineage *lineage = self->lineage;
    flashstore *store = lineage->store;
    if (look_is_due(self)) {
        TRY(store_read_notes(store, &self->notes));
        /* Its pages may have been moved since it began. */
        TRY(store_load_index(store, &self->index));
        TRY(capture_look_for_losses(self));
    }
    if (!(*needs_base = self->damage_seen != store->damage_count))
        return FLASHSTORE_OK;
    TRY(store_load_index(store, &self->index));
    const snapshot_map *map = &lineage->baseline.map;
    for (size_t i = 0; i < map->count; i++) {
        const region_map *region = map->regions[i];
        for (uint64_t page = 0; page < region->page_count; page++)
            if ((self->was_overtaken = !is_whole(self, &region->ids[page])))
                return FAIL(
                    FLASHSTORE_CONFLICT,
                    "%s has lost pages that the snapshot of '%s' counted on: take it again, "
                    "which stores them anew",
                    store->location, lineage->name);
    }
    return FLASHSTORE_OK;
}
