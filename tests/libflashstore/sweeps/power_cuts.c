/* Simulates a power cut at every step of every operation, in directories, with the local authority
 * and with a secret's. */
#include "tests/libflashstore/sweeps/disk.h"
#include "tests/libflashstore/sweeps/failure.h"
#include "tests/libflashstore/sweeps/trials.h"

enum {
    MOST_STATES = 32
};

/* What it has written stays in the page cache, for the next process to find and build on. */
static const failure killed = {"killed", CALL_SWAP, CALL_STORAGE | CALL_AUTHORITY, FLASHSTORE_IO,
                               .takes_effect = true};

static flashstore_status run_once(const operation *cut, scene *application, long fatal_swap)
{
    if (cut->prepare)
        assert_ok(cut->prepare(application));
    failure_plant(&killed, fatal_swap);
    flashstore_status status = cut->run(application);
    scene_close_handles(application);
    return failure_lift() >= fatal_swap ? FLASHSTORE_OUTCOME_UNKNOWN : status;
}

/* `last_known` is the last that was found before the operation began for the last time. */
static void check_state(const operation *cut, size_t index, const facts *before,
                        const facts *last_known)
{
    char *folder = scratch_create("/dev/shm");
    disk_state_write(index, folder);
    bool was_acknowledged = disk_state_is_last(index);
    site where;
    site_open(&where, folder);
    facts found = operation_find_facts(cut, &where, before);
    bool may_be_undone = !was_acknowledged || cut->counts_on_deletes;
    if (!may_be_undone || !operation_allows(cut, FLASHSTORE_OUTCOME_UNKNOWN, before, &found))
        operation_check(cut, may_be_undone ? FLASHSTORE_OUTCOME_UNKNOWN : FLASHSTORE_OK, last_known,
                        &found);

    facts after = operation_effect(cut, before);
    if (may_be_undone && (!cut->effect || !facts_equal(&found, &after)) &&
        (cut->locks_out || was_acknowledged || is_thorough())) {
        scene application;
        scene_begin(&application, &where, host_subject());
        assert_ok(run_once(cut, &application, LONG_MAX));
        scene_end(&application);
        facts at_last = operation_find_facts(cut, &where, before);
        operation_check(cut, FLASHSTORE_OK, found.stores[ORIGINAL].opens ? &found : before,
                        &at_last);
    }
    site_close(&where);
    scratch_remove(folder);
}

static const char *under_which_authority(void)
{
    return site_wraps_records ? " under a secret" : "";
}

/* Returns whether the operation was killed in that swap, and so run a second time. */
static bool survives_cuts(const operation *cut, const image *start, const facts *before,
                          long fatal_swap)
{
    trial_begin("running it%s, with swap %ld fatal", under_which_authority(), fatal_swap);
    char *folder = scratch_create("/dev/shm");
    site where;
    site_open(&where, folder);
    image_load(start, &where);
    scene application;
    scene_begin(&application, &where, host_subject());
    disk_watch(folder);
    facts last_known = *before;
    flashstore_status status = run_once(cut, &application, fatal_swap);
    bool was_killed = status == FLASHSTORE_OUTCOME_UNKNOWN;
    if (was_killed) {
        site_close(&where);
        site_open(&where, folder);
        facts found = operation_find_facts(cut, &where, before);
        last_known = found.stores[ORIGINAL].opens ? found : *before;
        status = run_once(cut, &application, LONG_MAX);
    }
    assert_ok(status);
    disk_unwatch();
    scene_end(&application);
    site_close(&where);
    scratch_remove(folder);

    size_t stride = trial_stride(disk_state_count(), MOST_STATES);
    for (size_t i = 0; i < disk_state_count(); i++) {
        if (i % stride != 0 && !(disk_state_is_last(i) && cut->effect))
            continue;
        trial_begin("with swap %ld fatal%s, %s", fatal_swap, under_which_authority(),
                    disk_state_describe(i));
        check_state(cut, i, before, &last_known);
    }
    disk_clear();
    return was_killed;
}

static void cut_with_each_swap_fatal(const operation *cut, const image *start, const facts *before)
{
    for (long fatal_swap = 1; survives_cuts(cut, start, before, fatal_swap); fatal_swap++)
        continue;
}

/* To a secret's authority, every swap is either a store's first or a later one. */
static bool is_worth_a_secret(const operation *cut)
{
    return is_thorough() || strcmp(cut->name, "create") == 0 || strcmp(cut->name, "forget") == 0;
}

static void a_power_cut_loses_nothing_that_was_acknowledged(void **state)
{
    const operation *cut = *state;
    facts before;
    image *start = operation_arrange(cut, &before);
    cut_with_each_swap_fatal(cut, start, &before);
    site_wraps_records = true;
    if (is_worth_a_secret(cut))
        cut_with_each_swap_fatal(cut, start, &before);
    site_wraps_records = false;
    disk_lacks_tmpfile = true;
    if (is_thorough() || strcmp(cut->name, "save") == 0)
        survives_cuts(cut, start, &before, LONG_MAX);
    disk_lacks_tmpfile = false;
    image_free(start);
}

static bool writes(const operation *each)
{
    return each->effect || strncmp(each->name, "gc", 2) == 0;
}

int main(int count, char **arguments)
{
    (void)count;
    return run_for_operations(a_power_cut_loses_nothing_that_was_acknowledged, writes, arguments);
}
