/* The bases of deltas, beside forget, gc, retention, copy, damage and repair. */
#include <stdio.h>
#include <unistd.h>

#include "libflashstore/checkpoint/lineage.h"
#include "libflashstore/store/damage.h"
#include "libflashstore/store/page_lookup.h"
#include "tests/libflashstore/trainer.h"

static const size_t size = 8 * PAGE;
static const flashstore_encoding deltas = {.deltas = true};

static trainer train(fixture *test, uint64_t generations)
{
    trainer self = trainer_open(test, "model", size, deltas);
    trainer_save(&self);
    while (--generations > 0)
        assert_in_range(trainer_step_and_save(&self), 1, size / 20);
    return self;
}

static void assert_whole(const trainer *self)
{
    flashstore *store = open_store(self->test);
    trainer_check(self, store);
    flashstore_close(store);
    assert_verifies(self->test);
}

static void pack_path(fixture *test, size_t number, char path[PATH_MAX])
{
    file_list *packs = list_files(test, "packs");
    require(number < packs->count);
    memcpy(path, packs->paths[number], PATH_MAX);
    free(packs);
}

static void gc_keeps_the_bases_of_forgotten_snapshots_until_no_delta_needs_them(void **state)
{
    fixture *test = *state;
    trainer self = train(test, 4);
    for (uint64_t generation = 1; generation <= 3; generation++)
        forget(test, "model", generation);
    assert_in_range(collect(test, true).live_bytes, size + size / 20, size + size / 10);
    assert_whole(&self);
    assert_in_range(trainer_step_and_save(&self), 1, size / 20);

    weights_fill(self.data + PAGE, size - PAGE, ENCODING_BFLOAT16, 2);
    trainer_save(&self);
    forget(test, "model", 4);
    forget(test, "model", 5);
    assert_in_range(collect(test, true).live_bytes, size, size + PAGE / 10);
    assert_whole(&self);
    trainer_close(&self);
}

static void retention_frees_a_chain_once_it_is_renewed(void **state)
{
    fixture *test = *state;
    trainer self = trainer_open(test, "model", size, deltas);
    assert_ok(flashstore_lineage_retain(self.lineage, &(flashstore_retention){.keep_last = 1}));
    for (uint64_t generation = 1; generation <= 50; generation++) {
        trainer_step_and_save(&self);
        assert_ok(trainer_restore(&self, generation));
        assert_int_equal(count_files(test, "packs"), (generation - 1) % 24 + 1);
    }
    trainer_close(&self);
}

/* The first page's chain is looked up, and the others' are guessed from it. */
static void no_chain_is_found_that_is_deeper_than_asked_for(void **state)
{
    trainer self = train(*state, 3);
    flashstore *store = self.lineage->store;
    pack_index *index = NULL;
    assert_ok(store_update_index(store, &index));
    chain_finder finder = store_chain_finder(store, index);
    const page_id *ids = self.lineage->baseline.map.regions[0]->ids;
    for (const page_id *id = ids; id < ids + size / PAGE; id++) {
        page_chain chain;
        assert_false(chain_find(&finder, id, 1, NULL, &chain));
        assert_true(chain_find(&finder, id, 2, NULL, &chain) && chain.length == 3);
    }
    pack_index_release(index);
    trainer_close(&self);
}

static void forget_and_collect_first(fixture *test)
{
    forget(test, "model", 1);
    collect(test, true);
}

static void forget_and_collect_second(fixture *test)
{
    forget(test, "model", 2);
    collect(test, true);
}

/* The third generation's manifest is a base, so only the deltas depend on the parent. */
static void a_delta_whose_base_is_collected_before_the_commit_is_not_committed(void **state)
{
    fixture *test = *state;
    for (int is_group = 0; is_group < 2; is_group++) {
        start_afresh(test);
        trainer self = train(test, 2);
        forget(test, "model", 1);
        self.lineage->baseline.chain.delta_bytes = UINT32_MAX;
        trainer_step(&self);
        flashstore_part part;
        flashstore_checkpoint *checkpoint = cut_and_wait(self.lineage);
        if (is_group)
            assert_ok(flashstore_checkpoint_part(checkpoint, &part));
        forget(test, "model", 2);
        flashstore *store = open_store(test);
        assert_ok(flashstore_gc(store, NULL, NULL));
        assert_fails(is_group ? flashstore_group_commit(store, "model", &part, 1, NULL, NULL)
                              : flashstore_checkpoint_commit(checkpoint, NULL),
                     FLASHSTORE_CONFLICT, "again");
        flashstore_close(store);
        assert_true(trainer_save(&self) > size);
        assert_whole(&self);
        trainer_close(&self);
    }
}

