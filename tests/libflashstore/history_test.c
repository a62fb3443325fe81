/* Random histories of changes, saves, failures and restores, against plain copies. */
#include <stdio.h>

#include "tests/libflashstore/fixture.h"

enum {
    REGIONS = 6,
    STEPS = 400,
    SMALL_PAGE = 4096,
    MAX_BYTES = 70 * SMALL_PAGE
};

typedef struct state_copy {
    bool present[REGIONS];
    size_t sizes[REGIONS];
    uint8_t bytes[REGIONS][MAX_BYTES];
} state_copy;

typedef struct history {
    fixture *test;
    uint64_t seed;
    flashstore_lineage *lineage;
    state_copy now;
    state_copy *saved[STEPS + 1]; /* by generation */
    uint64_t latest;
} history;

static const char *const names[REGIONS] = {"m", "a", "z", "a/b", "\xc3\xa9", "B"};

static void set_region(history *self, size_t region, bool present, size_t size)
{
    if (self->now.present[region])
        assert_ok(flashstore_region_remove(self->lineage, names[region]));
    self->now.present[region] = present;
    self->now.sizes[region] = size;
    if (present)
        add_region(self->lineage, names[region], self->now.bytes[region], size);
}

/* From few seeds and often on page boundaries, so that equal and zero pages are common. */
static void scribble(history *self, size_t region)
{
    size_t unit = seeded_below(&self->seed, 2) ? SMALL_PAGE : 1;
    size_t offset = seeded_below(&self->seed, MAX_BYTES / unit) * unit;
    size_t length = seeded_below(&self->seed, (MAX_BYTES - offset) / unit + 1) * unit;
    uint64_t pattern = seeded_below(&self->seed, 4);
    if (pattern == 0)
        memset(self->now.bytes[region] + offset, 0, length);
    else
        seeded_fill(self->now.bytes[region] + offset, length / pattern, pattern);
}

static void try_saving(history *self, long requests)
{
    uint64_t generation;
    self->test->requests_left = requests;
    flashstore_status status = flashstore_save(self->lineage, NULL, &generation);
    self->test->requests_left = LONG_MAX;
    if (status != FLASHSTORE_OK) {
        assert_fails(status, FLASHSTORE_IO, "planted");
        return;
    }
    assert_int_equal(generation, ++self->latest);
    require(self->saved[generation] = malloc(sizeof self->now));
    *self->saved[generation] = self->now;
}

static void go_back(history *self, uint64_t generation)
{
    const state_copy *then = self->saved[generation];
    for (size_t i = 0; i < REGIONS; i++)
        set_region(self, i, then->present[i], then->sizes[i]);
    assert_ok(flashstore_restore(self->lineage, generation, NULL));
    for (size_t i = 0; i < REGIONS; i++)
        require(!then->present[i] ||
                memcmp(self->now.bytes[i], then->bytes[i], then->sizes[i]) == 0);
}

static void reopen(history *self)
{
    flashstore_lineage_close(self->lineage);
    self->lineage = open_lineage(self->test, "history");
    for (size_t i = 0; i < REGIONS; i++)
        if (self->now.present[i])
            add_region(self->lineage, names[i], self->now.bytes[i], self->now.sizes[i]);
}

static void step(history *self)
{
    size_t region = seeded_below(&self->seed, REGIONS);
    uint64_t choice = seeded_below(&self->seed, 20);
    if (choice < 6)
        scribble(self, region);
    else if (choice < 11)
        set_region(self, region, choice > 6, seeded_below(&self->seed, MAX_BYTES + 1));
    else if (choice < 15)
        try_saving(self, LONG_MAX);
    else if (choice < 18)
        try_saving(self, (long)seeded_below(&self->seed, 6));
    else if (choice == 18 && self->latest > 0)
        go_back(self, 1 + seeded_below(&self->seed, self->latest));
    else
        reopen(self);
}

static void check_and_free(history *self)
{
    flashstore *store = open_store(self->test);
    for (uint64_t generation = 1; generation <= self->latest; generation++) {
        state_copy *then = self->saved[generation];
        flashstore_snapshot *snapshot;
        assert_ok(flashstore_snapshot_open(store, "history", generation, &snapshot));
        for (size_t i = 0; i < REGIONS; i++) {
            assert_int_equal(!!flashstore_snapshot_region_find(snapshot, names[i]),
                             then->present[i]);
            if (then->present[i])
                assert_region_holds(store, "history", generation, names[i], then->bytes[i],
                                    then->sizes[i]);
        }
        flashstore_snapshot_close(snapshot);
        free(then);
    }
    assert_ok(flashstore_verify(store, NULL, NULL));
    flashstore_close(store);
    flashstore_lineage_close(self->lineage);
    free(self);
}

static void every_generation_of_a_random_history_restores(void **state)
{
    fixture *test = *state;
    test->options.page_bytes = SMALL_PAGE;
    for (uint64_t seed = 1; seed <= REPEATS(4, 1); seed++) {
        history *self = calloc(1, sizeof *self);
        require(self);
        self->test = test;
        self->seed = seed;
        reopen(self);
        for (int i = 0; i < STEPS; i++)
            step(self);
        assert_true(self->latest > 50);
        check_and_free(self);
        start_afresh(test);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {FIXTURE_TEST(every_generation_of_a_random_history_restores)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
