/* Moving a store between two local authorities. tests/backends/authority/vault moves one to Vault.
 */
#include <stdio.h>

#include "format/move_note.h"
#include "tests/libflashstore/fixture.h"

enum {
    SWAPS_OF_A_MOVE = 5
};

typedef struct scene scene;

/* An authority whose swaps the scene decides. */
typedef struct side {
    scene *scene;
    char folder[PATH_MAX];
    flashstore_authority real, table;
} side;

struct scene {
    fixture *test;
    side old, new, third;
    uint8_t data[2 * PAGE];
    uint64_t generations;
    int swaps_left; /* until the fault; negative for none */
    bool fault_lands;
    flashstore_status fault;
    bool commits_between;
};

static flashstore_status commit_through(scene *self, const side *owner)
{
    flashstore_options options = {.mode = FLASHSTORE_OPEN_EXISTING, .authority = owner->folder};
    flashstore *store;
    flashstore_lineage *lineage;
    TRY(flashstore_open(self->test->path, &options, &store));
    assert_ok(flashstore_lineage_open(store, "model", &lineage));
    if (self->generations > 0)
        assert_region_holds(store, "model", FLASHSTORE_LATEST, "data", self->data,
                            sizeof self->data);
    seeded_fill(self->data, sizeof self->data, ++self->generations);
    add_region(lineage, "data", self->data, sizeof self->data);
    assert_int_equal(save(lineage), self->generations);
    flashstore_lineage_close(lineage);
    flashstore_close(store);
    return FLASHSTORE_OK;
}

static void assert_at_most_one_owner(scene *self)
{
    flashstore_status old = commit_through(self, &self->old),
                      new = commit_through(self, &self->new);
    assert_true(old == FLASHSTORE_NO_KEY || new == FLASHSTORE_NO_KEY);
    assert_true(old == FLASHSTORE_NO_KEY || old == FLASHSTORE_OK);
    assert_true(new == FLASHSTORE_NO_KEY || new == FLASHSTORE_OK);
}

static flashstore_status read_side(void *context, const char *name, void *record, size_t *size,
                                   uint64_t *version)
{
    const flashstore_authority *real = &((side *)context)->real;
    return real->read(real->context, name, record, size, version);
}

static flashstore_status swap_side(void *context, const char *name, uint64_t version,
                                   const void *record, size_t size)
{
    const flashstore_authority *real = &((side *)context)->real;
    scene *self = ((side *)context)->scene;
    bool strikes = self->swaps_left-- == 0;
    if (strikes && self->commits_between)
        assert_at_most_one_owner(self);
    if (!strikes || self->commits_between)
        return real->swap(real->context, name, version, record, size);
    if (self->fault_lands)
        assert_ok(real->swap(real->context, name, version, record, size));
    return flashstore_fail(self->fault, "the fault struck");
}

static void open_side(scene *self, side *opened, const char *name)
{
    opened->scene = self;
    snprintf(opened->folder, PATH_MAX, "%s/%s", self->test->folder, name);
    assert_ok(flashstore_authority_open(opened->folder, &opened->real));
    opened->table = (flashstore_authority){.context = opened, .read = read_side, .swap = swap_side};
}

static scene *set_scene(fixture *test)
{
    scene *self = calloc(1, sizeof *self);
    require(self);
    self->test = test;
    self->swaps_left = -1;
    shell(test, "rm -rf store keys new third");
    open_side(self, &self->old, "keys");
    open_side(self, &self->new, "new");
    open_side(self, &self->third, "third");
    flashstore *store;
    assert_ok(flashstore_open(test->path, &(flashstore_options){.authority = test->keys}, &store));
    flashstore_close(store);
    assert_ok(commit_through(self, &self->old));
    return self;
}

static void end_scene(scene *self)
{
    flashstore_authority_close(&self->old.real);
    flashstore_authority_close(&self->new.real);
    flashstore_authority_close(&self->third.real);
    free(self);
}

static flashstore_status move(scene *self, side *from, side *to, bool redirect)
{
    return flashstore_key_move(
        self->test->path,
        &(flashstore_options){.authority = from->folder, .custom_authority = &from->table},
        &(flashstore_move_options){
            .authority = to->folder, .custom_authority = &to->table, .force = redirect});
}