static void commit_part(fixture *test, const char *name, const flashstore_part *part)
{
    flashstore *store = open_store(test);
    assert_ok(flashstore_gc(store, NULL, NULL));
    uint64_t generation;
    assert_ok(flashstore_group_commit(store, name, part, 1, NULL, &generation));
    flashstore_close(store);
    assert_verifies(test);
}

static void a_part_that_counts_on_another_lineages_delta_leases_its_bases(void **state)
{
    fixture *test = *state;
    trainer self = train(test, 2);
    flashstore_lineage *other = open_lineage(test, "other");
    add_region(other, "data", self.data, size);
    flashstore_part part;
    assert_ok(flashstore_save_part(other, NULL, &part));
    assert_int_equal(flashstore_lineage_stats(other)->moved_bytes, 0);
    forget(test, "model", 1);
    forget(test, "model", 2);
    commit_part(test, "other", &part);
    assert_ok(restore_data(test, "other", 1, self.data, size));
    flashstore_lineage_close(other);
    trainer_close(&self);
}

static void a_part_builds_on_no_base_that_only_forgotten_snapshots_had(void **state)
{
    fixture *test = *state;
    trainer self = train(test, 1);
    forget(test, "model", 1);
    trainer_step(&self);
    flashstore_part part;
    assert_ok(flashstore_save_part(self.lineage, NULL, &part));
    commit_part(test, "model", &part);
    assert_ok(restore_data(test, "model", FLASHSTORE_LATEST, self.data, size));
    trainer_close(&self);
}

static void a_save_starts_again_if_gc_takes_its_bases_at_the_last_moment(void **state)
{
    fixture *test = *state;
    trainer self = train(test, 2);
    forget(test, "model", 1);
    before_next_swap(test, forget_and_collect_second);
    assert_true(trainer_step_and_save(&self) > size);
    assert_whole(&self);
    trainer_close(&self);
}

static bool is_given(void *context)
{
    return context;
}

static void a_restore_follows_bases_that_gc_moves(void **state)
{
    fixture *test = *state;
    for (int pauses = 0; pauses < 2; pauses++) {
        start_afresh(test);
        trainer self = train(test, 3), reader = trainer_open(test, "model", size, deltas);
        memset(reader.data, 1, size);
        interlude moving = {test, forget_and_collect_first};
        flashstore_restore_options options = {.progress = run_interlude, .context = &moving};
        if (pauses)
            options.before_writing = is_given;
        assert_ok(flashstore_restore(reader.lineage, 3, &options));
        assert_true(!moving.act && count_files(test, "packs") == 1);
        assert_memory_equal(reader.data, self.data, size);
        trainer_close(&reader);
        trainer_close(&self);
    }
}

/* A writer stores again the pages of a pack that it suspects, which lets this store each of two
 * contents both plain and as deltas on the other. */
static void deltas_on_each_other_stay_readable_whichever_snapshot_is_kept(void **state)
{
    fixture *test = *state;
    for (uint64_t kept = 1; kept <= 4; kept++) {
        start_afresh(test);
        trainer self = train(test, 2);
        for (uint32_t pack = 1; pack <= 2; pack++) {
            trainer_restart(&self);
            flashstore *store = self.lineage->store;
            pack_index *index = NULL;
            assert_ok(store_update_index(store, &index));
            catalog_pack listed = pack_index_pack(index, pack % 2).listed;
            store_suspect(store, &listed.summary.reference.id);
            pack_index_release(index);
            memcpy(self.data, self.saved[3 - pack], size);
            assert_int_equal(trainer_save(&self) > size, pack == 1);
        }
        for (uint64_t generation = 1; generation <= 4; generation++)
            if (generation != kept)
                forget(test, "model", generation);
        assert_whole(&self);
        assert_int_equal(collect(test, true).live_bytes, size);
        assert_whole(&self);
        trainer_close(&self);
    }
}

