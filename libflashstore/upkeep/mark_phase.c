#include "libflashstore/upkeep/mark_phase.h"

#include <stdlib.h>

#include "libflashstore/store/damage.h"
#include "libflashstore/upkeep/base_marks.h"
#include "support/array.h"

enum {
    WORTH_SHARING_PAGES = 16384,
    PAGES_A_LOOKUP = 8 /* so many are counted in order in the time that finding one takes */
};

static void forget_packs(mark_phase *self)
{
    base_marks_remove(self);
    while (self->pack_count > 0)
        free(self->packs[--self->pack_count].pages);
    pack_index_release(self->index);
    self->index = NULL;
}

void mark_phase_clear(mark_phase *self)
{
    forget_packs(self);
    free(self->packs);
    for (size_t i = 0; i < self->lineage_count; i++)
        lineage_uses_free(self->lineages[i]);
    free(self->lineages);
    use_counts_clear(&self->total.pages);
    manifest_uses_clear(&self->total.manifests);
    catalog_free(&self->list);
    free(self->total.damaged.items);
    *self = (mark_phase){
        .total = {.store = self->total.store, .skips_damaged = self->total.skips_damaged}};
}

/* The index may have packs that the mark phase lacks. Those are counted whole later, as are the
 * packs whose pages they hide. */
static bool locate(const mark_phase *self, const page_key *key, page_location *at)
{
    page_id id = {{0}};
    memcpy(&id, key, sizeof *key);
    stored_page found = pack_index_find_start(self->index, &id, sizeof *key);
    *at = found.at;
    return found.table && at->pack < self->pack_count;
}

static void follow_change(use_totals *total, const page_key *key, bool is_used)
{
    mark_phase *self = (mark_phase *)total;
    page_location at;
    self->needs_recount |= ++self->followed_changes > total->pages.used_pages / PAGES_A_LOOKUP;
    if (self->has_run && !self->needs_recount && locate(self, key, &at) &&
        self->packs[at.pack].pages)
        pack_use_mark(&self->packs[at.pack], at.entry, is_used);
}

static flashstore_status count_pack(mark_phase *self, uint32_t pack)
{
    pack_use *use = &self->packs[pack];
    const pack_entry *entries = use->table->entries;
    uint32_t count = use->pack.summary.page_count;
    if (!use->pages && !(use->pages = calloc(bitmap_words(count), sizeof *use->pages)))
        return FAIL_NO_MEMORY();
    use->changes_seen = pack_index_pack(self->index, pack).changes;
    use->duplicate_count = 0;
    for (uint32_t entry = 0; entry < count; entry++) {
        if (entry + PREFETCH_DISTANCE < count)
            use_counts_prefetch(&self->total.pages,
                                (const page_key *)&entries[entry + PREFETCH_DISTANCE].id);
        page_key key = page_key_of(&entries[entry].id);
        page_location at, own = {pack, entry};
        bool is_used = use_counts_has(&self->total.pages, &key);
        if (is_used && use->changes_seen > 0 && (is_used = locate(self, &key, &at)) &&
            page_location_compare(at, own) != 0) {
            is_used =
                at.pack != pack &&
                store_suspects(self->total.store, &self->packs[at.pack].pack.summary.reference.id);
            use->duplicate_count += is_used;
        }
        pack_use_mark(use, entry, is_used);
    }
    return FLASHSTORE_OK;
}

static flashstore_status count_if_stale(void *context, size_t step, uint32_t worker)
{
    (void)worker;
    mark_phase *self = context;
    uint32_t pack = (uint32_t)step;
    const pack_use *use = &self->packs[pack];
    bool is_stale =
        use->table && (!use->pages || self->needs_recount ||
                       use->changes_seen != pack_index_pack(self->index, pack).changes ||
                       (use->changes_seen > 0 && store_damage_count(self->total.store) > 0));
    return is_stale ? count_pack(self, pack) : FLASHSTORE_OK;
}

static flashstore_status count_packs(mark_phase *self)
{
    bool shares = self->needs_recount && self->total.pages.used_pages >= WORTH_SHARING_PAGES;
    TRY(workers_run(shares ? self->total.store->objects.workers : NULL, self->pack_count,
                    count_if_stale, self));
    uint64_t found_pages = 0;
    for (uint32_t pack = 0; pack < self->pack_count; pack++)
        found_pages += self->packs[pack].page_count - self->packs[pack].duplicate_count;
    self->needs_recount = false;
    self->followed_changes = 0;
    self->has_missing_pages = found_pages < self->total.pages.used_pages;
    return FLASHSTORE_OK;
}

