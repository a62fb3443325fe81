#include "libflashstore/upkeep/collector.h"

#include <stdlib.h>

#include "libflashstore/store/commit.h"
#include "libflashstore/store/damage.h"
#include "libflashstore/store/id_set.h"
#include "libflashstore/store/missing_objects.h"
#include "libflashstore/store/reserve.h"
#include "libflashstore/store/root.h"
#include "libflashstore/upkeep/exemptions.h"
#include "libflashstore/upkeep/repack_plan.h"
#include "libflashstore/upkeep/sweep.h"
#include "support/array.h"
#include "support/clock.h"
#include "support/secret.h"

enum {
    MAX_CONFLICTS = 10, /* rounds that another gc or a repair undoes */
    ROOT_POLLS = 20     /* a tenth of a second apart, while a writer may swap */
};

/* The most that a round writes before it frees anything, and so the most that a kill wastes. */
#define MOST_ROUND_BYTES (UINT64_C(16) << 30)

typedef struct collector {
    commit change;
    flashstore *store;
    mark_phase *marked;
    const collection_policy *policy;
    progress *reports;
    flashstore_gc_result *result;
    bool lists_whole_storage;
    bool needs_reserve;
    uint64_t least_fence; /* passes an uncommitted catalog whose grace period has ended */
    exemptions exempt;
    id_set damaged_packs; /* packs that repacking could not empty */
    kept_error first_damage;
    uint64_t round_bytes;
    sweep swept; /* the result of the last sweep */
    /* These describe the current round. */
    bool moves_fence;
    object_list listed;
    repack_plan plan;
    pack_list written;
    id_set dropped_packs;
    uint64_t fence;
} collector;

static bool fence_is_due(const collector *self, const catalog_state *state, int64_t now_ns)
{
    return state->next_fence_time_ns != 0 && state->next_fence_time_ns <= now_ns &&
           !clock_is_within(state->next_fence_time_ns, now_ns, self->policy->grace_seconds);
}

/* Moves the fence up to the sequence that an earlier collection noted at least a grace period ago,
 * but not past an unfinished snapshot that has a lease. */
static void move_fence(const collector *self, catalog_state *state)
{
    bool is_noted = state->next_fence_time_ns != 0 && state->next_fence_time_ns <= state->time_ns;
    bool moves = self->lists_whole_storage && fence_is_due(self, state, state->time_ns);
    uint64_t fence = self->policy->grace_seconds == 0
                         ? state->sequence
                         : max_u64(moves ? state->next_fence : 0, self->least_fence);
    if (is_noted && fence == 0)
        return;
    const note_list *notes = &self->exempt.notes;
    for (const note *each = notes->items; each < notes->items + notes->count; each++)
        if (each->kind == NOTE_SAVING)
            fence = min_u64(fence, each->id.sequence);
    state->fence = max_u64(state->fence, fence);
    state->next_fence = state->sequence;
    state->next_fence_time_ns = state->time_ns;
}

/* A copy's packs may be for a snapshot that is yet to come, so they stay until the fence passes. */
static bool is_early(const collector *self, const catalog_pack *pack)
{
    return pack->is_early && pack->summary.reference.id.sequence >= self->fence;
}

static bool is_exempt(const collector *self, const catalog_pack *pack)
{
    return self->marked->may_have_unknown_bases || is_early(self, pack) ||
           exemptions_cover_pack(&self->exempt, &pack->summary.reference.id);
}

/* A damaged pack that is in use is left to a repair. */
static bool is_spared(const void *context, const catalog_pack *pack)
{
    const collector *self = context;
    const object_id *id = &pack->summary.reference.id;
    return is_exempt(self, pack) || id_set_has(&self->damaged_packs, id) ||
           (!self->policy->is_thorough && store_suspects(self->store, id));
}

static bool can_drop(const collector *self, const pack_use *use)
{
    if (use->pack.is_removed || is_exempt(self, &use->pack))
        return false;
    /* A pack that is merely unreachable may have the good copy of a page. */
    if (!use->table)
        return !self->marked->has_missing_pages &&
               self->marked->unread.status == FLASHSTORE_DAMAGED;
    return use->page_count == 0 ||
           (repack_plan_empties(&self->plan, use) &&
            !id_set_has(&self->damaged_packs, &use->pack.summary.reference.id));
}

