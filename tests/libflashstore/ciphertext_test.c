/* Snapshots of ready ciphertext, from a simulated copy engine. */
#include <stdio.h>
#include <unistd.h>

#include "support/array.h"
#include "tests/libflashstore/copy_engine.h"

static uint64_t stored_bytes(fixture *test)
{
    flashstore *store = open_store(test);
    uint64_t objects, bytes;
    assert_ok(flashstore_usage(store, &objects, &bytes));
    flashstore_close(store);
    return bytes;
}

static void collect_and_verify(fixture *test)
{
    flashstore *store = open_store(test);
    assert_ok(flashstore_gc(store, &(flashstore_gc_options){.now = true}, NULL));
    assert_ok(flashstore_verify(store, NULL, NULL));
    flashstore_close(store);
}

static uint8_t seen[64];

static void note_first_ciphertext(copy_engine *self, flashstore_message *messages, size_t *count)
{
    (void)count;
    memcpy(seen, messages[0].data, sizeof seen);
    self->hook = NULL;
}

static bool packs_hold(fixture *test, const void *bytes, size_t size)
{
    static uint8_t stored[8 * MIB];
    file_list *packs = list_files(test, "packs");
    bool is_found = false;
    for (size_t i = 0; i < packs->count; i++) {
        FILE *file = fopen(packs->paths[i], "rb");
        require(file);
        is_found |= memmem(stored, fread(stored, 1, sizeof stored, file), bytes, size) != NULL;
        fclose(file);
    }
    free(packs);
    return is_found;
}

static void ciphertext_is_stored_unchanged_and_all_else_is_sealed_or_absent(void **state)
{
    copy_engine *engine = copy_engine_create(40 * MIB + 5, 1);
    copy_engine_write(engine, 5 * MIB, 33 * MIB, FLASHSTORE_MESSAGE_ABSENT);
    copy_engine_write(engine, 3 * MIB, 200 * KIB, FLASHSTORE_MESSAGE_PLAIN);
    engine->hook = note_first_ciphertext;
    flashstore_lineage *lineage = open_engine_lineage(*state, engine, FLASHSTORE_TRACK_SCAN);
    assert_ok(flashstore_blob_set(lineage, "cpu", "bundle", 6));
    save(lineage);
    assert_int_equal(flashstore_lineage_stats(lineage)->moved_bytes, 7 * MIB + 5 + 6);
    flashstore_lineage_close(lineage);
    assert_int_equal(engine->closes, 1);

    assert_true(packs_hold(*state, seen, sizeof seen));
    assert_false(packs_hold(*state, engine->memory + 3 * MIB, 32));
    assert_false(packs_hold(*state, engine->keys[0].key, 32));
    assert_ok(restore_data(*state, "model", 1, engine->memory, engine->size));
    collect_and_verify(*state);
    assert_ok(flashstore_scrub(((fixture *)*state)->path, NULL, NULL, NULL));
    copy_engine_destroy(engine);
}

static struct {
    void (*put)(void *context, flashstore_request *request);
    const uint8_t *start, *end;
    int direct_puts;
} watched;

static void note_delivery(copy_engine *self, flashstore_message *messages, size_t *count)
{
    (void)self;
    watched.start = messages[0].data;
    watched.end = messages[*count - 1].data;
}

static void watch_put(void *context, flashstore_request *request)
{
    const uint8_t *data = request->piece_count ? request->pieces[0].data : NULL;
    watched.direct_puts += data && data >= watched.start && data <= watched.end;
    watched.put(context, request);
}

