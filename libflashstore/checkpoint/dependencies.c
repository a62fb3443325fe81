#include "libflashstore/checkpoint/dependencies.h"

#include "libflashstore/store/damage.h"
#include "libflashstore/store/missing_objects.h"
#include "libflashstore/store/page_lookup.h"
#include "libflashstore/store/root.h"
#include "libflashstore/upkeep/reclaim.h"
#include "support/array.h"
#include "support/clock.h"

/* For this long, an early check of the packs replaces the check before the commit. */
#define EARLY_CHECK_NS (200 * MILLISECOND_NS)

/* A collector that had not seen the lease may have taken the pack since the index was made. */
static flashstore_status put_leases_and_catch_up(capture *self)
{
    flashstore *store = self->lineage->store;
    TRY(reclaim_wait(store, &self->interrupted));
    leases_put(store, &self->lineage->leases);
    TRY(store_refresh(store));
    return store_update_index(store, &self->index);
}

static uint64_t sequence_of(stored_page link)
{
    return link.table->summary.reference.id.sequence;
}

static bool leases_cover_chain(const lease_set *leases, const page_chain *chain)
{
    for (uint32_t i = 0; i < chain->length; i++)
        if (!leases_cover(leases->notes, leases->count, sequence_of(chain->links[i])))
            return false;
    return true;
}

flashstore_status capture_finds_page(capture *self, const page_id *id, bool is_paused, bool *found)
{
    flashstore *store = self->lineage->store;
    lease_set *leases = &self->lineage->leases;
    for (;;) {
        page_chain chain;
        *found = store_find_chain(store, self->index, id, &chain);
        self->lineage->seen.may_use_other_packs |= *found;
        if (!*found || !self->takes_leases || leases->count == MAX_LEASES ||
            leases_cover_chain(leases, &chain))
            return FLASHSTORE_OK;
        /* This handle's own collection would not see the lease in time. */
        if ((is_paused || self->interrupted) && reclaim_is_under_way(store)) {
            *found = false;
            return FLASHSTORE_OK;
        }
        for (uint32_t i = 0; i < chain.length; i++)
            leases_add_packs(leases, sequence_of(chain.links[i]));
        if (is_paused || self->interrupted)
            return FLASHSTORE_OK;
        TRY(put_leases_and_catch_up(self));
    }
}

flashstore_status capture_read_notes(capture *self)
{
    flashstore *store = self->lineage->store;
    last_seen *seen = &self->lineage->seen;
    seen->may_use_other_packs |=
        !reference_equal(&seen->confirmed, &self->lineage->baseline.chain.head);
    return store_was_just_seen_blank(store) ? FLASHSTORE_OK : store_refresh_notes(store);
}

static uint64_t unseen_for_ns(const flashstore_lineage *lineage, object_kind kind)
{
    return clock_now_ns() - max_u64(lineage->store->opened_ns, lineage->seen.by_kind_ns[kind]);
}

static bool is_overdue(const flashstore_lineage *lineage, object_kind kind)
{
    const last_seen *seen = &lineage->seen;
    return !lineage->store->is_in_s3 || unseen_for_ns(lineage, kind) >= S3_TRUST_NS ||
           (kind == OBJECT_PACK && seen->skipped_packs && seen->may_use_other_packs);
}

static flashstore_status check_kind(capture *self, object_kind kind)
{
    flashstore_lineage *lineage = self->lineage;
    flashstore *store = lineage->store;
    last_seen *seen = &lineage->seen;
    uint64_t seen_ns = clock_now_ns();
    /* An object that the check skips counts as seen only when it last really was. */
    object_reference manifest = self->part.rank.manifest;
    if (kind == OBJECT_MANIFEST && store->is_in_s3 &&
        seen_ns < seen->new_manifest_ns + S3_TRUST_NS / 2 && !reference_is_null(&manifest)) {
        manifest = (object_reference){0};
        seen_ns = seen->new_manifest_ns;
    } else if (kind == OBJECT_CATALOG) {
        seen_ns = min_u64(seen_ns, store_head_seen_ns(store));
    }
    bool saw_all, was_checked_early = kind == OBJECT_PACK && seen_ns < self->early_check_ends_ns;
    TRY(store_check_objects_of(store, kind, self->index, &self->writer.packs,
                               was_checked_early ? &(resolved_snapshot){0} : &lineage->baseline,
                               &manifest, &saw_all));
    self->checks++;
    seen->by_kind_ns[kind] = seen_ns;
    if (kind == OBJECT_PACK) {
        seen->skipped_packs = !saw_all;
        seen->may_use_other_packs = false;
    }
    return FLASHSTORE_OK;
}

