/* Saving and restoring pages that are compressed or deltas. */
#include "libflashstore/checkpoint/lineage.h"
#include "tests/libflashstore/trainer.h"

static const size_t size = 40 * PAGE + 1234;
static const flashstore_encoding compressed = {.compress = true}, deltas = {.deltas = true};

/* For a long test that has nothing to do with the kind of storage. */
static void skip_unless_in_files(void)
{
    if (!storage_is("files"))
        skip();
}

static flashstore_encoded_usage usage_of(fixture *test)
{
    flashstore *store = open_store(test);
    flashstore_encoded_usage usage = {0};
    assert_ok(flashstore_usage_encoded(store, &usage));
    flashstore_close(store);
    return usage;
}

static void floats_shrink_and_any_range_of_them_comes_back(void **state)
{
    trainer self = trainer_open(*state, "model", size, compressed);
    assert_in_range(trainer_save(&self), size / 2, size * 71 / 100);
    assert_ok(trainer_restore(&self, 1));
    assert_verifies(*state);
    flashstore_encoded_usage usage = usage_of(*state);
    assert_true(usage.compressed_pages == 41 && usage.compressed_plain_bytes == size &&
                usage.delta_pages == 0);

    trainer_close(&self);
    self =
        trainer_open(*state, "both", size, (flashstore_encoding){.compress = true, .deltas = true});
    trainer_save(&self);
    trainer_step_and_save(&self);
    flashstore_snapshot *snapshot;
    assert_ok(flashstore_snapshot_open(self.lineage->store, "both", 2, &snapshot));
    static uint8_t range[2 * PAGE];
    assert_ok(flashstore_snapshot_read(snapshot, "data", PAGE - 3, range, sizeof range));
    assert_memory_equal(range, self.data + PAGE - 3, sizeof range);
    flashstore_snapshot_close(snapshot);
    trainer_close(&self);
}

static void noise_costs_what_it_does_without_encoding(void **state)
{
    trainer plain = trainer_open(*state, "plain", size, (flashstore_encoding){0});
    trainer noise = trainer_open(*state, "noise", size,
                                 (flashstore_encoding){.compress = true, .deltas = true});
    for (uint64_t generation = 1; generation <= 3; generation++) {
        seeded_fill(plain.data, size, generation);
        seeded_fill(noise.data, size, generation + 10);
        uint64_t plain_bytes = trainer_save(&plain);
        assert_in_range(trainer_save(&noise), size, plain_bytes + plain_bytes / 500);
    }
    trainer_check(&noise, noise.lineage->store);
    trainer_close(&plain);
    trainer_close(&noise);
}

static void a_step_stores_a_fortieth_and_reads_no_base_until_the_writer_restarts(void **state)
{
    fixture *test = *state;
    const size_t large = 200 * PAGE;
    trainer self = trainer_open(test, "model", large, deltas);
    trainer_save(&self);
    for (int restarts = 0; restarts < 2; restarts++) {
        if (restarts)
            trainer_restart(&self);
        for (int step = 0; step < 2; step++) {
            test->read_bytes = 0;
            assert_in_range(trainer_step_and_save(&self), large / 100, large / 40);
            assert_int_equal((size_t)test->read_bytes > large / 100, restarts && step == 0);
        }
    }
    trainer_check(&self, self.lineage->store);
    assert_int_equal(usage_of(test).delta_pages, 4 * 200);
    trainer_close(&self);
}

static void a_cached_base_that_was_tampered_with_comes_from_the_store(void **state)
{
    fixture *test = *state;
    trainer self = trainer_open(test, "model", size, deltas);
    trainer_save(&self);
    /* A chunk starts with the address of its ciphertext. */
    uint8_t *cached = *(uint8_t **)self.lineage->encoding.caches->chunks;
    cached[5] ^= 1;
    memcpy(cached + PAGE, cached + 2 * PAGE, PAGE);
    test->read_bytes = 0;
    assert_in_range(trainer_step_and_save(&self), 1, size / 30);
    assert_in_range(test->read_bytes, 2 * PAGE, 3 * PAGE);
    assert_ok(trainer_restore(&self, 2));
    trainer_close(&self);
}

