#include "tests/libflashstore/upkeep_fixture.h"

enum {
    RANKS = 3
};

static const size_t size = 8 * PAGE;

/* Each rank has a handle of its own, as in a process of its own. */
typedef struct ranks {
    flashstore *store; /* the coordinator's */
    flashstore_lineage *lineages[RANKS];
    uint8_t *data[RANKS];
    flashstore_part parts[RANKS];
} ranks;

static ranks open_ranks(fixture *test, uint64_t seed)
{
    ranks group = {.store = open_store(test)};
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        flashstore *store = open_store(test);
        assert_ok(flashstore_lineage_open_rank(store, "model", rank, RANKS, &group.lineages[rank]));
        flashstore_close(store);
        add_region(group.lineages[rank], "data", group.data[rank] = seeded_bytes(size, seed + rank),
                   size);
    }
    return group;
}

static void close_ranks(ranks *group)
{
    for (size_t rank = 0; rank < RANKS; rank++) {
        flashstore_lineage_close(group->lineages[rank]);
        free(group->data[rank]);
    }
    flashstore_close(group->store);
}

/* Rank 0 takes a checkpoint, and the others save. The parts come in reverse. */
static void save_parts(ranks *group)
{
    for (size_t rank = 0; rank < RANKS; rank++)
        group->data[rank][0]++;
    flashstore_checkpoint *checkpoint;
    assert_ok(flashstore_checkpoint_begin(group->lineages[0], NULL, &checkpoint));
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    assert_fails(flashstore_checkpoint_commit(checkpoint, NULL), FLASHSTORE_INVALID, "alone");
    assert_ok(flashstore_checkpoint_part(checkpoint, &group->parts[RANKS - 1]));
    for (size_t rank = 1; rank < RANKS; rank++)
        assert_ok(
            flashstore_save_part(group->lineages[rank], NULL, &group->parts[RANKS - 1 - rank]));
}

static flashstore_status commit(ranks *group, uint64_t *generation)
{
    return flashstore_group_commit(group->store, "model", group->parts, RANKS, NULL, generation);
}

static void assert_latest_is(fixture *test, const ranks *expected)
{
    ranks fresh = open_ranks(test, 100);
    uint64_t generation;
    assert_ok(flashstore_latest_generation(fresh.store, "model", &generation));
    for (size_t rank = 0; rank < RANKS; rank++) {
        assert_ok(flashstore_restore(fresh.lineages[rank], generation, NULL));
        assert_memory_equal(fresh.data[rank], expected->data[rank], size);
    }
    close_ranks(&fresh);
}

static void parts_appear_together_in_one_swap_however_often_they_are_committed(void **state)
{
    fixture *test = *state;
    ranks group = open_ranks(test, 1);
    for (uint64_t round = 1; round <= 2; round++) {
        test->swaps = 0;
        save_parts(&group);
        assert_generations(group.store, "model", round == 1 ? "" : "1");
        for (int caller = 0; caller < 2; caller++) {
            uint64_t generation;
            assert_ok(commit(&group, &generation));
            assert_int_equal(generation, round);
        }
        assert_int_equal(test->swaps, 1);
        assert_latest_is(test, &group);
    }
    assert_int_equal(flashstore_lineage_stats(group.lineages[1])->moved_bytes, PAGE);
    forget(test, "model", 1);
    assert_int_equal(collect(test, true).live_bytes, RANKS * size);
    assert_latest_is(test, &group);
    assert_verifies(test);
    close_ranks(&group);
}

static void parts_that_do_not_make_one_group_commit_nothing(void **state)
{
    ranks group = open_ranks(*state, 1);
    save_parts(&group);
    flashstore_part *parts = group.parts, first = parts[0];
    assert_fails(flashstore_group_commit(group.store, "model", parts, 2, NULL, NULL),
                 FLASHSTORE_INVALID, "has 3 ranks");
    assert_fails(flashstore_group_commit(group.store, "other", parts, RANKS, NULL, NULL),
                 FLASHSTORE_INVALID, "of lineage 'model'");
    parts[0] = parts[1];
    assert_fails(commit(&group, NULL), FLASHSTORE_INVALID, "second one of rank 1");
    uint8_t bytes[1024];
    require(first.size <= sizeof bytes);
    memcpy(bytes, first.bytes, first.size);
    for (parts[0] = (flashstore_part){bytes, 0}; parts[0].size < first.size; parts[0].size++)
        assert_fails(commit(&group, NULL), FLASHSTORE_INVALID, "part 1 of 3");
    bytes[9]++;
    assert_fails(commit(&group, NULL), FLASHSTORE_INVALID, "was changed");
    assert_generations(group.store, "model", "");

    bytes[9]--;
    assert_ok(commit(&group, NULL));
    save_parts(&group);
    parts[0] = (flashstore_part){bytes, first.size};
    assert_fails(commit(&group, NULL), FLASHSTORE_CONFLICT, "a commit came between");
    close_ranks(&group);
}

static void a_round_that_fails_costs_the_next_nothing_but_time(void **state)
{
    fixture *test = *state;
    ranks group = open_ranks(test, 1), zombie = open_ranks(test, 50);
    save_parts(&zombie);
    save_parts(&group);
    collect(test, true);
    assert_fails(commit(&group, NULL), FLASHSTORE_CONFLICT, "gc took");
    save_parts(&group);
    save_parts(&zombie);
    save_parts(&group);
    assert_ok(commit(&group, NULL));
    assert_fails(commit(&zombie, NULL), FLASHSTORE_CONFLICT, "another commit");
    assert_fails(flashstore_save_part(zombie.lineages[0], NULL, zombie.parts), FLASHSTORE_CONFLICT,
                 "replaced");

    save_parts(&group);
    assert_true(collect(test, false).deleted_objects > 0);
    assert_ok(commit(&group, NULL));
    assert_latest_is(test, &group);
    close_ranks(&zombie);
    close_ranks(&group);
}

static void no_rank_can_restore_another_generation_or_half_a_group_by_accident(void **state)
{
    fixture *test = *state;
    ranks group = open_ranks(test, 1);
    assert_fails(flashstore_save(group.lineages[0], NULL, NULL), FLASHSTORE_INVALID, "alone");
    save_parts(&group);
    assert_ok(commit(&group, NULL));
    assert_fails(flashstore_restore(group.lineages[0], FLASHSTORE_LATEST, NULL), FLASHSTORE_INVALID,
                 "one generation");
    assert_fails(restore_data(test, "model", 1, group.data[0], size), FLASHSTORE_INVALID,
                 "number 3");
    flashstore_snapshot *snapshot;
    assert_fails(flashstore_snapshot_open(group.store, "model", 1, &snapshot), FLASHSTORE_INVALID,
                 "3 ranks");
    assert_fails(flashstore_snapshot_open_rank(group.store, "model", 1, RANKS, &snapshot),
                 FLASHSTORE_NOT_FOUND, "no rank 3");
    close_ranks(&group);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(parts_appear_together_in_one_swap_however_often_they_are_committed),
        FIXTURE_TEST(parts_that_do_not_make_one_group_commit_nothing),
        FIXTURE_TEST(a_round_that_fails_costs_the_next_nothing_but_time),
        FIXTURE_TEST(no_rank_can_restore_another_generation_or_half_a_group_by_accident),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