static void add_up_packs(collector *self)
{
    flashstore_gc_result *result = self->result;
    result->live_bytes = result->unused_bytes = 0;
    result->waiting_bytes = self->swept.waiting_bytes;
    for (size_t i = 0; i < self->marked->pack_count; i++) {
        const pack_use *use = &self->marked->packs[i];
        const object_reference *pack = &use->pack.summary.reference;
        result->live_bytes += use->bytes;
        if (!use->pack.is_removed && !id_set_has(&self->dropped_packs, &pack->id))
            *(is_exempt(self, &use->pack) ? &result->waiting_bytes : &result->unused_bytes) +=
                pack->data_bytes - use->bytes;
    }
}

static flashstore_status apply(commit *change, catalog *list, commit_decision *decision)
{
    collector *self = (collector *)change;
    if (list->state.sequence != self->marked->root.sequence + 1) {
        *decision = COMMIT_IS_STALE;
        return FLASHSTORE_OK;
    }
    if (self->moves_fence)
        move_fence(self, &list->state);
    self->fence = list->state.fence;
    TRY(random_fill(&list->state.collection, sizeof list->state.collection));
    id_set_clear(&self->dropped_packs);
    for (size_t i = 0; i < self->marked->pack_count; i++)
        if (can_drop(self, &self->marked->packs[i]))
            TRY(id_set_add(&self->dropped_packs,
                           &self->marked->packs[i].pack.summary.reference.id));
    for (uint32_t i = 0; i < list->count.packs; i++)
        if (!list->packs[i].is_removed &&
            id_set_has(&self->dropped_packs, &list->packs[i].summary.reference.id))
            TRY(catalog_remove(list, (catalog_removal){i, true}));
    return commit_add_packs(list, self->written.items, self->written.count, false);
}

static flashstore_status catch_up(commit *change)
{
    collector *self = (collector *)change;
    TRY(exemptions_load(&self->exempt, self->marked, self->policy->lease_seconds));
    self->fence = self->marked->list.state.fence;
    const kept_error *unread = &self->marked->unread;
    if (unread->status == FLASHSTORE_OK || self->marked->total.skips_damaged)
        return FLASHSTORE_OK;
    return flashstore_fail(unread->status, "%s%s", unread->message,
                           unread->status == FLASHSTORE_DAMAGED ? ": repair the store first" : "");
}

/* Deletes what the root of that sequence does not use. That root is the mark phase's own, or the
 * one just committed on top of it. */
static flashstore_status sweep_after(collector *self, uint64_t sequence, size_t kept_segments)
{
    mark_phase *marked = self->marked;
    sweep_rule rule = {sequence, self->fence, kept_segments, self->exempt.kept_below,
                       self->lists_whole_storage};
    TRY(sweep_sort(marked, &rule, &self->listed, &self->swept));
    add_up_packs(self);
    remover unwanted;
    remover_begin(&unwanted, &self->store->storage);
    for (size_t i = 0; i < marked->pack_count; i++) {
        const catalog_pack *pack = &marked->packs[i].pack;
        if (!pack->is_removed && id_set_has(&self->dropped_packs, &pack->summary.reference.id))
            remover_add(&unwanted, OBJECT_PACK, &pack->summary.reference);
    }
    manifest_uses_remove_unused(&marked->total.manifests, self->exempt.kept_below, &unwanted);
    for (size_t i = 0; i < self->swept.garbage_count; i++)
        remover_add_name(&unwanted, &self->listed.objects[i].name, self->listed.objects[i].size);
    flashstore_status status = remover_end(&unwanted);
    self->result->deleted_objects += unwanted.removed_objects;
    self->result->deleted_bytes += unwanted.removed_bytes;
    return status;
}

/* A pack's table may have been read long ago. Before a duplicate page is deleted, this checks that
 * the other copy still exists. */
static flashstore_status check_first_copies(collector *self)
{
    mark_phase *marked = self->marked;
    size_t i = 0;
    while (i < marked->pack_count &&
           !(marked->packs[i].changes_seen > 0 && can_drop(self, &marked->packs[i])))
        i++;
    if (i == marked->pack_count)
        return FLASHSTORE_OK;
    TRY(store_check_all_packs(self->store, NULL, 0));
    return store_damage_count(self->store) > 0 ? catch_up(&self->change) : FLASHSTORE_OK;
}

static flashstore_status commit_and_sweep(collector *self)
{
    commit *change = &self->change;
    *change = (commit){.apply = apply,
                       .catch_up = catch_up,
                       .frees_space = true,
                       .compacts = self->policy->is_thorough};
    flashstore_status status = check_first_copies(self);
    if (status == FLASHSTORE_OK)
        status = store_commit(self->store, change);
    self->needs_reserve |= change->used_reserve;
    if (status != FLASHSTORE_OK && !change->swap_sent)
        pack_list_abandon(&self->written, &self->store->storage);
    TRY(status);
    self->result->written_bytes += change->catalog_bytes;
    for (size_t i = 0; i < self->written.count; i++)
        self->result->written_bytes += reference_object_bytes(&self->written.items[i].reference);
    return sweep_after(self, change->root.sequence, change->kept_segments);
}