static void a_new_reader_never_reads_twice_the_bytes_and_one_that_follows_only_deltas(void **state)
{
    skip_unless_in_files();
    fixture *test = *state;
    for (size_t changes = 1; changes <= 4; changes += 3) {
        trainer self = trainer_open(test, changes == 1 ? "slow" : "fast", size, deltas);
        trainer reader = trainer_open(test, self.name, size, (flashstore_encoding){0});
        self.seed += changes;
        uint64_t renewals = 0;
        for (uint64_t generation = 1; generation <= 28; generation++) {
            for (size_t i = 0; i < changes; i++)
                trainer_step(&self);
            uint64_t stored = trainer_save(&self);
            renewals += stored > size / 2;
            test->read_bytes = 0;
            assert_ok(trainer_restore(&self, generation));
            assert_in_range(test->read_bytes, size, 2 * size);
            assert_ok(flashstore_restore(reader.lineage, generation, NULL));
            assert_memory_equal(reader.data, self.data, size);
            assert_in_range(flashstore_lineage_stats(reader.lineage)->storage_bytes, 1, stored);
        }
        assert_int_equal(renewals, changes == 1 ? 2 : 3);
        assert_ok(flashstore_restore(reader.lineage, 2, NULL));
        assert_ok(flashstore_restore(reader.lineage, 5, NULL));
        assert_memory_equal(reader.data, self.saved[5], size);
        assert_in_range(flashstore_lineage_stats(reader.lineage)->storage_bytes, 1, size / 3);
        trainer_close(&reader);
        trainer_close(&self);
    }
}

/* Only the first page of each slice has any bytes, and one of them changes in each step. */
static void the_slices_of_a_large_state_renew_their_chains_in_different_steps(void **state)
{
    skip_unless_in_files();
    const size_t slice = 16 * MIB, slices = 3, all = (slices - 1) * slice + PAGE;
    uint8_t *data = calloc(1, all);
    require(data);
    flashstore_lineage *lineage = open_lineage(*state, "model");
    assert_ok(flashstore_lineage_encode(lineage, &deltas));
    add_region(lineage, "data", data, all);
    for (uint64_t generation = 1; generation <= 33; generation++) {
        for (size_t i = 0; i < slices; i++)
            data[i * slice + generation] = (uint8_t)(1 + i);
        save(lineage);
        assert_int_equal(flashstore_lineage_stats(lineage)->moved_bytes / PAGE,
                         generation == 1 ? slices : generation >= 25 && generation % 3 == 1);
    }
    assert_ok(restore_data(*state, "model", 33, data, all));
    flashstore_lineage_close(lineage);
    free(data);
}

static void take_smallest_lanes(flashstore *store)
{
    workspace *space;
    assert_ok(workspaces_get(&store->spaces, NOT_ON_A_GPU, &space));
    space->shape.slot_bytes = space->read_bytes = 4 * MAX_PAGE_BYTES;
    space->encoding_bytes = 2UL * MAX_PAGE_BYTES;
}

static void the_longest_chain_of_the_largest_pages_fits_in_the_smallest_lane(void **state)
{
    skip_unless_in_files();
    fixture *test = *state;
    test->options.page_bytes = MAX_PAGE_BYTES;
    trainer self = trainer_open(test, "model", 2UL * MAX_PAGE_BYTES, deltas);
    uint64_t generation = 0;
    for (bool is_renewed = false; !is_renewed; generation++) {
        if (generation % 2 == 0)
            trainer_restart(&self);
        take_smallest_lanes(self.lineage->store);
        weights_change(self.data, self.size, 2, self.size / 27, generation);
        is_renewed = trainer_save(&self) > self.size && generation > 0;
    }
    assert_int_equal(generation, 8);
    trainer_restart(&self);
    take_smallest_lanes(self.lineage->store);
    assert_ok(
        flashstore_restore(self.lineage, 7, &(flashstore_restore_options){.overwrite = true}));
    assert_in_range(flashstore_lineage_stats(self.lineage)->storage_bytes, self.size * 18 / 10,
                    self.size * 31 / 16);
    assert_memory_equal(self.data, self.saved[7], self.size);
    trainer_close(&self);
}