/* The engine overwrites its buffer as soon as each delivery has returned. */
static void a_large_delivery_goes_to_the_storage_with_no_copy(void **state)
{
    fixture *test = *state;
    watched.put = test->storage.put;
    test->storage.put = watch_put;
    copy_engine *engine = copy_engine_create(160 * MIB + 7, 1);
    engine->messages_at_once = 81;
    engine->hook = note_delivery;
    flashstore_lineage *lineage = open_engine_lineage(test, engine, FLASHSTORE_TRACK_SCAN);
    assert_ok(flashstore_lineage_prepare(lineage));
    test->requests_left = 4;
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_IO, "planted");
    test->requests_left = LONG_MAX;
    watched.direct_puts = 0;
    save(lineage);
    assert_in_range(watched.direct_puts, 8, 9);
    assert_ok(restore_data(test, "model", 1, engine->memory, engine->size));
    assert_ok(flashstore_scrub(test->path, NULL, NULL, NULL));
    flashstore_lineage_close(lineage);
    copy_engine_destroy(engine);
}

static void a_delta_replaces_part_of_a_message(void **state)
{
    copy_engine *engine = copy_engine_create(6 * MIB, 1);
    flashstore_lineage *lineage = open_engine_lineage(*state, engine, FLASHSTORE_TRACK_MARKS);
    save(lineage);
    copy_engine_write(engine, 3 * MIB + 8 * KIB, 1, FLASHSTORE_MESSAGE_SEALED);
    save(lineage);
    const flashstore_stats *stats = flashstore_lineage_stats(lineage);
    require(stats->moved_bytes == PAGE && stats->changed_bytes == PAGE);
    assert_in_range(stats->storage_bytes, PAGE, PAGE + 4 * KIB);
    assert_ok(restore_data(*state, "model", 2, engine->memory, engine->size));

    flashstore *store = open_store(*state);
    flashstore_snapshot *first, *second;
    assert_ok(flashstore_snapshot_open(store, "model", 1, &first));
    assert_ok(flashstore_snapshot_open(store, "model", 2, &second));
    assert_int_equal(flashstore_snapshot_region_find(second, "data")->kind,
                     FLASHSTORE_REGION_CIPHERTEXT);
    assert_int_equal(flashstore_snapshot_changed_bytes(first, second, "data"), PAGE);
    static uint8_t range[3 * PAGE];
    assert_ok(flashstore_snapshot_read(second, "data", 3 * MIB - PAGE + 1, range, sizeof range));
    assert_memory_equal(range, engine->memory + 3 * MIB - PAGE + 1, sizeof range);
    flashstore_snapshot_close(first);
    flashstore_snapshot_close(second);
    flashstore_close(store);
    flashstore_lineage_close(lineage);
    copy_engine_destroy(engine);
}

static void write_somewhere(copy_engine *engine, uint64_t *seed, bool of_any_kind)
{
    size_t offset = seeded_below(seed, engine->size / RESIDENCY_BYTES) * RESIDENCY_BYTES;
    copy_engine_write(engine, offset,
                      1 + seeded_below(seed, seeded_below(seed, 4) ? 20 * KIB : 900 * KIB),
                      of_any_kind ? 1 + (flashstore_message_kind)seeded_below(seed, 3)
                                  : FLASHSTORE_MESSAGE_SEALED);
}

static flashstore *open_elsewhere(fixture *test, const char *name, flashstore *replica_of)
{
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/%s", test->folder, name);
    flashstore *store;
    flashstore_options options = {.authority = test->keys, .page_bytes = replica_of ? 0 : 16 * KIB};
    assert_ok(replica_of ? flashstore_open_replica(replica_of, path, &options, &store)
                         : flashstore_open(path, &options, &store));
    return store;
}