static flashstore_status begin_round(collector *self)
{
    repack_plan_clear(&self->plan);
    id_set_clear(&self->dropped_packs);
    self->listed.count = self->written.count = 0;
    TRY(sweep_list(self->store, self->lists_whole_storage, &self->listed));
    TRY(catch_up(&self->change));
    return sweep_check_root(self->store, &self->listed, &self->marked->root);
}

/* Finds whether a commit would achieve anything, since every other handle has to follow a
 * collection. */
static flashstore_status check_commit_is_needed(collector *self, bool *is_needed)
{
    const mark_phase *marked = self->marked;
    catalog_state next = marked->list.state;
    next.sequence++;
    next.time_ns = (int64_t)clock_wall_ns();
    move_fence(self, &next);
    sweep_rule rule = {marked->root.sequence, next.fence, marked->list.segment_count,
                       self->exempt.kept_below, self->lists_whole_storage};
    TRY(sweep_sort(marked, &rule, &self->listed, &self->swept));
    add_up_packs(self);
    bool notes_fence = next.next_fence != marked->list.state.next_fence;
    *is_needed = manifest_uses_has_unused(&marked->total.manifests, self->exempt.kept_below) ||
                 (self->policy->is_thorough ? self->swept.garbage_count > 0 ||
                                                  (self->result->waiting_bytes > 0 && notes_fence)
                                            : self->lists_whole_storage);
    for (size_t i = 0; i < marked->pack_count; i++) {
        const pack_use *each = &marked->packs[i];
        *is_needed |= can_drop(self, each) ||
                      (notes_fence && !each->pack.is_removed && is_early(self, &each->pack));
    }
    return FLASHSTORE_OK;
}

/* A catalog ahead of the root may be a commit that the authority has lost, and committing now would
 * bury it. So gc waits for a grace period from when it first sees that catalog. */
static flashstore_status find_commit_ahead(collector *self, bool *found)
{
    flashstore *store = self->store;
    object_reference ahead;
    TRY(sweep_find_commit_ahead(self->marked, &self->listed, &ahead));
    if (reference_is_null(&ahead))
        return FLASHSTORE_OK;
    int64_t seen_ns = exemptions_first_seen(&self->exempt, store, &ahead.id);
    *found = clock_is_within(seen_ns, (int64_t)clock_wall_ns(), self->policy->grace_seconds);
    if (!*found)
        self->least_fence = self->marked->root.sequence + 1;
    for (int polls = 0; *found && polls < ROOT_POLLS; polls++) {
        sleep_ns(polls ? 100 * MILLISECOND_NS : 0);
        TRY(store_refresh(store));
        *found = store_last_root(store).sequence == self->marked->root.sequence;
    }
    return FLASHSTORE_OK;
}

/* Adds this handle's forgotten snapshots, since the mark phase knows only those that it has seen
 * listed. */
static flashstore_status take_forgotten(collector *self)
{
    flashstore *store = self->store;
    reference_list forgotten = store_take_forgotten(store);
    flashstore_status status =
        manifest_uses_add_forgotten(&self->marked->total.manifests, store, &forgotten);
    free(forgotten.items);
    return status;
}

static flashstore_status drop_unused(collector *self, bool *must_wait)
{
    bool is_needed = false;
    TRY(begin_round(self));
    TRY(take_forgotten(self));
    if (self->policy->is_thorough)
        TRY(find_commit_ahead(self, must_wait));
    TRY(check_commit_is_needed(self, &is_needed));
    if (*must_wait)
        return FLASHSTORE_OK;
    self->moves_fence = true;
    flashstore_status status = is_needed ? commit_and_sweep(self)
                                         : sweep_after(self, self->marked->root.sequence,
                                                       self->marked->list.segment_count);
    self->moves_fence = false;
    return status;
}

static flashstore_status note_loss(void *context, const wanted_page *page, flashstore_status cause,
                                   bool is_lost)
{
    (void)is_lost;
    collector *self = context;
    const object_id *id = &self->marked->packs[page->location.pack].pack.summary.reference.id;
    if (id_set_has(&self->damaged_packs, id) || store_has_dropped(self->store, OBJECT_PACK, id))
        return FLASHSTORE_OK;
    if (cause != FLASHSTORE_DAMAGED)
        return cause;
    error_keep(&self->first_damage,
               FAIL(FLASHSTORE_DAMAGED, "%s: repair the store", flashstore_error_message()));
    store_record_damage(self->store, id);
    return id_set_add(&self->damaged_packs, id);
}