static void dense_changes_fetch_few_bases_and_deltas_resume_once_they_are_sparse(void **state)
{
    skip_unless_in_files();
    fixture *test = *state;
    const size_t large = 200 * PAGE;
    trainer self = trainer_open(test, "model", large,
                                (flashstore_encoding){.deltas = true, .bases_from_store = true});
    for (uint64_t generation = 1; generation <= 4; generation++) {
        seeded_fill(self.data, large, generation);
        test->read_bytes = 0;
        trainer_save(&self);
        assert_in_range(test->read_bytes, 0, large / 40);
    }
    trainer_step_and_save(&self);
    assert_in_range(trainer_step_and_save(&self), 1, large / 40);
    trainer_check(&self, self.lineage->store);
    trainer_close(&self);
}

static void dense_changes_of_a_large_state_need_little_of_the_encoders_memory(void **state)
{
    skip_unless_in_files();
    trainer self = trainer_open(*state, "model", 20 * MIB, deltas);
    workspace *space;
    assert_ok(workspaces_get(&self.lineage->store->spaces, NOT_ON_A_GPU, &space));
    for (uint64_t generation = 1; generation <= 3; generation++) {
        seeded_fill(self.data, self.size, generation);
        trainer_save(&self);
        assert_int_equal(space->encoding_area_bytes <= LITTLE_ENCODING_BYTES, generation == 3);
    }
    trainer_close(&self);
}

static void pages_and_elements_of_every_size_come_back_as_regions_grow_and_shrink(void **state)
{
    skip_unless_in_files();
    fixture *test = *state;
    static const uint32_t page_sizes[] = {4 << 10, 256 << 10, 2 << 20};
    const size_t most = 5 * MIB;
    uint8_t *data = seeded_bytes(most, 0);
    for (uint32_t kind = 0; kind <= FLASHSTORE_ELEMENT_32_BITS; kind++) {
        start_afresh(test);
        test->options.page_bytes = page_sizes[kind % 3];
        weights_fill(data, most, kind - 1 < 3 ? kind : ENCODING_FLOAT32, kind);
        flashstore_lineage *lineage = open_lineage(test, "model");
        assert_ok(flashstore_lineage_encode(
            lineage, &(flashstore_encoding){.compress = true, .deltas = true}));
        for (uint64_t generation = 1; generation <= 5; generation++) {
            size_t length = most - 3 - generation / 2 * 4097 % 5000;
            weights_change(data, most, 1, 3000, generation);
            assert_ok(flashstore_region_add(
                lineage, &(flashstore_region){
                             .name = "data", .base = data + 1, .size = length, .element = kind}));
            save(lineage);
            assert_ok(flashstore_region_remove(lineage, "data"));
            assert_ok(restore_data(test, "model", generation, data + 1, length));
        }
        flashstore_lineage_close(lineage);
        assert_true(usage_of(test).delta_plain_bytes > 3 * most);
        assert_verifies(test);
    }
    free(data);
}

static void a_save_that_is_larger_than_the_encoders_memory_comes_back(void **state)
{
    skip_unless_in_files();
    fixture *test = *state;
    test->options.host_buffer_bytes = 64 * MIB;
    trainer self = trainer_open(test, "model", 70 * MIB,
                                (flashstore_encoding){.compress = true, .deltas = true});
    trainer_save(&self);
    trainer_restart(&self);
    assert_in_range(trainer_step_and_save(&self), 1, 70 * MIB / 40);
    assert_ok(trainer_restore(&self, 2));
    trainer_close(&self);
}

