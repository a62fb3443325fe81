/* flashstore_gc(), in rounds. Each commits a catalog without some packs, and only then deletes. The
 * first moves the fence and writes no pack, so that it makes room for those that repack. */
#include <stdlib.h>

#include "libflashstore/arguments.h"
#include "libflashstore/store/commit.h"
#include "libflashstore/store/objects.h"
#include "libflashstore/store/reserve.h"
#include "libflashstore/upkeep/repack_plan.h"
#include "libflashstore/upkeep/sweep.h"
#include "support/array.h"
#include "support/clock.h"
#include "support/secret.h"

enum {
    DEFAULT_GRACE_SECONDS = 24 * 60 * 60,
    MAX_SETBACKS = 10 /* rounds that another gc or a repair undoes */
};

/* The most that a round writes before it frees anything, and so the most that a kill wastes. */
#define MOST_ROUND_BYTES (UINT64_C(16) << 30)

typedef struct collector {
    commit change;
    flashstore *store;
    flashstore_gc_options options;
    flashstore_gc_result result;
    progress progress;
    census use;
    id_set damaged_packs; /* they are left to a repair */
    kept_error first_damage;
    uint64_t round_bytes;
    sweep swept; /* the last time */
    /* Of the round. */
    bool moves_fence;
    object_list listed;
    repack_plan plan;
    pack_list written;
    id_set dropped_packs;
    uint64_t fence;
} collector;

/* Moves the fence up to where the root was a grace period ago, as far as an earlier gc noted it. */
static void move_fence(const collector *self, catalog_state *state)
{
    int64_t noted_ns = state->next_fence_time_ns;
    bool is_noted = noted_ns != 0 && noted_ns <= state->time_ns;
    if (self->options.now)
        state->fence = state->sequence;
    else if (is_noted &&
             (uint64_t)(state->time_ns - noted_ns) / 1000000000 < self->options.grace_seconds)
        return;
    else if (is_noted)
        state->fence = larger(state->fence, state->next_fence);
    state->next_fence = state->sequence;
    state->next_fence_time_ns = state->time_ns;
}

/* Of the census's catalog. */
static bool can_drop(const collector *self, size_t position, uint64_t fence)
{
    const catalog_pack *pack = &self->use.view.list.packs[position];
    const pack_use *use = &self->use.packs[position];
    return !pack->is_removed && !pack_is_awaited(pack, fence) &&
           (use->page_count == 0 ||
            !id_set_has(&self->damaged_packs, &pack->summary.reference.id)) &&
           repack_plan_empties(&self->plan, &pack->summary, use);
}

static void add_up_packs(collector *self, uint64_t fence)
{
    const catalog *list = &self->use.view.list;
    flashstore_gc_result *result = &self->result;
    result->live_bytes = result->unused_bytes = 0;
    result->waiting_bytes = self->swept.waiting_bytes;
    for (size_t i = 0; i < list->count.packs; i++) {
        const object_reference *pack = &list->packs[i].summary.reference;
        result->live_bytes += self->use.packs[i].bytes;
        if (!list->packs[i].is_removed && !id_set_has(&self->dropped_packs, &pack->id))
            *(pack_is_awaited(&list->packs[i], fence) ? &result->waiting_bytes
                                                      : &result->unused_bytes) +=
                pack->data_bytes - self->use.packs[i].bytes;
    }
}

static flashstore_status apply(commit *change, catalog *list, commit_verdict *verdict)
{
    collector *self = (collector *)change;
    if (list->state.sequence != self->use.view.root.sequence + 1) {
        *verdict = COMMIT_IS_STALE;
        return FLASHSTORE_OK;
    }
    if (self->moves_fence)
        move_fence(self, &list->state);
    self->fence = list->state.fence;
    TRY(random_fill(&list->state.collection, sizeof list->state.collection));
    id_set_clear(&self->dropped_packs);
    for (uint32_t i = 0; i < list->count.packs; i++) {
        if (!can_drop(self, i, self->fence))
            continue;
        TRY(id_set_add(&self->dropped_packs, &list->packs[i].summary.reference.id));
        TRY(catalog_remove(list, (catalog_removal){i, true}));
    }
    return commit_add_packs(list, self->written.items, self->written.count, false);
}

static flashstore_status catch_up(commit *change)
{
    return census_update(&((collector *)change)->use);
}

static flashstore_status commit_and_sweep(collector *self)
{
    commit *change = &self->change;
    *change = (commit){.apply = apply, .catch_up = catch_up, .frees_space = true, .compacts = true};
    flashstore_status status = store_commit(self->store, change);
    if (status != FLASHSTORE_OK && !change->swap_sent)
        pack_list_abandon(&self->written, &self->store->storage);
    TRY(status);
    self->result.written_bytes += change->catalog_bytes;
    for (size_t i = 0; i < self->written.count; i++)
        self->result.written_bytes += reference_object_bytes(&self->written.items[i].reference);

    sweep_rule rule = {change->root.sequence, self->fence, change->kept_segments,
                       &self->dropped_packs};
    TRY(sweep_sort(&self->use, &rule, &self->listed, &self->swept));
    add_up_packs(self, self->fence);
    return objects_remove(&self->store->storage, self->listed.objects, self->swept.doomed_count,
                          &self->result.deleted_objects, &self->result.deleted_bytes);
}

static flashstore_status begin_round(collector *self)
{
    repack_plan_clear(&self->plan);
    id_set_clear(&self->dropped_packs);
    self->listed.count = self->written.count = 0;
    TRY(sweep_list(self->store, &self->listed));
    TRY(census_update(&self->use));
    return sweep_check_root(self->store, &self->listed, &self->use.view.root);
}