/* The pack of deltas stays for the sake of another region's page. */
static void a_delta_whose_base_was_collected_does_not_count_as_stored(void **state)
{
    fixture *test = *state;
    trainer self = train(test, 1);
    uint8_t *other = seeded_bytes(200 * PAGE, 5);
    add_region(self.lineage, "other", other, 200 * PAGE);
    assert_ok(flashstore_lineage_retain(self.lineage, &(flashstore_retention){.keep_last = 1}));
    trainer_step_and_save(&self);
    seeded_fill(self.data, size, 3);
    trainer_save(&self);
    assert_int_equal(count_files(test, "packs"), 2);
    assert_verifies(test);
    memcpy(self.data, self.saved[2], size);
    assert_true(trainer_save(&self) > size);
    assert_whole(&self);
    trainer_close(&self);
    free(other);
}

static void retention_keeps_every_base_while_a_table_of_deltas_cannot_be_read(void **state)
{
    fixture *test = *state;
    trainer self = train(test, 3);
    char path[PATH_MAX];
    pack_path(test, 2, path);
    test->unreachable = strrchr(path, '/');
    test->failure = FLASHSTORE_IO;
    flashstore *store = open_store(test);
    assert_ok(flashstore_retain(store, "model", &(flashstore_retention){.keep_last = 1}, NULL));
    flashstore_close(store);
    test->unreachable = NULL;
    assert_int_equal(count_files(test, "packs"), 3);
    assert_whole(&self);
    trainer_close(&self);
}

static void note_generation(void *generations, const flashstore_problem *problem)
{
    *(uint64_t *)generations |= problem->lineage ? UINT64_C(1) << problem->generation : 0;
}

static void a_damaged_or_missing_base_names_every_snapshot_and_the_next_save_is_whole(void **state)
{
    fixture *test = *state;
    for (size_t harm = 0; harm < 4; harm++) {
        start_afresh(test);
        trainer self = train(test, 4);
        const size_t pack = harm % 2;
        char path[PATH_MAX];
        pack_path(test, pack, path);
        if (harm < 2)
            flip_bit(path, 10);
        else
            require(unlink(path) == 0);
        assert_fails(trainer_restore(&self, 4), FLASHSTORE_DAMAGED, strrchr(path, '/'));
        uint64_t affected = 0;
        flashstore *store = open_store(test);
        flashstore_check_result result = {0};
        assert_fails(flashstore_verify(store,
                                       &(flashstore_check_options){.report = note_generation,
                                                                   .context = &affected},
                                       &result),
                     FLASHSTORE_DAMAGED, strrchr(path, '/'));
        assert_true(result.damaged_objects == 1 && affected == (pack ? 0x1c : 0x1e));

        trainer_step_and_save(&self);
        assert_ok(trainer_restore(&self, 5));
        assert_ok(flashstore_repair(store, NULL, NULL));
        assert_fails(trainer_restore(&self, 4), FLASHSTORE_DAMAGED, "no pack has its base");
        assert_ok(trainer_restore(&self, 5));

        /* Storing the lost pages again, for any lineage, heals the deltas on them. */
        assert_ok(flashstore_gc(store, &(flashstore_gc_options){.now = true}, NULL));
        save_data(test, "other", self.saved[pack + 1], size);
        assert_whole(&self);
        flashstore_close(store);
        trainer_close(&self);
    }
}

/* The writer has its bases in its cache, and so reads none. */
static void a_writer_notices_that_the_pack_of_its_bases_is_gone(void **state)
{
    fixture *test = *state;
    for (uint64_t generations = 1; generations <= 3; generations += 2) {
        start_afresh(test);
        trainer self = train(test, generations);
        char path[PATH_MAX];
        pack_path(test, 0, path);
        require(unlink(path) == 0);
        assert_true(trainer_step_and_save(&self) > size);
        assert_ok(trainer_restore(&self, generations + 1));
        trainer_close(&self);
    }
}

static void damage_each_link_and_save(fixture *test, long offset)
{
    for (size_t pack = 0; pack < 3; pack++) {
        start_afresh(test);
        trainer self = train(test, 3);
        flip_bit_in(test, "packs", pack, offset);
        trainer_check_bases(&self);
        trainer_step_and_save(&self);
        assert_ok(trainer_restore(&self, 4));
        assert_in_range(trainer_step_and_save(&self), 1, size / 20);
        assert_ok(trainer_restore(&self, 5));
        trainer_close(&self);
    }
}

static void a_save_finds_damage_in_any_link_of_its_bases_and_does_not_build_on_it(void **state)
{
    damage_each_link_and_save(*state, 10);
}