static void checkpoints_store_deltas_on_their_parent_whatever_pre_copy_has_stored(void **state)
{
    trainer self = trainer_open(*state, "model", size, deltas);
    trainer_save(&self);
    for (uint64_t round = 0, generation; round < 4; round++) {
        flashstore_checkpoint *checkpoint;
        trainer_step(&self);
        assert_ok(flashstore_checkpoint_begin(self.lineage, NULL, &checkpoint));
        wait_until_ready(checkpoint);
        trainer_step(&self);
        assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
        if (round == 1) {
            flashstore_checkpoint_abort(checkpoint);
            continue;
        }
        assert_ok(flashstore_checkpoint_commit(checkpoint, &generation));
        assert_in_range(trainer_note(&self, generation), 1, size / 5);
    }
    trainer_check(&self, self.lineage->store);
    assert_verifies(*state);
    trainer_close(&self);
}

/* Reads as `data`, but for one byte that changes after its first read. */
typedef struct restless_stream {
    uint8_t *data;
    size_t place; /* of that byte */
    atomic_int reads_of_start;
} restless_stream;

static flashstore_status read_restless(void *context, uint64_t offset, void *buffer, size_t count)
{
    restless_stream *self = context;
    memcpy(buffer, self->data + offset, count);
    if (offset == 0 && self->reads_of_start++ == 0)
        self->data[self->place++]++;
    return FLASHSTORE_OK;
}

static flashstore_status write_restless(void *context, uint64_t offset, const void *buffer,
                                        size_t count)
{
    memcpy(((restless_stream *)context)->data + offset, buffer, count);
    return FLASHSTORE_OK;
}

static void a_page_that_changes_after_its_scan_fails_a_save_and_not_a_restore(void **state)
{
    trainer self = trainer_open(*state, "model", size, deltas);
    trainer_save(&self);
    trainer_step(&self);
    restless_stream stream = {.data = self.data};
    assert_ok(flashstore_region_remove(self.lineage, "data"));
    assert_ok(flashstore_region_add(self.lineage, &(flashstore_region){.name = "data",
                                                                       .size = size,
                                                                       .read = read_restless,
                                                                       .write = write_restless,
                                                                       .context = &stream}));
    assert_fails(flashstore_save(self.lineage, NULL, NULL), FLASHSTORE_CONFLICT, "changed");
    assert_in_range(trainer_save(&self), 1, size / 30);

    memcpy(self.data, self.saved[1], size);
    stream.reads_of_start = 0;
    assert_ok(flashstore_restore(self.lineage, 2, NULL));
    assert_memory_equal(self.data, self.saved[2], size);
    assert_in_range(flashstore_lineage_stats(self.lineage)->storage_bytes, PAGE, 3 * PAGE);
    trainer_close(&self);
}

typedef struct server {
    trainer *weights;
    const uint8_t *before;
    int pauses;
    bool refuses;
} server;

/* From here on the storage is gone. */
static bool pause_server(void *context)
{
    server *self = context;
    self->pauses++;
    require(memcmp(self->weights->data, self->before, size) == 0);
    self->weights->test->requests_left = 0;
    return !self->refuses;
}

static void an_update_writes_nothing_before_its_pause_and_needs_no_storage_after_it(void **state)
{
    fixture *test = *state;
    trainer self =
        trainer_open(test, "model", size, (flashstore_encoding){.compress = true, .deltas = true});
    trainer_save(&self);
    trainer_step(&self);
    memset(self.data + PAGE, 0, PAGE);
    seeded_fill(self.data + 3 * PAGE, PAGE, 1);
    trainer_save(&self);
    const long plenty = test->requests_left;
    test->failure = FLASHSTORE_IO;
    flashstore_status status = FLASHSTORE_IO;
    for (long requests = 0; status != FLASHSTORE_OK; requests++) {
        trainer reader = trainer_open(test, "model", size, (flashstore_encoding){0});
        server serving = {&reader, self.saved[1], 0, true};
        flashstore_restore_options options = {.before_writing = pause_server, .context = &serving};
        test->requests_left = requests;
        status = flashstore_restore(reader.lineage, 2, &options);
        test->requests_left = plenty;
        assert_memory_equal(reader.data, self.saved[1], size);
        assert_int_equal(status, serving.pauses ? FLASHSTORE_CANCELLED : FLASHSTORE_IO);
        if (serving.pauses) {
            serving.refuses = false;
            assert_ok(status = flashstore_restore(reader.lineage, 2, &options));
            test->requests_left = plenty;
            assert_memory_equal(reader.data, self.saved[2], size);
            assert_in_range(flashstore_lineage_stats(reader.lineage)->storage_bytes, PAGE,
                            2 * PAGE);
        }
        trainer_close(&reader);
    }
    trainer_close(&self);
}