/* A commit makes every handle index the store again, so there is none without a use. */
static flashstore_status has_use_for_commit(collector *self, bool *has_use)
{
    const catalog *list = &self->use.view.list;
    catalog_state next = list->state;
    next.sequence++;
    next.time_ns = (int64_t)clock_wall_ns();
    move_fence(self, &next);
    self->fence = list->state.fence;
    sweep_rule rule = {self->use.view.root.sequence, next.fence, list->segment_count,
                       &self->dropped_packs};
    TRY(sweep_sort(&self->use, &rule, &self->listed, &self->swept));
    add_up_packs(self, self->fence);
    *has_use = self->swept.doomed_count > 0 ||
               (self->result.waiting_bytes > 0 && next.next_fence != list->state.next_fence);
    for (size_t i = 0; i < list->count.packs; i++)
        *has_use |=
            can_drop(self, i, next.fence) || (pack_is_awaited(&list->packs[i], self->fence) &&
                                              next.next_fence != list->state.next_fence);
    return FLASHSTORE_OK;
}

static flashstore_status drop_unused(collector *self)
{
    bool has_use = false;
    TRY(begin_round(self));
    TRY(has_use_for_commit(self, &has_use));
    self->moves_fence = true;
    flashstore_status status = has_use ? commit_and_sweep(self) : FLASHSTORE_OK;
    self->moves_fence = false;
    return status;
}

static flashstore_status note_loss(void *context, page_location page, flashstore_status cause)
{
    collector *self = context;
    const object_id *id = &self->use.view.list.packs[page.pack].summary.reference.id;
    if (id_set_has(&self->damaged_packs, id))
        return FLASHSTORE_OK;
    if (store_view_is_outdated(&self->use.view))
        return FAIL(FLASHSTORE_CONFLICT, "another gc keeps changing %s", self->store->location);
    if (cause != FLASHSTORE_DAMAGED)
        return cause;
    error_keep(&self->first_damage,
               FAIL(FLASHSTORE_DAMAGED, "%s: repair the store", flashstore_error_message()));
    return id_set_add(&self->damaged_packs, id);
}

static flashstore_status plan_round(collector *self)
{
    repack_plan_clear(&self->plan);
    return repack_plan_make(&self->plan, &self->use,
                            larger(self->fence, self->use.view.list.state.fence), self->round_bytes,
                            &self->damaged_packs);
}

static flashstore_status repack(collector *self)
{
    flashstore *store = self->store;
    self->progress.total_bytes = self->progress.done_bytes + self->plan.bytes;
    repacker mover = {.source = &store->storage,
                      .index = &self->use.view.index->pages,
                      .target = &store->storage,
                      .keys = store->keys,
                      .spaces = &store->spaces,
                      .sequence = self->use.view.root.sequence,
                      .progress = &self->progress,
                      .on_loss = note_loss,
                      .context = self,
                      .written = &self->written};
    flashstore_status status = repacker_run(&mover, &self->plan.pages);
    if (status == FLASHSTORE_OK)
        return commit_and_sweep(self);
    pack_list_abandon(&self->written, &store->storage);
    return status;
}

/* One small pack alone gains nothing by being rewritten. */
static bool plan_is_worthwhile(const repack_plan *plan)
{
    return plan->pack_count > 1 || plan->unused_bytes > 0;
}

/* Goes on for as long as a round leaves work to the next, in smaller rounds where space is short.
 */
static flashstore_status repack_all(collector *self)
{
    TRY(plan_round(self));
    bool goes_on = self->plan.pack_count > 0;
    for (int setbacks = 0; goes_on;) {
        TRY(begin_round(self));
        TRY(plan_round(self));
        flashstore_status status = plan_is_worthwhile(&self->plan) ? repack(self) : FLASHSTORE_OK;
        goes_on = plan_is_worthwhile(&self->plan) && self->plan.is_partial;
        if (status == FLASHSTORE_NO_SPACE) {
            self->round_bytes = self->plan.bytes / 2;
            goes_on = self->plan.pack_count > 1;
            self->result.lacked_space = true;
        } else if (status == FLASHSTORE_CONFLICT && ++setbacks < MAX_SETBACKS) {
            goes_on = true;
        } else {
            TRY(status);
            self->result.lacked_space &= self->plan.is_partial;
        }
    }
    return FLASHSTORE_OK;
}

static flashstore_status collect(collector *self)
{
    TRY(drop_unused(self));
    TRY(repack_all(self));
    reserve_replenish(self->store, self->use.view.root.sequence);
    TRY(error_raise(&self->first_damage));
    return progress_finish(&self->progress);
}

flashstore_status flashstore_gc(flashstore *store, const flashstore_gc_options *options,
                                flashstore_gc_result *result)
{
    TRY(store_enter_to_write(store));
    collector self = {.store = store, .use.view.store = store, .round_bytes = MOST_ROUND_BYTES};
    TRY(STRUCT_IN(&self.options, options));
    if (result)
        TRY(STRUCT_OUT(result, &self.result));
    if (self.options.grace_seconds == 0)
        self.options.grace_seconds = DEFAULT_GRACE_SECONDS;
    self.progress = (progress){.callback = self.options.progress, .context = self.options.context};

    flashstore_status status = collect(&self);
    census_free(&self.use);
    repack_plan_clear(&self.plan);
    id_set_clear(&self.damaged_packs);
    id_set_clear(&self.dropped_packs);
    free(self.listed.objects);
    free(self.written.items);
    if (result)
        TRY(STRUCT_OUT(result, &self.result));
    return status;
}