/* Runs under the root lock, so that the index has exactly that catalog's packs. */
static flashstore_status take_catalog(void *context, const catalog *list, const store_root *root)
{
    mark_phase *self = context;
    TRY(catalog_copy(&self->list, list));
    self->root = *root;
    if (self->newest_index != self->index) {
        forget_packs(self);
        self->index = pack_index_hold(self->newest_index);
    }
    uint32_t count = pack_index_count(self->index);
    TRY(ARRAY_RESERVE(self->packs, self->pack_capacity, count));
    while (self->pack_count < count)
        self->packs[self->pack_count++] = (pack_use){0};
    for (uint32_t pack = 0; pack < count; pack++) {
        pack_use *use = &self->packs[pack];
        indexed_pack each = pack_index_pack(self->index, pack);
        if (each.listed.is_removed) {
            free(use->pages);
            *use = (pack_use){0};
        }
        use->table = each.table;
        use->pack = each.listed;
    }
    self->unread.status = FLASHSTORE_OK;
    error_keep(&self->unread, pack_index_check_tables(self->index));
    return FLASHSTORE_OK;
}

/* Walks the lineages and the listed ranks side by side. `next` gets every lineage that is left,
 * after a failure too. */
static flashstore_status merge_lineages(mark_phase *self, const listed_rank *ranks, size_t count,
                                        lineage_uses **next, size_t *next_count)
{
    flashstore_status status = FLASHSTORE_OK;
    size_t old = 0;
    while (status == FLASHSTORE_OK && (old < self->lineage_count || count > 0)) {
        lineage_uses *each = NULL;
        if (old < self->lineage_count &&
            (count == 0 || lineage_uses_compare(self->lineages[old], ranks) <= 0))
            each = self->lineages[old++];
        else if ((status = lineage_uses_create(self->total.store, ranks, &each)) != FLASHSTORE_OK)
            break;
        size_t members = 0;
        while (members < count && lineage_uses_compare(each, &ranks[members]) == 0)
            members++;
        status = lineage_uses_update(each, &self->total, ranks, members);
        ranks += members;
        count -= members;
        /* Most lineages of a store get no more snapshots, so their ids are not kept. */
        if (!self->has_run)
            lineage_uses_trim(each);
        if (members == 0 && status == FLASHSTORE_OK)
            lineage_uses_free(each);
        else
            next[(*next_count)++] = each;
    }
    while (old < self->lineage_count)
        next[(*next_count)++] = self->lineages[old++];
    return status;
}

static flashstore_status read_ahead_and_merge(mark_phase *self, const listed_rank *ranks,
                                              size_t count, lineage_uses **next, size_t *next_count)
{
    use_totals *total = &self->total;
    total->ahead = (manifest_reader){.objects = &total->store->objects};
    /* Without memory to read a manifest ahead, it is read when its turn comes. */
    for (size_t i = 0; i < count; i++)
        if (!manifest_uses_has(&total->manifests, &listed_rank_manifest(&ranks[i])->id))
            IGNORE(manifest_reader_expect(&total->ahead, ranks, i));
    flashstore_status status = merge_lineages(self, ranks, count, next, next_count);
    manifest_reader_free(&total->ahead);
    return status;
}

static flashstore_status count_snapshots(mark_phase *self)
{
    listed_rank *ranks = NULL;
    size_t count = 0, next_count = 0;
    TRY(catalog_list_ranks(&self->list, &ranks, &count));
    lineage_uses **next = calloc(self->lineage_count + count + 1, sizeof(lineage_uses *));
    flashstore_status status = next ? lineage_uses_order(ranks, count) : FAIL_NO_MEMORY();
    if (status == FLASHSTORE_OK) {
        status = read_ahead_and_merge(self, ranks, count, next, &next_count);
        free(self->lineages);
        self->lineages = next;
        self->lineage_count = next_count;
    } else {
        free(next);
    }
    free(ranks);
    return status;
}

static flashstore_status update(mark_phase *self)
{
    flashstore *store = self->total.store;
    self->total.on_change = follow_change;
    base_marks_remove(self);
    flashstore_status status =
        store_read_indexed_catalog(store, &self->newest_index, take_catalog, self);
    pack_index_release(self->newest_index);
    self->newest_index = NULL;
    TRY(status);
    self->total.damaged.count = 0;
    TRY(count_snapshots(self));
    self->has_run = true;
    TRY(count_packs(self));
    return base_marks_add(self);
}

flashstore_status mark_phase_update(mark_phase *self)
{
    flashstore_status status = update(self);
    if (status == FLASHSTORE_NO_MEMORY)
        mark_phase_clear(self);
    return status;
}
