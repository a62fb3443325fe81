/* Kills each operation before each of its writes, and after its swaps. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "tests/backends/child.h"
#include "tests/libflashstore/crashes/versions.h"

typedef struct trial {
    char *folder;
    char *key;
    atomic_long steps_left;
    flashstore *store; /* if the operation has opened it */
    flashstore_storage storage;
    flashstore_authority authority;
    void (*operation)(struct trial *self, const char *path, const flashstore_options *options);
} trial;

static void step(trial *self)
{
    if (self->steps_left-- == 0)
        raise(SIGKILL);
}

static void put_object(void *context, flashstore_request *request)
{
    trial *self = context;
    step(self);
    self->storage.put(self->storage.context, request);
}

static void remove_object(void *context, flashstore_request *request)
{
    trial *self = context;
    step(self);
    self->storage.remove(self->storage.context, request);
}

static void read_object(void *context, flashstore_request *request)
{
    ((trial *)context)->storage.read(((trial *)context)->storage.context, request);
}

static void list_objects(void *context, flashstore_request *request)
{
    ((trial *)context)->storage.list(((trial *)context)->storage.context, request);
}

static flashstore_status read_record(void *context, const char *name, void *record, size_t *size,
                                     uint64_t *version)
{
    trial *self = context;
    return self->authority.read(self->authority.context, name, record, size, version);
}

static flashstore_status swap_record(void *context, const char *name, uint64_t version,
                                     const void *record, size_t size)
{
    trial *self = context;
    step(self);
    flashstore_status status =
        self->authority.swap(self->authority.context, name, version, record, size);
    step(self);
    return status;
}

static void run_operation(void *argument)
{
    trial *self = argument;
    char path[PATH_MAX];
    flashstore_options options = options_in(self->folder, path, "store");
    assert_ok(flashstore_storage_open(path, &self->storage));
    assert_ok(flashstore_authority_open(options.authority, &self->authority));
    options.custom_storage = &(flashstore_storage){
        0, self, put_object, read_object, list_objects, .remove = remove_object};
    options.custom_authority = &(flashstore_authority){0, self, read_record, .swap = swap_record};
    self->operation(self, path, &options);
    flashstore_close(self->store);
    flashstore_storage_close(&self->storage);
    flashstore_authority_close(&self->authority);
}

static flashstore *open_at(trial *self, const char *path, const flashstore_options *options)
{
    assert_ok(flashstore_open(path, options, &self->store));
    return self->store;
}

static void save_version(flashstore *store, const char *name, uint64_t version)
{
    static uint8_t data[VERSION_BYTES];
    version_fill(data, version);
    flashstore_lineage *lineage = open_over(store, name, data);
    assert_ok(flashstore_save(lineage, NULL, NULL));
    flashstore_lineage_close(lineage);
}

static void save(trial *self, const char *path, const flashstore_options *options)
{
    save_version(open_at(self, path, options), "model", 5);
}

/* It forgets generation 2, and when it is run again 3. */
static void retain(trial *self, const char *path, const flashstore_options *options)
{
    static uint8_t data[VERSION_BYTES];
    version_fill(data, 5);
    flashstore_lineage *lineage = open_over(open_at(self, path, options), "model", data);
    assert_ok(flashstore_lineage_retain(lineage, &(flashstore_retention){.keep_last = 3}));
    assert_ok(flashstore_save(lineage, NULL, NULL));
    flashstore_lineage_close(lineage);
}

static void forget(trial *self, const char *path, const flashstore_options *options)
{
    flashstore_status status = flashstore_forget(open_at(self, path, options), "model", 3, NULL);
    require(status == FLASHSTORE_OK || status == FLASHSTORE_NOT_FOUND);
}

static void gc(trial *self, const char *path, const flashstore_options *options)
{
    assert_ok(
        flashstore_gc(open_at(self, path, options), &(flashstore_gc_options){.now = true}, NULL));
}

static void copy(trial *self, const char *path, const flashstore_options *options)
{
    flashstore *to = open_at(self, path, options), *from = open_in(self->folder, "replica", to);
    save_version(from, "copied", 77);
    assert_ok(flashstore_copy(from, to, "copied", FLASHSTORE_LATEST, NULL, NULL));
    flashstore_close(from);
}

static void rotate(trial *self, const char *path, const flashstore_options *options)
{
    assert_ok(flashstore_key_rotate(open_at(self, path, options)));
}

static void take_over(trial *self, const char *path, const flashstore_options *options)
{
    assert_ok(flashstore_take_over(path, options, &(flashstore_takeover_options){.key = self->key},
                                   NULL));
}

/* Bytes after its tail damage a pack, and cost no snapshot anything. */
static void repair(trial *self, const char *path, const flashstore_options *options)
{
    char command[2 * PATH_MAX];
    snprintf(command, sizeof command, "set '%s'/packs/* && echo more >> \"$1\"", path);
    require(system(command) == 0);
    assert_ok(flashstore_repair(open_at(self, path, options), NULL, NULL));
}

static void prepare(trial *self)
{
    self->folder = scratch_create("/dev/shm");
    flashstore *store = open_in(self->folder, "store", NULL);
    for (uint64_t version = 1; version <= 4; version++)
        save_version(store, "model", version);
    assert_ok(flashstore_forget(store, "model", 1, NULL));
    assert_ok(flashstore_key_export(store, &self->key));
    flashstore_close(store);
}

static void assert_snapshots_restore(const trial *self)
{
    flashstore *store = open_in(self->folder, "store", NULL);
    for (uint64_t generation = 2; generation <= 5; generation++) {
        uint64_t version;
        flashstore_status status = version_restore(store, "model", generation, &version);
        bool is_optional = generation == 5 || (generation == 3 && self->operation == forget) ||
                           (generation <= 3 && self->operation == retain);
        if (status != FLASHSTORE_NOT_FOUND || !is_optional) {
            assert_ok(status);
            assert_int_equal(version, generation);
        }
    }
    flashstore_close(store);
}

static void a_kill_at_any_step_loses_nothing_and_leaves_no_lock(void **state)
{
    bool was_killed = true;
    for (long steps = 0; was_killed; steps++) {
        trial self = {.steps_left = steps, .operation = ((trial *)*state)->operation};
        prepare(&self);
        was_killed = child_was_killed(child_start(run_operation, &self));
        require(was_killed || steps >= 2);
        assert_snapshots_restore(&self);
        self.steps_left = LONG_MAX;
        in_a_child(run_operation, &self);
        flashstore *store = open_in(self.folder, "store", NULL);
        assert_sound(store);
        flashstore_close(store);
        assert_snapshots_restore(&self);
        flashstore_key_free(self.key);
        scratch_remove(self.folder);
    }
}

#define TRIAL(of)                                                                                  \
    {                                                                                              \
        .name = "a kill at any step of " #of,                                                      \
        .test_func = a_kill_at_any_step_loses_nothing_and_leaves_no_lock,                          \
        .initial_state = &(trial){.operation = (of)},                                              \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {TRIAL(save), TRIAL(retain), TRIAL(forget),    TRIAL(gc),
                                       TRIAL(copy), TRIAL(rotate), TRIAL(take_over), TRIAL(repair)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