static void a_save_finds_damage_in_the_table_of_any_link_and_does_not_build_on_it(void **state)
{
    damage_each_link_and_save(*state, -300);
}

static void the_saves_of_a_large_state_take_turns_to_check_its_bases(void **state)
{
    fixture *test = *state;
    trainer self = trainer_open(test, "model", 32 * MIB, deltas);
    trainer_save(&self);
    trainer_check_bases(&self);
    test->read_bytes = 0;
    trainer_step_and_save(&self);
    assert_in_range(test->read_bytes, 16 * MIB, 17 * MIB);
    flip_bit_in(test, "packs", 0, 10);
    trainer_step_and_save(&self);
    trainer_step_and_save(&self);
    assert_ok(trainer_restore(&self, 4));
    trainer_close(&self);
}

/* The reader stops at the first damaged pack, and so leaves no note of the other. */
static void once_a_reader_has_found_damage_the_next_save_checks_every_base(void **state)
{
    fixture *test = *state;
    trainer self = train(test, 1);
    uint8_t *other = seeded_bytes(size, 5);
    add_region(self.lineage, "other", other, size);
    save(self.lineage);
    for (size_t pack = 0; pack < 2; pack++)
        flip_bit_in(test, "packs", pack, 10);
    test->options.mode = FLASHSTORE_OPEN_READ_ONLY;
    assert_fails(trainer_restore(&self, 1), FLASHSTORE_DAMAGED, "fails authentication");
    trainer_step(&self);
    other[0]++;
    assert_int_equal(save(self.lineage), 3);
    flashstore *store = open_store(test);
    assert_region_holds(store, "model", 3, "data", self.data, size);
    assert_region_holds(store, "model", 3, "other", other, size);
    flashstore_close(store);
    trainer_close(&self);
    free(other);
}

/* Only the last generation is listed, so each lost link hides those below it. */
static void repair_takes_back_several_lost_links_of_a_chain(void **state)
{
    fixture *test = *state;
    static const unsigned lost_sets[] = {0x0a, 0x07, 0x15, 0x1f};
    for (size_t i = 0; i < sizeof lost_sets / sizeof *lost_sets; i++) {
        start_afresh(test);
        trainer self = train(test, 5);
        shell(test, "rm -rf before && cp -r store/packs before");
        for (size_t pack = 5; pack-- > 0;) {
            char path[PATH_MAX];
            pack_path(test, pack, path);
            require(!(lost_sets[i] >> pack & 1) || unlink(path) == 0);
        }
        for (uint64_t generation = 1; generation <= 4; generation++)
            forget(test, "model", generation);
        flashstore *store = open_store(test);
        assert_ok(flashstore_repair(store, NULL, NULL));
        assert_int_equal(trainer_restore(&self, 5), FLASHSTORE_DAMAGED);
        shell(test, "cp before/* store/packs");
        assert_ok(flashstore_repair(store, NULL, NULL));
        flashstore_close(store);
        assert_whole(&self);
        trainer_close(&self);
    }
}

static void repair_takes_a_lost_base_from_a_stray_pack(void **state)
{
    fixture *test = *state;
    trainer self = train(test, 3);
    shell(test, "cp -r store/packs before");
    forget(test, "model", 1);
    forget(test, "model", 2);
    collect(test, true);
    flip_bit_in(test, "packs", 0, 10);
    shell(test, "cp before/* store/packs");
    flashstore *store = open_store(test);
    assert_ok(flashstore_repair(store, NULL, NULL));
    flashstore_close(store);
    assert_whole(&self);
    trainer_close(&self);
}

static flashstore *open_other(fixture *test, const char *name, flashstore *original)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", test->folder, name);
    flashstore_options options = {.authority = test->keys, .host_buffer_bytes = 64 * MIB};
    flashstore *store;
    assert_ok(original ? flashstore_open_replica(original, path, &options, &store)
                       : flashstore_open(path, &options, &store));
    return store;
}

static uint64_t copy(const trainer *self, flashstore *to, uint64_t generation)
{
    flashstore *from = open_store(self->test);
    flashstore_copy_result result = {0};
    flashstore_copy_options options = {.retention = &(flashstore_retention){.keep_last = 2}};
    assert_ok(flashstore_copy(from, to, self->name, generation, &options, &result));
    flashstore_close(from);
    return result.sent_bytes;
}

