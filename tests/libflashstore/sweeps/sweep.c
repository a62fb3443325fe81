#include "tests/libflashstore/sweeps/sweep.h"

#include "tests/libflashstore/sweeps/resources.h"
#include "tests/libflashstore/sweeps/trials.h"

typedef struct sweep {
    const operation *swept;
    const subject *memory;
    const image *start;
    facts before;
} sweep;

/* Above all, it is never taken for damage or for a rollback. */
static void check_cause(const operation *swept, const failure *planted, flashstore_status status)
{
    bool is_miss = swept->is_only_a_cache && status == FLASHSTORE_NOT_FOUND;
    if (status != FLASHSTORE_OK && status != FLASHSTORE_NO_MEMORY && status != FLASHSTORE_IO &&
        status != FLASHSTORE_NO_SPACE && status != FLASHSTORE_OUTCOME_UNKNOWN && !is_miss)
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
        excused.kv_pages |= operation_effect(self->swept, before).kv_pages;
    operation_check(self->swept, status, before, &excused);
    return found;
}

static void prepare(const operation *swept, scene *application)
{
    if (swept->prepare)
        assert_ok(swept->prepare(application));
}

/* After a failure that lasts, the handles are closed while it does. Otherwise they are used again.
 */
static bool fails_cleanly(const sweep *self, const failure *planted, long nth)
{
    site where;
    site_open(&where, NULL);
    image_load(self->start, &where);
    scene application;
    scene_begin(&application, &where, self->memory);
    prepare(self->swept, &application);

    long writes = site_writes, swaps = site_swaps;
    failure_plant(planted, nth);
    flashstore_status status = self->swept->run(&application);
    check_cause(self->swept, planted, status);
    if (planted->following)
        scene_close_handles(&application);
    bool has_struck = failure_lift();
    if (!has_struck)
        assert_ok(status);
    /* Until a swap, what it has broken would still be broken after the second try. */
    bool can_wait = status != FLASHSTORE_OK && site_swaps == swaps && !self->swept->is_gradual;
    facts found = can_wait && !is_thorough()
                      ? self->before
                      : check_outcome(self, &where, status, &self->before, writes);

    bool is_untouched = planted->following && site_writes == writes;
    if (status != FLASHSTORE_OK && !is_untouched) {
        if (planted->following)
            prepare(self->swept, &application);
        writes = site_writes;
        assert_ok(self->swept->run(&application));
        bool is_locked_out = self->swept->locks_out && !found.stores[ORIGINAL].opens;
        check_outcome(self, &where, FLASHSTORE_OK, is_locked_out ? &self->before : &found, writes);
    }
    scene_end(&application);
    site_close(&where);
    return has_struck;
}

void sweep_failures(const operation *swept, const failure *failures, size_t count,
                    const subject *memory, long (*count_more)(void))
{
    sweep self = {swept, memory, .start = NULL};
    image *start = operation_arrange(swept, &self.before);
    self.start = start;
    /* What the library and OpenSSL keep for good is made now. */
    trial_begin("no failure");
    require(!fails_cleanly(&self, failures, LONG_MAX));
    resources held = resources_held();
    long more = count_more ? count_more() : 0;
    for (const failure *planted = failures; planted < failures + count; planted++) {
        bool has_struck = true;
        for (long nth = 1; has_struck; nth++) {
            trial_begin("%s, call %ld", planted->name, nth);
            has_struck = fails_cleanly(&self, planted, nth);
            resources left = resources_held();
            assert_int_equal(left.blocks, held.blocks);
            assert_int_equal(left.mapped_pages, held.mapped_pages);
            assert_int_equal(left.threads, held.threads);
            assert_int_equal(left.descriptors, held.descriptors);
            assert_int_equal(count_more ? count_more() : 0, more);
        }
    }
    image_free(start);
}