static bool collect_and_cut_off(void *context)
{
    trainer *reader = context;
    flashstore *store = reader->lineage->store;
    assert_ok(flashstore_forget(store, "model", 1, NULL));
    assert_ok(flashstore_gc(store, &(flashstore_gc_options){.now = true}, NULL));
    reader->test->requests_left = 0;
    return true;
}

/* Its pages are enough for several threads to follow their chains, which end at three depths. */
static void an_update_keeps_its_chains_when_its_own_handle_collects_in_the_pause(void **state)
{
    skip_unless_in_files();
    fixture *test = *state;
    const size_t third = 12 * MIB;
    test->options.page_bytes = 4 * KIB;
    trainer self = trainer_open(test, "model", 3 * third, deltas);
    trainer_save(&self);
    for (int step = 0; step < 3; step++)
        trainer_step_and_save(&self);
    trainer reader = trainer_open(test, "model", 3 * third, (flashstore_encoding){0});
    memset(reader.data, 1, third);
    memcpy(reader.data + 2 * third, self.saved[3] + 2 * third, third);
    const long plenty = test->requests_left;
    test->failure = FLASHSTORE_IO;
    flashstore_restore_options options = {.before_writing = collect_and_cut_off,
                                          .context = &reader};
    assert_ok(flashstore_restore(reader.lineage, 4, &options));
    test->requests_left = plenty;
    assert_memory_equal(reader.data, self.data, 3 * third);
    assert_in_range(flashstore_lineage_stats(reader.lineage)->storage_bytes, third, third * 5 / 4);
    trainer_close(&reader);
    trainer_close(&self);
}

typedef struct watcher {
    pthread_t thread;
    uint64_t last_bytes;
    bool cancels;
} watcher;

static bool watch(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    watcher *self = context;
    require(pthread_equal(self->thread, pthread_self()) && done_bytes >= self->last_bytes);
    self->last_bytes = done_bytes;
    return !self->cancels || done_bytes < total_bytes / 4;
}

static void readers_that_share_a_restore_report_progress_and_damage_as_one_does(void **state)
{
    skip_unless_in_files();
    fixture *test = *state;
    test->options.page_bytes = 4 * KIB;
    trainer self = trainer_open(test, "model", 36 * MIB, deltas);
    trainer_save(&self);
    trainer_step_and_save(&self);
    trainer_restart(&self);
    watcher watching = {pthread_self(), 0, true};
    flashstore_restore_options options = {
        .overwrite = true, .progress = watch, .context = &watching};
    assert_fails(flashstore_restore(self.lineage, 2, &options), FLASHSTORE_CANCELLED, "cancelled");
    watching = (watcher){pthread_self(), 0, false};
    assert_ok(flashstore_restore(self.lineage, 2, &options));
    assert_memory_equal(self.data, self.saved[2], self.size);
    assert_int_equal(watching.last_bytes, self.size);
    assert_in_range(flashstore_lineage_stats(self.lineage)->storage_bytes, self.size,
                    self.size * 11 / 10);

    flip_bit_in(test, "packs", 0, 10);
    assert_fails(trainer_restore(&self, 2), FLASHSTORE_DAMAGED, "fails authentication");
    trainer_close(&self);
}

static void an_update_that_meets_a_damaged_page_anywhere_never_pauses(void **state)
{
    skip_unless_in_files();
    fixture *test = *state;
    for (size_t page = 0; page <= 40; page += 10) {
        start_afresh(test);
        trainer self = trainer_open(test, "model", size, (flashstore_encoding){0});
        trainer_save(&self);
        flip_bit_in(test, "packs", 0, (long)(page * PAGE));
        server serving = {&self, memset(self.data, 1, size), 0, false};
        flashstore_restore_options options = {.before_writing = pause_server, .context = &serving};
        assert_fails(flashstore_restore(self.lineage, 1, &options), FLASHSTORE_DAMAGED,
                     "fails authentication");
        assert_int_equal(serving.pauses, 0);
        trainer_close(&self);
    }
}