/* Past the length of a chain, with failed saves, forgetting, gc and copies between. */
static void every_generation_of_a_seeded_history_comes_back(void **state)
{
    fixture *test = *state;
    enum {
        GENERATIONS = 40,
        SIZE = 3 * MIB + 100
    };
    for (uint64_t seed = 1, round = 0; round < 2; round++, start_afresh(test)) {
        copy_engine *engine = copy_engine_create(SIZE, round);
        engine->whole_messages = round;
        engine->longest_message = 256 * KIB;
        flashstore_lineage *lineage = open_engine_lineage(test, engine, FLASHSTORE_TRACK_MARKS);
        flashstore *store = open_store(test),
                   *copy = open_elsewhere(test, round ? "replica" : "other", round ? store : NULL);
        uint8_t *kept[GENERATIONS + 1] = {0};
        for (uint64_t generation = 1; generation <= GENERATIONS; generation++) {
            for (uint64_t writes = seeded_below(&seed, 4); writes > 0; writes--)
                write_somewhere(engine, &seed, !engine->whole_messages);
            if (generation % 7 == 0) {
                test->requests_left = 0;
                assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_IO, "planted");
                test->requests_left = LONG_MAX;
            }
            assert_int_equal(save(lineage), generation);
            kept[generation] = memcpy(seeded_bytes(SIZE, 0), engine->memory, SIZE);
            if (generation % 3 == 0) {
                assert_ok(flashstore_copy(store, copy, "model", generation, NULL, NULL));
                assert_region_holds(copy, "model", FLASHSTORE_LATEST, "data", engine->memory, SIZE);
                assert_ok(flashstore_forget(store, "model", generation - 1, NULL));
                collect_and_verify(test);
            }
        }
        for (uint64_t generation = 1; generation <= GENERATIONS; free(kept[generation++]))
            if (generation % 3 != 2)
                assert_region_holds(store, "model", generation, "data", kept[generation], SIZE);
        assert_ok(flashstore_verify(copy, NULL, NULL));
        flashstore_close(copy);
        flashstore_close(store);
        flashstore_lineage_close(lineage);
        copy_engine_destroy(engine);
    }
}

static void keys_last_as_long_as_their_pages_and_through_a_rotation(void **state)
{
    copy_engine *engine = copy_engine_create(8 * MIB, 1);
    engine->messages_a_key = 1;
    engine->longest_message = 64 * KIB;
    flashstore_lineage *lineage = open_engine_lineage(*state, engine, FLASHSTORE_TRACK_MARKS);
    save(lineage);
    flashstore *store = open_store(*state);
    assert_ok(flashstore_key_rotate(store));
    copy_engine_write(engine, 0, 7 * MIB, FLASHSTORE_MESSAGE_SEALED);
    save(lineage);
    assert_ok(flashstore_forget(store, "model", 1, NULL));
    collect_and_verify(*state);
    assert_in_range(stored_bytes(*state), 8 * MIB, 9 * MIB);
    assert_ok(restore_data(*state, "model", 2, engine->memory, engine->size));
    flashstore_close(store);
    flashstore_lineage_close(lineage);
    copy_engine_destroy(engine);
}

static void a_region_may_become_ciphertext_and_cease_to_be(void **state)
{
    copy_engine *engine = copy_engine_create(4 * MIB, 1);
    for (uint64_t generation = 1; generation <= 5; generation++) {
        copy_engine_write(engine, generation * PAGE, 3 * PAGE,
                          generation % 2 ? FLASHSTORE_MESSAGE_ABSENT : FLASHSTORE_MESSAGE_SEALED);
        engine->size -= generation == 3 ? MIB : 0;
        if (generation == 1 || generation == 4) {
            save_data(*state, "model", engine->memory, engine->size);
        } else {
            flashstore_lineage *lineage =
                open_engine_lineage(*state, engine, FLASHSTORE_TRACK_SCAN);
            save(lineage);
            flashstore_lineage_close(lineage);
        }
        assert_ok(restore_data(*state, "model", generation, engine->memory, engine->size));
    }
    collect_and_verify(*state);
    copy_engine_destroy(engine);
}