static void a_replica_gets_the_bases_that_it_lacks_and_another_store_whole_pages(void **state)
{
    fixture *test = *state;
    trainer self = train(test, 7);
    flashstore *replica = open_other(test, "replica", self.lineage->store);
    flashstore *other = open_other(test, "other", NULL);
    assert_in_range(copy(&self, replica, 3), size + size / 30, size + size / 15);
    assert_in_range(copy(&self, replica, 4), size / 60, size / 30);
    assert_in_range(copy(&self, replica, 7), size / 20, size / 10);
    assert_in_range(copy(&self, other, 7), size, size + size / 100);
    for (int i = 0; i < 2; i++) {
        flashstore *store = i ? other : replica;
        assert_ok(flashstore_gc(store, &(flashstore_gc_options){.now = true}, NULL));
        trainer_check(&self, store);
        assert_ok(flashstore_verify(store, NULL, NULL));
        flashstore_close(store);
    }
    trainer_close(&self);
}

static void a_copy_tries_again_if_gc_moves_the_bases(void **state)
{
    fixture *test = *state;
    trainer self = train(test, 3);
    flashstore *from = open_store(test), *replica = open_other(test, "replica", from);
    interlude moving = {test, forget_and_collect_first};
    flashstore_copy_options options = {.progress = run_interlude, .context = &moving};
    assert_ok(flashstore_copy(from, replica, "model", 3, &options, NULL));
    assert_true(!moving.act && count_files(test, "packs") == 1);
    assert_region_holds(replica, "model", 3, "data", self.data, size);
    flashstore_close(replica);
    flashstore_close(from);
    trainer_close(&self);
}

/* A writer that suspects the pack of deltas stores their pages again, whole. */
static void a_copy_tries_again_with_a_delta_if_the_whole_page_is_damaged(void **state)
{
    fixture *test = *state;
    trainer self = train(test, 2);
    flashstore_lineage *other = open_lineage(test, "other");
    pack_index *index = NULL;
    assert_ok(store_update_index(other->store, &index));
    catalog_pack listed = pack_index_pack(index, 1).listed;
    store_suspect(other->store, &listed.summary.reference.id);
    pack_index_release(index);
    add_region(other, "data", self.data, size);
    save(other);
    flashstore_lineage_close(other);
    flip_bit_in(test, "packs", 2, 10);

    flashstore *from = open_store(test), *replica = open_other(test, "replica", from);
    pack_index *whole = NULL;
    assert_ok(store_hold_index(from, &whole));
    assert_ok(store_read_all_tables(from, &whole));
    pack_index_release(whole);
    assert_ok(flashstore_copy(from, replica, "model", 2, NULL, NULL));
    assert_int_equal(store_damage_count(from), 1);
    assert_region_holds(replica, "model", 2, "data", self.data, size);
    flashstore_close(replica);
    flashstore_close(from);
    trainer_close(&self);
}

/* A writer takes a step, or goes back to what either has saved before. */
static void change_somehow(trainer *self, const trainer *other, uint64_t *seed)
{
    const uint8_t *earlier = other->saved[seeded_below(seed, 12)];
    size_t start = seeded_below(seed, self->size / 4096) * 4096;
    if (earlier && seeded_below(seed, 3) == 0)
        memcpy(self->data + start, earlier + start, self->size - start);
    else
        weights_change(self->data + start, self->size - start, 2, 40, seeded_below(seed, 6));
}