static void assert_moved(scene *self, side *from, side *to)
{
    assert_fails(commit_through(self, from), FLASHSTORE_NO_KEY, to->folder);
    assert_ok(commit_through(self, to));
    static uint8_t left[FLASHSTORE_MAX_RECORD_BYTES];
    size_t size;
    uint64_t version;
    move_note note;
    assert_ok(read_side(from, self->test->path, left, &size, &version));
    assert_ok(move_note_decode(left, size, &note));
    assert_int_equal(note.stage, MOVE_DEPARTED);
    assert_int_equal(note.record_bytes, 0);
}

/* It stops as a killed process would: after that many swaps, and with no cleaning up. */
static void move_only(scene *self, int swaps)
{
    self->swaps_left = swaps;
    self->fault = FLASHSTORE_CANCELLED;
    assert_fails(move(self, &self->old, &self->new, false), FLASHSTORE_CANCELLED, "struck");
}

static void a_store_moves_on_and_back(void **state)
{
    scene *self = set_scene(*state);
    side *route[] = {&self->old, &self->new, &self->third, &self->old, &self->new};
    for (size_t i = 0; i < 4; i++) {
        self->swaps_left = SWAPS_OF_A_MOVE;
        assert_ok(move(self, route[i], route[i + 1], false));
        assert_int_equal(self->swaps_left, 0);
        assert_ok(move(self, route[i], route[i + 1], false));
        assert_moved(self, route[i], route[i + 1]);
    }
    assert_fails(move(self, &self->old, &self->third, true), FLASHSTORE_NO_KEY, self->new.folder);
    end_scene(self);
}

static void a_move_that_stops_anywhere_twice_is_finished_by_the_next(void **state)
{
    for (int first = 0; first < SWAPS_OF_A_MOVE; first++)
        for (int second = 0; second < 2; second++) {
            scene *self = set_scene(*state);
            move_only(self, first);
            assert_at_most_one_owner(self);
            move_only(self, second);
            assert_at_most_one_owner(self);
            assert_ok(move(self, &self->old, &self->new, false));
            assert_moved(self, &self->old, &self->new);
            end_scene(self);
        }
}

static void a_move_outlasts_a_lost_reply_or_a_commit_at_any_step(void **state)
{
    for (int step = 0; step < SWAPS_OF_A_MOVE; step++)
        for (int kind = 0; kind < 3; kind++) {
            scene *self = set_scene(*state);
            self->swaps_left = step;
            self->fault = FLASHSTORE_OUTCOME_UNKNOWN;
            self->fault_lands = kind == 1;
            self->commits_between = kind == 2;
            assert_ok(move(self, &self->old, &self->new, false));
            assert_true(self->swaps_left < 0);
            assert_moved(self, &self->old, &self->new);
            end_scene(self);
        }
}

static void an_open_handle_is_told_where_the_keys_went(void **state)
{
    scene *self = set_scene(*state);
    flashstore_lineage *lineage = open_lineage(self->test, "model");
    add_region(lineage, "data", self->data, PAGE);
    move_only(self, 3);
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_NO_KEY, "key move again");
    assert_fails(commit_through(self, &self->new), FLASHSTORE_NO_KEY, "on their way here");
    assert_ok(move(self, &self->old, &self->new, false));
    assert_fails(flashstore_save(lineage, NULL, NULL), FLASHSTORE_NO_KEY, "have moved to");
    flashstore_lineage_close(lineage);
    assert_moved(self, &self->old, &self->new);
    end_scene(self);
}

static void a_frozen_record_goes_elsewhere_only_if_redirected(void **state)
{
    scene *self = set_scene(*state);
    self->swaps_left = 1;
    self->fault = FLASHSTORE_IO;
    assert_fails(move(self, &self->old, &self->third, false), FLASHSTORE_IO, "struck");
    move_only(self, 3);
    assert_fails(move(self, &self->old, &self->third, false), FLASHSTORE_INVALID, self->new.folder);
    assert_ok(move(self, &self->old, &self->third, true));
    assert_moved(self, &self->old, &self->third);
    assert_fails(commit_through(self, &self->new), FLASHSTORE_NO_KEY, "on their way");
    end_scene(self);
}

static void another_stores_record_is_never_replaced(void **state)
{
    scene *self = set_scene(*state);
    shell(self->test, "mv store aside");
    flashstore *other;
    assert_ok(flashstore_open(self->test->path,
                              &(flashstore_options){.authority = self->new.folder}, &other));
    flashstore_close(other);
    shell(self->test, "rm -r store && mv aside store && cp -r new before");
    assert_fails(move(self, &self->old, &self->new, true), FLASHSTORE_EXISTS, "another store");
    assert_fails(move(self, &self->old, &self->old, true), FLASHSTORE_EXISTS, "this store");
    shell(self->test, "diff -r new before");
    assert_ok(commit_through(self, &self->old));
    end_scene(self);
}

