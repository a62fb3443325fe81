/* Copies pages between replicas, and ready ciphertext between any stores. Ids stay as they are, and
 * ciphertext moves from pack to pack. */
#include <stdlib.h>

#include "format/extents.h"
#include "libflashstore/copy/target.h"
#include "libflashstore/store/damage.h"
#include "libflashstore/store/page_locator.h"
#include "libflashstore/store/root.h"

typedef struct mover {
    copy_target *out;
    bool takes_all;
    span_list regions; /* a span for each region to copy, with only `region` set */
    page_locator source;
    page_query query;
    wanted_pages pages;
    const pack_table
        *hinted[MAX_CHAIN_LINKS]; /* for each depth, the target's pack last hinted at */
    repacker packs;
} mover;

static flashstore_status want_region(mover *self, uint32_t number, snapshot_map *map)
{
    const region_map *original = self->regions.spans[number].region;
    region_map *copy = snapshot_map_find(map, original->name);
    extent_list all = extents_of(original);
    if (region_has_extents(original))
        TRY(region_overlay(map, copy, &all));
    for (uint64_t page = 0; page < original->page_count; page++) {
        const page_id *id = &original->ids[page];
        region_set_id(copy, page, id);
        if (!page_id_is_zero(id) && !store_find_page(self->out->to, self->out->index, id))
            TRY(wanted_pages_add(&self->pages, UNLOCATED, (span_page){number, (uint32_t)page}));
    }
    return FLASHSTORE_OK;
}

static flashstore_status give_up(void *context, const wanted_page *page, flashstore_status cause,
                                 bool is_lost)
{
    (void)is_lost;
    mover *self = context;
    const object_id *id =
        &pack_index_table(self->source.index, page->location.pack)->summary.reference.id;
    self->out->can_retry = store_has_dropped(self->out->from, OBJECT_PACK, id);
    if (!self->out->can_retry && cause == FLASHSTORE_DAMAGED) {
        bool is_new = !store_suspects(self->out->from, id);
        store_record_damage(self->out->from, id);
        /* The next attempt reads every table, and one of them may have a later copy of the page. It
         * also prefers a delta to a suspect copy. */
        self->out->can_retry = !pack_index_is_complete(self->source.index) ||
                               (is_new && pack_index_has_deltas(self->source.index));
    }
    return cause;
}

static flashstore_status commit_if_due(void *context)
{
    mover *self = context;
    if (target_commit_is_due(self->out))
        TRY(target_commit_packs(self->out));
    self->packs.sequence = self->out->sequence;
    return FLASHSTORE_OK;
}

static flashstore_status search_target(mover *self)
{
    if (pack_index_is_complete(self->out->index))
        return FLASHSTORE_OK;
    for (const span *each = self->regions.spans; each < self->regions.spans + self->regions.count;
         each++)
        for (uint64_t page = 0; page < each->region->page_count; page++)
            TRY(page_query_add(&self->query, &each->region->ids[page]));
    return store_search_new_pages(self->out->to, &self->out->index, &self->query);
}

/* Whether the target has a base that this delta can be applied to. Its packs become hints. */
static flashstore_status find_base(mover *self, chain_finder *target, const page_form *delta,
                                   bool *is_there)
{
    page_chain chain;
    *is_there = chain_find(target, &delta->base, delta->depth - 1U, NULL, &chain);
    self->out->builds_on_bases |= *is_there;
    for (uint32_t i = 0; i < chain.length; i++) {
        const pack_table **last = &self->hinted[stored_page_form(chain.links[i])->depth];
        if (*last != chain.links[i].table)
            TRY(short_ids_add(&self->out->hints,
                              short_id_of(&chain.links[i].table->summary.reference.id)));
        *last = chain.links[i].table;
    }
    return FLASHSTORE_OK;
}

/* A delta stays a delta, and so takes along its bases down to one that the target has. */
static flashstore_status want_bases(mover *self)
{
    copy_target *out = self->out;
    pack_index *index = self->source.index;
    chain_finder source = {.index = index, .filter = store_suspect_packs(out->from, true)};
    chain_finder target = store_chain_finder(out->to, out->index);
    for (size_t i = pack_index_has_deltas(index) ? self->pages.count : 0; i-- > 0;) {
        const wanted_page page = self->pages.pages[i];
        stored_page stored = {pack_index_table(index, page.location.pack), page.location};
        page_chain chain;
        if ((out->can_retry = !chain_find_from(&source, stored, NULL, &chain)))
            return FAIL(FLASHSTORE_CONFLICT, "gc keeps moving the pages of %s",
                        out->from->location);
        bool is_there = false;
        for (uint32_t j = 1; j < chain.length && !is_there; j++) {
            TRY(find_base(self, &target, stored_page_form(chain.links[j - 1]), &is_there));
            if (!is_there)
                TRY(wanted_pages_add(&self->pages, chain.links[j].at, page.destination));
        }
    }
    return FLASHSTORE_OK;
}

static flashstore_status move(mover *self, const snapshot_map *original, snapshot_map *copy)
{
    copy_target *out = self->out;
    for (size_t i = 0; i < original->count; i++)
        if (self->takes_all || region_has_extents(original->regions[i]))
            self->regions.spans[self->regions.count++].region = original->regions[i];
    TRY(search_target(self));
    for (uint32_t i = 0; i < self->regions.count; i++)
        TRY(want_region(self, i, copy));
    TRY(locator_find_again(&self->source, &self->pages, 1));
    TRY(want_bases(self));
    TRY(wanted_pages_sort_unique(&self->pages));
    for (size_t i = 0; i < self->pages.count; i++) {
        page_location at = self->pages.pages[i].location;
        out->progress.total_bytes +=
            padded_length(pack_index_table(self->source.index, at.pack)->entries[at.entry].length);
    }
    flashstore *deeper =
        out->from->storage.connections > out->to->storage.connections ? out->from : out->to;
    self->packs = (repacker){.source = &out->from->storage,
                             .index = self->source.index,
                             .target = &out->to->storage,
                             .keys = out->to->keys,
                             .spaces = &deeper->spaces,
                             .sequence = out->sequence,
                             .progress = &out->progress,
                             .on_damage = {give_up, self},
                             .on_pause = commit_if_due,
                             .context = self,
                             .written = &out->uncommitted};
    return repacker_run(&self->packs, &self->pages);
}

flashstore_status copy_sealed_pages(copy_target *out, const snapshot_map *original,
                                    snapshot_map *copy, bool to_replica)
{
    mover self = {.out = out,
                  .takes_all = to_replica,
                  .regions = {.spans = calloc(original->count + 1, sizeof(span)),
                              .page_bytes = original->page_bytes},
                  .source = {.store = out->from, .spans = &self.regions, .map = original}};
    flashstore_status status = self.regions.spans ? move(&self, original, copy) : FAIL_NO_MEMORY();
    free(self.regions.spans);
    free((void *)self.query.ids);
    pack_index_release(self.source.index);
    free(self.pages.pages);
    return status;
}