static void the_pause_reads_only_what_changed_since_pre_copy(void **state)
{
    copy_engine *engine = copy_engine_create(24 * MIB, 1);
    flashstore_lineage *lineage = open_engine_lineage(*state, engine, FLASHSTORE_TRACK_MARKS);
    flashstore_checkpoint *checkpoint;
    assert_ok(flashstore_checkpoint_begin(lineage, NULL, &checkpoint));
    while (!flashstore_checkpoint_ready(checkpoint))
        usleep(1000);
    copy_engine_write(engine, MIB, 2 * PAGE, FLASHSTORE_MESSAGE_SEALED);
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    uint8_t *at_cut = memcpy(seeded_bytes(engine->size, 0), engine->memory, engine->size);
    copy_engine_write(engine, 0, 4 * MIB, FLASHSTORE_MESSAGE_PLAIN);
    assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    assert_int_equal(engine->paused_bytes, 2 * PAGE);
    assert_ok(restore_data(*state, "model", 1, at_cut, engine->size));
    free(at_cut);
    flashstore_lineage_close(lineage);
    copy_engine_destroy(engine);
}

static void an_early_cut_or_an_abort_loses_nothing(void **state)
{
    copy_engine *engine = copy_engine_create(16 * MIB, 1);
    engine->longest_message = 128 * KIB;
    flashstore_lineage *lineage = open_engine_lineage(*state, engine, FLASHSTORE_TRACK_MARKS);
    flashstore_checkpoint *checkpoint;
    for (int attempt = 0; attempt < 2; attempt++) {
        flashstore_checkpoint_abort(attempt ? checkpoint : NULL);
        assert_ok(flashstore_checkpoint_begin(
            lineage, &(flashstore_checkpoint_options){.background_bytes_per_second = 16 * MIB},
            &checkpoint));
        usleep(150000);
    }
    assert_ok(flashstore_checkpoint_cut(checkpoint, NULL));
    assert_ok(flashstore_checkpoint_commit(checkpoint, NULL));
    assert_ok(restore_data(*state, "model", 1, engine->memory, engine->size));
    flashstore_lineage_close(lineage);
    copy_engine_destroy(engine);
}

static void lose_the_key(copy_engine *self, flashstore_message *messages, size_t *count)
{
    (void)self;
    messages[*count - 1].key_version = 77;
}

static void spoil_the_key(copy_engine *self, flashstore_message *messages, size_t *count)
{
    (void)messages;
    (void)count;
    self->keys[self->key_count - 1].key[3] ^= 1;
}

static void hand_over_plaintext(copy_engine *self, flashstore_message *messages, size_t *count)
{
    for (size_t i = 0; i < *count; i++)
        messages[i].data = self->memory + messages[i].offset;
}

static void repeat_a_nonce(copy_engine *self, flashstore_message *messages, size_t *count)
{
    (void)self;
    (void)count;
    memcpy(messages[2].iv, messages[1].iv, sizeof messages->iv);
}

static void leave_a_gap(copy_engine *self, flashstore_message *messages, size_t *count)
{
    (void)self;
    messages[1] = messages[--*count];
}

static void overlap(copy_engine *self, flashstore_message *messages, size_t *count)
{
    (void)self;
    messages[*count - 1].offset--;
}

static void stop_short(copy_engine *self, flashstore_message *messages, size_t *count)
{
    (void)self;
    (void)messages;
    --*count;
}

static void run_over(copy_engine *self, flashstore_message *messages, size_t *count)
{
    (void)self;
    messages[*count - 1] = (flashstore_message){messages[*count - 1].offset, UINT64_MAX,
                                                .kind = FLASHSTORE_MESSAGE_ABSENT};
}

static void change_a_byte(copy_engine *self, flashstore_message *messages, size_t *count)
{
    (void)self;
    ((uint8_t *)messages[*count - 1].data)[100] ^= 1;
}

static copy_engine *small_copy_engine(void)
{
    copy_engine *engine = copy_engine_create(4 * PAGE, 1);
    engine->longest_message = PAGE;
    engine->messages_a_key = 1000;
    return engine;
}