static void an_old_backup_of_the_authority_cannot_move(void **state)
{
    scene *self = set_scene(*state);
    shell(self->test, "cp -a keys third");
    assert_ok(commit_through(self, &self->old));
    assert_ok(commit_through(self, &self->old));
    assert_fails(move(self, &self->third, &self->new, false), FLASHSTORE_ROLLED_BACK, "older");
    shell(self->test, "test ! -e new");
    end_scene(self);
}

static void an_imported_key_cannot_move(void **state)
{
    scene *self = set_scene(*state);
    flashstore *store = open_store(self->test);
    char *key;
    assert_ok(flashstore_key_export(store, &key));
    flashstore_close(store);
    assert_ok(flashstore_key_import(self->test->path,
                                    &(flashstore_options){.authority = self->third.folder}, key));
    flashstore_key_free(key);
    assert_fails(move(self, &self->third, &self->new, false), FLASHSTORE_READ_ONLY, "imported");
    assert_fails(move(self, &self->old, &self->third, false), FLASHSTORE_EXISTS, "this store");
    end_scene(self);
}

static void the_largest_record_fits_a_note(void **state)
{
    (void)state;
    static keyring keys = {.key_count = MAX_STORE_KEYS, .former_count = MAX_FORMER_AUTHORITIES};
    encoder record = {0}, out = {0};
    record_encode(&record, &keys, &(store_root){.sequence = 1, .catalog.tail_bytes = 1});
    move_note note = {.stage = MOVE_FROZEN, .record = record.bytes, .record_bytes = record.size};
    memset(note.other_authority, 'a', MOVE_PLACE_BYTES - 1);
    move_note_encode(&out, &note);
    assert_in_range(out.size, record.size, FLASHSTORE_MAX_RECORD_BYTES);
    free(record.bytes);
    free(out.bytes);
}

static void bad_arguments_change_nothing(void **state)
{
    scene *self = set_scene(*state);
    flashstore_options options = {.authority = self->old.folder};
    flashstore_move_options to = {.authority = self->new.folder};
    assert_fails(flashstore_key_move(NULL, &options, &to), FLASHSTORE_INVALID, "NULL");
    assert_fails(flashstore_key_move(self->test->path, &options, NULL), FLASHSTORE_INVALID,
                 "named");
    assert_fails(flashstore_key_move("memory://", &options, &to), FLASHSTORE_NOT_FOUND, "no store");
    to.authority = self->test->path;
    assert_fails(flashstore_key_move(self->test->path, &options, &to), FLASHSTORE_INVALID,
                 "lies in the store");
    assert_fails(move(self, &self->third, &self->new, false), FLASHSTORE_NO_KEY, "no key");
    assert_ok(commit_through(self, &self->old));
    end_scene(self);
}

static void a_note_that_is_cut_short_or_newer_is_refused(void **state)
{
    (void)state;
    encoder out = {0};
    move_note note = {.stage = MOVE_DEPARTED, .other_authority = "vault://kv"};
    move_note_encode(&out, &note);
    for (size_t size = 0; size < out.size; size++)
        assert_fails(move_note_decode(out.bytes, size, &note), FLASHSTORE_NO_KEY, "malformed");
    assert_fails(move_note_refuse(out.bytes, out.size), FLASHSTORE_NO_KEY, "moved to vault://kv");
    out.bytes[8]++;
    assert_fails(move_note_refuse(out.bytes, out.size), FLASHSTORE_UNSUPPORTED, "upgrade");
    free(out.bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_store_moves_on_and_back),
        FIXTURE_TEST(a_move_that_stops_anywhere_twice_is_finished_by_the_next),
        FIXTURE_TEST(a_move_outlasts_a_lost_reply_or_a_commit_at_any_step),
        FIXTURE_TEST(an_open_handle_is_told_where_the_keys_went),
        FIXTURE_TEST(a_frozen_record_goes_elsewhere_only_if_redirected),
        FIXTURE_TEST(another_stores_record_is_never_replaced),
        FIXTURE_TEST(an_old_backup_of_the_authority_cannot_move),
        FIXTURE_TEST(an_imported_key_cannot_move),
        cmocka_unit_test(the_largest_record_fits_a_note),
        FIXTURE_TEST(bad_arguments_change_nothing),
        cmocka_unit_test(a_note_that_is_cut_short_or_newer_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