static flashstore_status plan_round(collector *self)
{
    repack_plan_clear(&self->plan);
    return repack_plan_make(&self->plan, self->marked,
                            &(repack_rule){self->policy->is_thorough, self->policy->lineage,
                                           self->round_bytes, is_spared, self});
}

static flashstore_status repack(collector *self)
{
    flashstore *store = self->store;
    self->reports->total_bytes = self->reports->done_bytes + self->plan.bytes;
    repacker mover = {.source = &store->storage,
                      .index = self->marked->index,
                      .target = &store->storage,
                      .keys = store->keys,
                      .spaces = &store->spaces,
                      .sequence = self->marked->root.sequence,
                      .progress = self->reports,
                      .on_damage = {note_loss, self},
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

/* Runs rounds until none leaves work over, with smaller rounds where space is short. It moves no
 * more than was in use at the start, whatever writers add meanwhile. */
static flashstore_status repack_all(collector *self)
{
    flashstore_gc_result *result = self->result;
    uint64_t most_bytes = result->live_bytes, moved_bytes = 0;
    TRY(plan_round(self));
    bool goes_on = self->plan.pack_count > 0;
    for (int conflicts = 0; goes_on;) {
        TRY(begin_round(self));
        TRY(plan_round(self));
        flashstore_status status = plan_is_worthwhile(&self->plan) ? repack(self) : FLASHSTORE_OK;
        if (status == FLASHSTORE_NO_SPACE) {
            self->round_bytes = self->plan.bytes / 2;
            goes_on = self->plan.pack_count > 1;
            result->lacked_space = true;
        } else if (status != FLASHSTORE_CONFLICT || ++conflicts == MAX_CONFLICTS) {
            TRY(status);
            moved_bytes += self->plan.bytes;
            goes_on = plan_is_worthwhile(&self->plan) && self->plan.is_partial &&
                      moved_bytes < most_bytes;
            result->lacked_space &= self->plan.is_partial;
        }
    }
    return FLASHSTORE_OK;
}

static bool is_about_unused_object(const note *each, void *context)
{
    const collector *self = context;
    const mark_phase *marked = self->marked;
    if (each->kind == NOTE_SEEN)
        return self->least_fence > 0;
    return each->kind == NOTE_DAMAGE && each->id.sequence >= self->exempt.kept_below &&
           (id_set_has(&self->dropped_packs, &each->id) ||
            (!catalog_refers_to(&marked->list, OBJECT_PACK, &each->id) &&
             !catalog_refers_to(&marked->list, OBJECT_CATALOG, &each->id) &&
             !manifest_uses_has(&marked->total.manifests, &each->id)));
}

static flashstore_status choose_listing(void *context, const catalog *list, const store_root *root)
{
    (void)root;
    collector *self = context;
    self->needs_reserve = self->lists_whole_storage =
        self->policy->is_thorough || fence_is_due(self, &list->state, (int64_t)clock_wall_ns());
    return FLASHSTORE_OK;
}

static flashstore_status run_rounds(collector *self)
{
    flashstore *store = self->store;
    bool is_thorough = self->policy->is_thorough, must_wait = false;
    TRY(store_read_catalog(store, AS_LAST_SEEN, choose_listing, self));
    TRY(drop_unused(self, &must_wait));
    if (must_wait)
        return FLASHSTORE_OK;
    notes_remove_if(&store->storage, &self->exempt.notes, is_about_unused_object, self);
    self->lists_whole_storage = is_thorough;
    TRY(repack_all(self));
    if (self->needs_reserve)
        reserve_replenish(store, self->marked->root.sequence);
    return error_raise(&self->first_damage);
}

flashstore_status collector_run(mark_phase *marked, const collection_policy *policy,
                                progress *reports, flashstore_gc_result *result)
{
    collector self = {.store = marked->total.store,
                      .marked = marked,
                      .policy = policy,
                      .reports = reports,
                      .result = result,
                      .round_bytes = MOST_ROUND_BYTES};
    flashstore_status status = run_rounds(&self);
    repack_plan_clear(&self.plan);
    id_set_clear(&self.damaged_packs);
    id_set_clear(&self.dropped_packs);
    free(self.exempt.notes.items);
    free(self.listed.objects);
    free(self.written.items);
    return status;
}