static void bad_input_is_refused_by_name_and_commits_nothing(void **state)
{
    const struct {
        delivery_hook *hook;
        flashstore_status status;
        const char *words;
    } cases[] = {
        {lose_the_key, FLASHSTORE_NO_KEY, "at byte 196608: no key bundle of version 77"},
        {spoil_the_key, FLASHSTORE_NO_KEY, "the key bundle of version 1 is wrong"},
        {hand_over_plaintext, FLASHSTORE_NO_KEY, "not that ciphertext"},
        {repeat_a_nonce, FLASHSTORE_INVALID, "at byte 131072: it has a repeated nonce"},
        {leave_a_gap, FLASHSTORE_INVALID, "do not add up: it leaves a gap"},
        {overlap, FLASHSTORE_INVALID, "do not add up: it overlaps"},
        {stop_short, FLASHSTORE_INVALID,
         "region 'data': the messages do not add up: they end at byte 196608"},
        {run_over, FLASHSTORE_INVALID, "past the region's end"},
    };
    copy_engine *engine = small_copy_engine();
    flashstore_lineage *lineage = open_engine_lineage(*state, engine, FLASHSTORE_TRACK_MARKS);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        engine->hook = cases[i].hook;
        assert_fails(flashstore_save(lineage, NULL, NULL), cases[i].status, cases[i].words);
        assert_int_equal(count_files(*state, "packs") + count_files(*state, "manifests"), 0);
    }
    engine->hook = NULL;
    assert_int_equal(save(lineage), 1);
    assert_ok(restore_data(*state, "model", 1, engine->memory, engine->size));
    flashstore_lineage_close(lineage);
    copy_engine_destroy(engine);
}

static void a_nonce_of_an_earlier_snapshot_is_refused_unless_the_message_is_the_same(void **state)
{
    copy_engine *engine = small_copy_engine();
    for (int life = 0; life < 3; life++) {
        /* As a process that is restored from an image would count. */
        engine->counter = 1;
        engine->memory[0] ^= life == 2;
        flashstore_lineage *lineage = open_engine_lineage(*state, engine, FLASHSTORE_TRACK_SCAN);
        assert_fails(flashstore_save(lineage, NULL, NULL),
                     life == 2 ? FLASHSTORE_INVALID : FLASHSTORE_OK,
                     life == 2 ? "repeated nonce" : "");
        assert_int_equal(count_files(*state, "packs"), 1);
        flashstore_lineage_close(lineage);
    }
    copy_engine_destroy(engine);
}

static void give_all_keys_one_version(copy_engine *self, flashstore_message *messages,
                                      size_t *count)
{
    for (size_t i = 0; i < self->key_count; i++)
        self->keys[i].version = 1;
    for (size_t i = 0; i < *count; i++)
        messages[i].key_version = 1;
}

static void keys_of_one_version_are_told_apart_by_their_tags(void **state)
{
    copy_engine *engine = small_copy_engine();
    engine->messages_a_key = 1;
    engine->hook = give_all_keys_one_version;
    flashstore_lineage *lineage = open_engine_lineage(*state, engine, FLASHSTORE_TRACK_SCAN);
    assert_ok(restore_data(*state, "model", save(lineage), engine->memory, engine->size));
    flashstore_lineage_close(lineage);
    copy_engine_destroy(engine);
}

static void changed_ciphertext_is_refused_by_restore_and_verify_or_already_by_the_save(void **state)
{
    copy_engine *engine = small_copy_engine();
    engine->hook = change_a_byte;
    engine->source.check_every_tag = true;
    flashstore_lineage *lineage = open_engine_lineage(*state, engine, FLASHSTORE_TRACK_MARKS);
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_DAMAGED,
                 "at byte 196608: it was changed");
    flashstore_lineage_close(lineage);

    engine->source.check_every_tag = false;
    lineage = open_engine_lineage(*state, engine, FLASHSTORE_TRACK_MARKS);
    assert_int_equal(save(lineage), 1);
    assert_fails(restore_data(*state, "model", 1, engine->memory, engine->size), FLASHSTORE_DAMAGED,
                 "at byte 196608");
    flashstore *store = open_store(*state);
    assert_fails(flashstore_verify(store, NULL, NULL), FLASHSTORE_DAMAGED, "");

    /* After a repair the next save asks for what was lost, though nothing marked it. */
    IGNORE(flashstore_repair(store, NULL, NULL));
    engine->hook = NULL;
    assert_int_equal(save(lineage), 2);
    assert_int_equal(flashstore_lineage_stats(lineage)->moved_bytes, PAGE);
    assert_ok(restore_data(*state, "model", 2, engine->memory, engine->size));
    flashstore_close(store);
    flashstore_lineage_close(lineage);
    copy_engine_destroy(engine);
}