flashstore_status capture_check_objects(capture *self)
{
    for (object_kind kind = OBJECT_PACK; kind <= OBJECT_CATALOG; kind++)
        if (is_overdue(self->lineage, kind))
            TRY(check_kind(self, kind));
    return FLASHSTORE_OK;
}

flashstore_status capture_check_packs_early(capture *self)
{
    flashstore_lineage *lineage = self->lineage;
    if (lineage->store->is_in_s3 || lineage->is_checkpointing || self->writer.packs.has_deltas)
        return FLASHSTORE_OK;
    self->early_check_ends_ns = clock_now_ns() + EARLY_CHECK_NS;
    return store_check_objects_of(lineage->store, OBJECT_PACK, self->index, &(table_set){0},
                                  &lineage->baseline, NULL, &(bool){false});
}

static flashstore_status read_collection_id(void *id, const catalog *list, const store_root *root)
{
    (void)root;
    *(random_id *)id = catalog_version_of(list).collection;
    return FLASHSTORE_OK;
}

/* If gc has moved pages since the capture began, their new packs are the ones to check. */
static flashstore_status find_moved_pages(capture *self)
{
    flashstore *store = self->lineage->store;
    random_id collection;
    TRY(store_update_index(store, &self->index));
    TRY(store_read_catalog(store, AS_LAST_SEEN, read_collection_id, &collection));
    if (memcmp(&collection, &self->part.precondition.version.collection, sizeof collection) == 0)
        return FLASHSTORE_OK;
    return store_search_map(store, &self->index, &self->lineage->baseline.map, UNCHANGED_PAGES,
                            &(bool){false});
}

/* Once half of S3_TRUST_NS has passed, each commit checks one kind of object. So no commit of a
 * frequent writer pays for all the checks. */
static flashstore_status check_before_commit(capture *self)
{
    flashstore_lineage *lineage = self->lineage;
    flashstore *store = lineage->store;
    store_root root = store_last_root(store);
    bool is_blank = catalog_id_is_blank(&root.catalog.id), has_overdue = false;
    /* A blank store has nothing that anyone could have found damaged. */
    if (!store->is_in_s3 || (!is_blank && (seconds_now() - self->start) * 1e9 >= S3_TRUST_NS))
        TRY(store_refresh_notes(store));
    object_kind oldest = OBJECT_PACK;
    for (object_kind kind = OBJECT_PACK; kind <= OBJECT_CATALOG; kind++) {
        has_overdue |= is_overdue(lineage, kind);
        if (lineage->seen.by_kind_ns[kind] < lineage->seen.by_kind_ns[oldest])
            oldest = kind;
    }
    if (!has_overdue && (reference_is_null(&lineage->seen.confirmed) ||
                         unseen_for_ns(lineage, oldest) < S3_TRUST_NS / 2))
        return FLASHSTORE_OK;
    TRY(find_moved_pages(self));
    uint64_t start_ns = clock_now_ns();
    TRY(has_overdue ? capture_check_objects(self) : check_kind(self, oldest));
    /* A blank catalog is probed only to notice a wipe, which would have taken these packs too. */
    if (is_blank && self->writer.packs.pack_count > 0 && store_damage_count(store) == 0 &&
        lineage->seen.by_kind_ns[OBJECT_PACK] >= start_ns)
        store_trust_blank_head(store, start_ns);
    return FLASHSTORE_OK;
}

static bool is_whole(const capture *self, chain_finder *finder, const page_id *id)
{
    const table_set *own = &self->writer.packs;
    page_location at;
    if (table_set_find(own, id, &at) &&
        store_suspects(self->lineage->store, &own->packs[at.pack]->summary.reference.id))
        return false;
    return page_id_is_zero(id) || chain_exists(finder, id);
}

flashstore_status capture_confirm(capture *self, bool *needs_base)
{
    flashstore_lineage *lineage = self->lineage;
    flashstore *store = lineage->store;
    TRY(base_tables_check(&self->base_tables, store));
    TRY(check_before_commit(self));
    lineage->seen.confirmed = self->part.rank.manifest;
    if (!(*needs_base = self->damage_seen != store_damage_count(store)))
        return FLASHSTORE_OK;
    TRY(store_update_index(store, &self->index));
    const snapshot_map *map = &lineage->baseline.map;
    chain_finder finder = store_chain_finder(store, self->index);
    finder.own = &self->writer.packs;
    for (size_t i = 0; i < map->count; i++) {
        const region_map *region = map->regions[i];
        for (uint64_t page = 0; page < region->page_count; page++)
            if ((self->can_retry = !is_whole(self, &finder, &region->ids[page])))
                return FAIL(
                    FLASHSTORE_CONFLICT,
                    "%s has lost pages that the snapshot of '%s' counted on: take it again, "
                    "which stores them anew",
                    store->location, lineage->name);
    }
    return FLASHSTORE_OK;
}