/* Two writers share pages, and a checkpoint of each stays open across what follows it. */
static void act_at_random(fixture *test, uint64_t seed)
{
    trainer writers[] = {
        trainer_open(test, "a", 48 * KIB, deltas),
        trainer_open(test, "b", 48 * KIB, (flashstore_encoding){.compress = true, .deltas = true})};
    flashstore_checkpoint *open[2] = {NULL};
    flashstore *store = open_store(test), *replica = open_other(test, "replica", store);
    for (int turn = 0; turn < 120; turn++) {
        const uint64_t which = seeded_below(&seed, 2), act = seeded_below(&seed, 12);
        trainer *self = &writers[which];
        uint64_t generation = 1 + seeded_below(&seed, 1 + (uint64_t)turn / 3);
        flashstore_status status = FLASHSTORE_OK;
        if (act == 0) {
            assert_ok(flashstore_gc(store, &(flashstore_gc_options){.now = turn % 4 == 0}, NULL));
        } else if (act == 1) {
            status =
                flashstore_retain(store, self->name, &(flashstore_retention){.keep_last = 1}, NULL);
        } else if (act == 2) {
            status = flashstore_forget(store, self->name, generation, NULL);
        } else if (act == 3) {
            flashstore_copy_options options = {.retention =
                                                   &(flashstore_retention){.keep_last = 1}};
            status = flashstore_copy(store, replica, self->name, FLASHSTORE_LATEST, &options, NULL);
        } else if (open[which]) {
            if ((status = flashstore_checkpoint_commit(open[which], &generation)) == FLASHSTORE_OK)
                trainer_note(self, generation);
            open[which] = NULL;
        } else if (act == 4) {
            trainer_restart(self);
        } else {
            change_somehow(self, &writers[seeded_below(&seed, 2)], &seed);
            if (act < 8)
                open[which] = cut_and_wait(self->lineage);
            else
                trainer_save(self);
        }
        require(status == FLASHSTORE_OK ||
                status == (act < 4 ? FLASHSTORE_NOT_FOUND : FLASHSTORE_CONFLICT));
        flashstore *fresh = open_store(test);
        trainer_check(&writers[0], fresh);
        trainer_check(&writers[1], fresh);
        trainer_check(self, replica);
        flashstore_close(fresh);
    }
    assert_ok(flashstore_verify(store, NULL, NULL));
    assert_ok(flashstore_verify(replica, NULL, NULL));
    trainer_close(&writers[0]);
    trainer_close(&writers[1]);
    flashstore_close(replica);
    flashstore_close(store);
}

static void every_listed_snapshot_restores_whatever_happens_in_whatever_order(void **state)
{
    fixture *test = *state;
    const uint64_t rounds = getenv("FLASHSTORE_TEST_THOROUGH") ? 20 : REPEATS(2, 1);
    test->options.page_bytes = 4 * KIB;
    for (uint64_t seed = 0; seed < rounds; seed++) {
        start_afresh(test);
        shell(test, "rm -rf replica");
        act_at_random(test, seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(gc_keeps_the_bases_of_forgotten_snapshots_until_no_delta_needs_them),
        FIXTURE_TEST(retention_frees_a_chain_once_it_is_renewed),
        FIXTURE_TEST(no_chain_is_found_that_is_deeper_than_asked_for),
        FIXTURE_TEST(a_delta_whose_base_is_collected_before_the_commit_is_not_committed),
        FIXTURE_TEST(a_part_that_counts_on_another_lineages_delta_leases_its_bases),
        FIXTURE_TEST(a_part_builds_on_no_base_that_only_forgotten_snapshots_had),
        FIXTURE_TEST(a_save_starts_again_if_gc_takes_its_bases_at_the_last_moment),
        FIXTURE_TEST(a_restore_follows_bases_that_gc_moves),
        FIXTURE_TEST(deltas_on_each_other_stay_readable_whichever_snapshot_is_kept),
        FIXTURE_TEST(a_delta_whose_base_was_collected_does_not_count_as_stored),
        FIXTURE_TEST(retention_keeps_every_base_while_a_table_of_deltas_cannot_be_read),
        FIXTURE_TEST(a_damaged_or_missing_base_names_every_snapshot_and_the_next_save_is_whole),
        FIXTURE_TEST(a_writer_notices_that_the_pack_of_its_bases_is_gone),
        FIXTURE_TEST(a_save_finds_damage_in_any_link_of_its_bases_and_does_not_build_on_it),
        FIXTURE_TEST(a_save_finds_damage_in_the_table_of_any_link_and_does_not_build_on_it),
        FIXTURE_TEST(the_saves_of_a_large_state_take_turns_to_check_its_bases),
        FIXTURE_TEST(once_a_reader_has_found_damage_the_next_save_checks_every_base),
        FIXTURE_TEST(repair_takes_back_several_lost_links_of_a_chain),
        FIXTURE_TEST(repair_takes_a_lost_base_from_a_stray_pack),
        FIXTURE_TEST(a_replica_gets_the_bases_that_it_lacks_and_another_store_whole_pages),
        FIXTURE_TEST(a_copy_tries_again_if_gc_moves_the_bases),
        FIXTURE_TEST(a_copy_tries_again_with_a_delta_if_the_whole_page_is_damaged),
        FIXTURE_TEST(every_listed_snapshot_restores_whatever_happens_in_whatever_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
