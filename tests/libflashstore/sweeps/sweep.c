#include "tests/libflashstore/sweeps/sweep.h"

#include "tests/libflashstore/sweeps/resources.h"
#include "tests/libflashstore/sweeps/trials.h"

typedef struct sweep {
    const operation *swept;
    const subject *memory;
    const image *start;
    facts before;
    uint8_t losable_pages; /* of a cache, in this trial */
} sweep;

static bool is_miss(const operation *swept, flashstore_status status)
{
    return swept->is_only_a_cache && status == FLASHSTORE_NOT_FOUND;
}

/* Above all, it is never taken for damage or for a rollback. */
static void check_cause(const operation *swept, const failure *planted, flashstore_status status)
{
    if (status != FLASHSTORE_OK && status != FLASHSTORE_NO_MEMORY && status != FLASHSTORE_IO &&
        status != FLASHSTORE_NO_SPACE && status != FLASHSTORE_OUTCOME_UNKNOWN &&
        !is_miss(swept, status))
        assert_fails(status, planted->status, "");
}

/* Nothing can have changed if nothing was written. */
static facts check_outcome(const sweep *self, const site *where, flashstore_status status,
                           const facts *before, long earlier_writes)
{
    facts found = site_writes == earlier_writes
                      ? *before
                      : operation_find_facts(self->swept, where, &self->before);
    facts excused = found;
    if (self->swept->is_only_a_cache)
        excused.kv_pages |= self->losable_pages & operation_effect(self->swept, before).kv_pages;
    operation_check(self->swept, status, before, &excused);
    return found;
}

static void prepare(const operation *swept, scene *application)
{
    if (swept->prepare)
        assert_ok(swept->prepare(application));
}

/* After a failure that lasts, the handles are closed while it does. Otherwise they are used again.
 * Returns how many calls were counted. */
static long run_trial(sweep *self, const failure *planted, long nth)
{
    site where;
    site_open(&where, NULL);
    image_load(self->start, &where);
    scene application;
    scene_begin(&application, &where, self->memory);
    prepare(self->swept, &application);

    long writes = site_writes, swaps = site_swaps;
    self->losable_pages = nth == LONG_MAX ? 0 : self->before.kv_pages;
    failure_plant(planted, nth);
    flashstore_status status = self->swept->run(&application);
    check_cause(self->swept, planted, status);
    if (planted->following)
        scene_close_handles(&application);
    long calls = failure_lift();
    if (calls < nth)
        assert_ok(status);
    /* Until a swap, what it has broken would still be broken after the second try. */
    bool can_wait = status != FLASHSTORE_OK && site_swaps == swaps && !self->swept->is_gradual;
    facts found = can_wait && !is_thorough()
                      ? self->before
                      : check_outcome(self, &where, status, &self->before, writes);

    bool is_untouched = planted->following && site_writes == writes;
    if (status != FLASHSTORE_OK && !is_untouched) {
        /* A tier that has found its storage full evicts for a while, even what it just wrote. */
        if (planted->following)
            prepare(self->swept, &application);
        else if (status == FLASHSTORE_NO_SPACE)
            self->losable_pages = ALL_KV_PAGES;
        writes = site_writes;
        status = self->swept->run(&application);
        /* A page that could not be read, or indexed, is dropped. */
        if (!is_miss(self->swept, status))
            assert_ok(status);
        bool is_locked_out = self->swept->locks_out && !found.stores[ORIGINAL].opens;
        check_outcome(self, &where, FLASHSTORE_OK, is_locked_out ? &self->before : &found, writes);
    }
    scene_end(&application);
    site_close(&where);
    return calls;
}

static void check_leaks(resources held)
{
    resources left = resources_held();
    assert_int_equal(left.blocks, held.blocks);
    assert_int_equal(left.mapped_pages, held.mapped_pages);
    assert_int_equal(left.threads, held.threads);
    assert_int_equal(left.descriptors, held.descriptors);
}

void sweep_failures(const operation *swept, const failure *failures, size_t count,
                    const subject *memory, long (*count_more)(void))
{
    sweep self = {.swept = swept, .memory = memory};
    image *start = operation_arrange(swept, &self.before);
    self.start = start;
    for (const failure *planted = failures; planted < failures + count; planted++) {
        trial_begin("no failure");
        long calls = run_trial(&self, planted, LONG_MAX);
        resources held = resources_held();
        long more = count_more ? count_more() : 0;
        long stride = (long)trial_stride((size_t)calls, planted->most_trials);
        for (long nth = stride; nth <= calls; nth += stride) {
            trial_begin("%s, call %ld of %ld", planted->name, nth, calls);
            run_trial(&self, planted, nth);
            check_leaks(held);
            assert_int_equal(count_more ? count_more() : 0, more);
        }
    }
    image_free(start);
}