static void regions_with_deltas_can_come_and_go_before_the_cut(void **state)
{
    trainer self = trainer_open(*state, "model", size, deltas);
    uint8_t *other = seeded_bytes(size, 1);
    add_region(self.lineage, "another", other, size);
    trainer_save(&self);
    for (uint64_t round = 1, generation; round < 4; round++) {
        flashstore_checkpoint *checkpoint;
        trainer_step(&self);
        other[round]++;
        assert_ok(flashstore_checkpoint_begin(self.lineage, NULL, &checkpoint));
        if (round > 1)
            wait_until_ready(checkpoint);
        assert_ok(flashstore_checkpoint_end_precopy(checkpoint));
        assert_ok(flashstore_region_remove(self.lineage, "another"));
        free(other);
        other = seeded_bytes(round * size, 1);
        add_region(self.lineage, "another", other, round * size);
        trainer_step(&self);
        assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
        assert_ok(flashstore_checkpoint_commit(checkpoint, &generation));
        assert_region_holds(self.lineage->store, "model", generation, "data", self.data, size);
        assert_region_holds(self.lineage->store, "model", generation, "another", other,
                            round * size);
    }
    assert_verifies(*state);
    trainer_close(&self);
    free(other);
}

static void an_unknown_element_and_a_change_during_a_checkpoint_are_refused(void **state)
{
    trainer self = trainer_open(*state, "model", PAGE, deltas);
    assert_fails(
        flashstore_region_add(self.lineage, &(flashstore_region){.name = "other", .element = 6}),
        FLASHSTORE_INVALID, "unknown element");
    flashstore_checkpoint *checkpoint = cut_and_wait(self.lineage);
    assert_fails(flashstore_lineage_encode(self.lineage, NULL), FLASHSTORE_INVALID, "under way");
    assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    assert_ok(flashstore_lineage_encode(self.lineage, NULL));
    assert_true(trainer_step_and_save(&self) > PAGE);
    trainer_close(&self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(floats_shrink_and_any_range_of_them_comes_back),
        FIXTURE_TEST(noise_costs_what_it_does_without_encoding),
        FIXTURE_TEST(a_step_stores_a_fortieth_and_reads_no_base_until_the_writer_restarts),
        FIXTURE_TEST(a_cached_base_that_was_tampered_with_comes_from_the_store),
        FIXTURE_TEST(a_new_reader_never_reads_twice_the_bytes_and_one_that_follows_only_deltas),
        FIXTURE_TEST(the_slices_of_a_large_state_renew_their_chains_in_different_steps),
        FIXTURE_TEST(the_longest_chain_of_the_largest_pages_fits_in_the_smallest_lane),
        FIXTURE_TEST(dense_changes_fetch_few_bases_and_deltas_resume_once_they_are_sparse),
        FIXTURE_TEST(dense_changes_of_a_large_state_need_little_of_the_encoders_memory),
        FIXTURE_TEST(pages_and_elements_of_every_size_come_back_as_regions_grow_and_shrink),
        FIXTURE_TEST(a_save_that_is_larger_than_the_encoders_memory_comes_back),
        FIXTURE_TEST(checkpoints_store_deltas_on_their_parent_whatever_pre_copy_has_stored),
        FIXTURE_TEST(a_page_that_changes_after_its_scan_fails_a_save_and_not_a_restore),
        FIXTURE_TEST(an_update_writes_nothing_before_its_pause_and_needs_no_storage_after_it),
        FIXTURE_TEST(an_update_keeps_its_chains_when_its_own_handle_collects_in_the_pause),
        FIXTURE_TEST(readers_that_share_a_restore_report_progress_and_damage_as_one_does),
        FIXTURE_TEST(an_update_that_meets_a_damaged_page_anywhere_never_pauses),
        FIXTURE_TEST(regions_with_deltas_can_come_and_go_before_the_cut),
        FIXTURE_TEST(an_unknown_element_and_a_change_during_a_checkpoint_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