static void a_region_with_no_base_saves_and_does_not_restore(void **state)
{
    copy_engine *engine = small_copy_engine();
    flashstore_lineage *lineage = open_lineage(*state, "model");
    flashstore_region region = {.name = "data",
                                .size = engine->size,
                                .ciphertext_source = &engine->source,
                                .tracking = FLASHSTORE_TRACK_MARKS};
    assert_fails(flashstore_region_add(lineage, &region), FLASHSTORE_INVALID, "needs a base");
    region.tracking = FLASHSTORE_TRACK_SCAN;
    assert_ok(flashstore_region_add(lineage, &region));
    assert_ok(flashstore_lineage_prepare(lineage));
    assert_ok(restore_data(*state, "model", save(lineage), engine->memory, engine->size));
    assert_fails(flashstore_restore(lineage, 1, NULL), FLASHSTORE_INVALID, "region 'data'");
    assert_ok(flashstore_region_remove(lineage, "data"));
    assert_int_equal(engine->closes, 1);
    flashstore_lineage_close(lineage);
    copy_engine_destroy(engine);
}

static void leave_a_gap_at_the_cut(copy_engine *self, flashstore_message *messages, size_t *count)
{
    messages[*count - 1].offset += self->paused_bytes > 0;
}

static void a_refusal_at_an_early_cut_is_not_taken_for_the_interruption(void **state)
{
    copy_engine *engine = copy_engine_create(4 * MIB, 1);
    engine->longest_message = PAGE;
    engine->hook = leave_a_gap_at_the_cut;
    flashstore_lineage *lineage = open_engine_lineage(*state, engine, FLASHSTORE_TRACK_MARKS);
    flashstore_checkpoint *checkpoint;
    assert_ok(flashstore_checkpoint_begin(
        lineage, &(flashstore_checkpoint_options){.background_bytes_per_second = 1}, &checkpoint));
    assert_fails(flashstore_checkpoint_cut(checkpoint, NULL), FLASHSTORE_INVALID, "region 'data'");
    engine->hook = NULL;
    assert_ok(restore_data(*state, "model", save(lineage), engine->memory, engine->size));
    flashstore_lineage_close(lineage);
    copy_engine_destroy(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(ciphertext_is_stored_unchanged_and_all_else_is_sealed_or_absent),
        FIXTURE_TEST(a_large_delivery_goes_to_the_storage_with_no_copy),
        FIXTURE_TEST(a_delta_replaces_part_of_a_message),
        FIXTURE_TEST(every_generation_of_a_seeded_history_comes_back),
        FIXTURE_TEST(keys_last_as_long_as_their_pages_and_through_a_rotation),
        FIXTURE_TEST(a_region_may_become_ciphertext_and_cease_to_be),
        FIXTURE_TEST(the_pause_reads_only_what_changed_since_pre_copy),
        FIXTURE_TEST(an_early_cut_or_an_abort_loses_nothing),
        FIXTURE_TEST(bad_input_is_refused_by_name_and_commits_nothing),
        FIXTURE_TEST(a_nonce_of_an_earlier_snapshot_is_refused_unless_the_message_is_the_same),
        FIXTURE_TEST(keys_of_one_version_are_told_apart_by_their_tags),
        FIXTURE_TEST(changed_ciphertext_is_refused_by_restore_and_verify_or_already_by_the_save),
        FIXTURE_TEST(a_region_with_no_base_saves_and_does_not_restore),
        FIXTURE_TEST(a_refusal_at_an_early_cut_is_not_taken_for_the_interruption),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
