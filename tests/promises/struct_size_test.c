/* The headers supply each struct's size, and the library goes by the size that it is told. */
#include <stdalign.h>

#include "libflashstore/arguments.h"
#include "support/array.h"
#include "tests/harness/harness.h"

enum {
    LATER_BYTES = 16,
    ROOM_BYTES = 8192,
    UNTOUCHED = 0xa5
};

static struct {
    flashstore_storage storage;
    flashstore_authority authority;
    char *keys;
    flashstore *store, *target;
    flashstore_lineage *lineage;
    flashstore_kv *cache;
} world;

static uint8_t memory[4096] = {1};
static const flashstore_kv_fragment fragment = {.base = memory, .bytes = sizeof memory};
static const flashstore_kv_group group = {&fragment, 1, .block_count = 1};
static const flashstore_kv_options cache_options = {
    .groups = &group, .group_count = 1, .pool_bytes = 1 << 20, .threads = 1};
static const flashstore_kv_namespace space = {.struct_size = sizeof space, .model = "model"};

static flashstore_status open_with(void *options)
{
    flashstore *store = NULL;
    flashstore_status status = flashstore_open("memory://", options, &store);
    flashstore_close(store);
    return status;
}

static flashstore_status add(void *region)
{
    TRY(flashstore_region_add(world.lineage, region));
    return flashstore_region_remove(world.lineage, "added");
}

static flashstore_status begin(void *options)
{
    flashstore_checkpoint *checkpoint;
    TRY(flashstore_checkpoint_begin(world.lineage, options, &checkpoint));
    flashstore_checkpoint_abort(checkpoint);
    return FLASHSTORE_OK;
}

static flashstore_status follow(void *options)
{
    flashstore_follower *follower;
    TRY(flashstore_follow(world.store, world.target, options, &follower));
    flashstore_follower_close(follower);
    return FLASHSTORE_OK;
}

static flashstore_status open_storage(void *storage)
{
    TRY(flashstore_storage_open("memory://", storage));
    flashstore_storage_close(storage);
    return FLASHSTORE_OK;
}

static flashstore_status open_authority(void *authority)
{
    TRY(flashstore_authority_open(world.keys, authority));
    flashstore_authority_close(authority);
    return FLASHSTORE_OK;
}

#define USE(name, call)                                                                            \
    static flashstore_status name(void *given)                                                     \
    {                                                                                              \
        return call;                                                                               \
    }

USE(save, flashstore_save(world.lineage, given, NULL))
USE(restore, flashstore_restore(world.lineage, FLASHSTORE_LATEST, given))
USE(retain, flashstore_retain(world.store, "model", given, NULL))
USE(verify, flashstore_verify(world.store, given, NULL))
USE(collect, flashstore_gc(world.store, given, NULL))
USE(repair, flashstore_repair(world.store, given, NULL))
USE(copy, flashstore_copy(world.store, world.target, "model", 1, given, NULL))
USE(count_slots, flashstore_kv_slot_count(given, 0, &(uint32_t){0}))
USE(identify, flashstore_kv_namespace_id(given, &(uint64_t){0}))
USE(forget_pages, flashstore_kv_remove(world.cache, given))
USE(plug_storage,
    open_with(&(flashstore_options){.custom_storage = given, .custom_authority = &world.authority}))
USE(plug_authority,
    open_with(&(flashstore_options){.custom_storage = &world.storage, .custom_authority = given}))
USE(plug_dirty, add(&(flashstore_region){.name = "added",
                                         .base = memory,
                                         .size = 1,
                                         .tracking = FLASHSTORE_TRACK_CUSTOM,
                                         .dirty_source = given}))
USE(plug_ciphertext,
    add(&(flashstore_region){.name = "added", .size = 1, .ciphertext_source = given}))
USE(stat_store, flashstore_stat(world.store, given))
USE(verify_into, flashstore_verify(world.store, NULL, given))
USE(collect_into, flashstore_gc(world.store, NULL, given))
USE(repair_into, flashstore_repair(world.store, NULL, given))
USE(copy_into, flashstore_copy(world.store, world.target, "model", 1, NULL, given))
USE(stat_cache, flashstore_kv_stat(world.cache, given))
USE(describe, flashstore_describe_system(given))

static flashstore_status no_writes(void *context, flashstore_dirty_request *request)
{
    (void)context, (void)request;
    return FLASHSTORE_OK;
}

static flashstore_status no_messages(void *context, flashstore_ciphertext_request *request)
{
    (void)context, (void)request;
    return FLASHSTORE_IO;
}

typedef struct sample {
    flashstore_status (*use)(void *given);
    const void *fields;
    size_t size;
} sample;

#define SAMPLE(use, type, fields)                                                                  \
    {                                                                                              \
        use, fields, sizeof(type)                                                                  \
    }
#define INPUT(use, type, ...) SAMPLE(use, type, (&(const type){__VA_ARGS__}))
#define OUTPUT(use, type) SAMPLE(use, type, NULL)

static const sample inputs[] = {
    INPUT(open_with, flashstore_options, .threads = 1),
    INPUT(add, flashstore_region, .name = "added", .base = memory, .size = 1),
    INPUT(save, flashstore_save_options, 0),
    INPUT(restore, flashstore_restore_options, 0),
    INPUT(begin, flashstore_checkpoint_options, 0),
    INPUT(retain, flashstore_retention, 0),
    INPUT(verify, flashstore_check_options, 0),
    INPUT(collect, flashstore_gc_options, 0),
    INPUT(repair, flashstore_repair_options, 0),
    INPUT(copy, flashstore_copy_options, 0),
    INPUT(follow, flashstore_follow_options, 0),
    SAMPLE(count_slots, flashstore_kv_options, &cache_options),
    SAMPLE(identify, flashstore_kv_namespace, &space),
    INPUT(forget_pages, flashstore_kv_batch, .space = &space),
    SAMPLE(plug_storage, flashstore_storage, &world.storage),
    SAMPLE(plug_authority, flashstore_authority, &world.authority),
    INPUT(plug_dirty, flashstore_dirty_source, .collect = no_writes),
    INPUT(plug_ciphertext, flashstore_ciphertext_source, .read = no_messages),
};

static const sample outputs[] = {
    OUTPUT(stat_store, flashstore_store_info),    OUTPUT(verify_into, flashstore_check_result),
    OUTPUT(collect_into, flashstore_gc_result),   OUTPUT(repair_into, flashstore_repair_result),
    OUTPUT(copy_into, flashstore_copy_result),    OUTPUT(stat_cache, flashstore_kv_stats),
    OUTPUT(describe, flashstore_system_info),     OUTPUT(open_storage, flashstore_storage),
    OUTPUT(open_authority, flashstore_authority),
};

static alignas(max_align_t) uint8_t room[ROOM_BYTES];

/* The fields, and after them bytes that are not zeros. */
static void lay_out(const sample *each, size_t struct_size)
{
    memset(room, UNTOUCHED, sizeof room);
    if (each->fields)
        memcpy(room, each->fields, each->size);
    memcpy(room, &struct_size, sizeof struct_size);
}

static void assert_all(size_t start, size_t end, uint8_t value)
{
    for (size_t i = start; i < end; i++)
        assert_int_equal(room[i], value);
}

static void nothing_past_a_programs_struct_is_read_or_written(void **state)
{
    (void)state;
    for (const sample *each = inputs; each < inputs + COUNT_OF(inputs); each++) {
        lay_out(each, 0);
        assert_ok(each->use(room));
        lay_out(each, each->size);
        assert_ok(each->use(room));
    }
    for (const sample *each = outputs; each < outputs + COUNT_OF(outputs); each++) {
        lay_out(each, 0);
        assert_ok(each->use(room));
        assert_int_not_equal(room[each->size - 1], UNTOUCHED);
        assert_all(each->size, sizeof room, UNTOUCHED);
    }
}

static void a_newer_programs_inputs_work_until_it_sets_a_later_field(void **state)
{
    (void)state;
    for (const sample *each = inputs; each < inputs + COUNT_OF(inputs); each++) {
        lay_out(each, each->size + LATER_BYTES);
        memset(room + each->size, 0, LATER_BYTES);
        assert_ok(each->use(room));
        room[each->size + LATER_BYTES - 1] = 1;
        assert_fails(each->use(room), FLASHSTORE_UNSUPPORTED, "upgrade");
    }
}

static void a_newer_programs_outputs_get_zeros_in_later_fields(void **state)
{
    (void)state;
    for (const sample *each = outputs; each < outputs + COUNT_OF(outputs); each++) {
        const size_t size = each->size + LATER_BYTES;
        lay_out(each, size);
        assert_ok(each->use(room));
        assert_memory_equal(room, &size, sizeof size);
        assert_all(each->size, size, 0);
        assert_all(size, sizeof room, UNTOUCHED);
    }
}

static void a_size_that_no_release_had_is_refused(void **state)
{
    (void)state;
    flashstore_retention ours, unsized = {0};
    assert_fails(STRUCT_IN(&ours, &unsized), FLASHSTORE_INVALID, "this release's headers");
    for (const sample *each = inputs; each < inputs + COUNT_OF(inputs); each++) {
        lay_out(each, sizeof(void *));
        assert_fails(each->use(room), FLASHSTORE_INVALID, "struct_size");
    }
    for (const sample *each = outputs; each < outputs + COUNT_OF(outputs); each++) {
        lay_out(each, sizeof(void *));
        assert_fails(each->use(room), FLASHSTORE_INVALID, "struct_size");
        lay_out(each, SIZE_MAX);
        assert_fails(each->use(room), FLASHSTORE_INVALID, "struct_size");
        assert_all(sizeof(size_t), sizeof room, UNTOUCHED);
    }
}

/* A simulation of a later library, whose struct has grown by two releases. */
static void a_later_library_gives_the_fields_that_a_program_lacks_their_defaults(void **state)
{
    (void)state;
    typedef struct grown {
        size_t struct_size;
        uint64_t first, second, third;
    } grown;
    const size_t sizes[] = {offsetof(grown, second), offsetof(grown, third), sizeof(grown)};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const bool has_second = sizes[i] > sizes[0], has_third = sizes[i] == sizeof(grown);
        grown theirs = {sizes[i], 1, 2, 3}, ours = {9, 9, 9, 9};
        assert_ok(struct_in(&ours, sizeof ours, &theirs));
        require(ours.first == 1 && ours.second == (has_second ? 2 : 0));
        require(ours.third == (has_third ? 3 : 0));
        assert_ok(struct_out(&theirs, &(grown){0, 4, 5, 6}, sizeof ours));
        require(theirs.first == 4 && theirs.second == (has_second ? 5 : 2));
        require(theirs.struct_size == sizes[i] && theirs.third == (has_third ? 6 : 3));
    }
}

static int set_up(void **state)
{
    (void)state;
    const flashstore_options small = {
        .threads = 1, .host_buffer_bytes = 64 << 20, .staging_bytes = 1 << 20};
    world.keys = scratch_create(NULL);
    assert_ok(flashstore_storage_open("memory://", &world.storage));
    assert_ok(flashstore_authority_open(world.keys, &world.authority));
    assert_ok(flashstore_open("memory://", &small, &world.store));
    assert_ok(flashstore_open("memory://", &small, &world.target));
    assert_ok(flashstore_lineage_open(world.store, "model", &world.lineage));
    assert_ok(flashstore_blob_set(world.lineage, "blob", memory, sizeof memory));
    assert_ok(save(NULL));
    assert_ok(flashstore_kv_open(&cache_options, &world.cache));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    flashstore_kv_close(world.cache);
    flashstore_lineage_close(world.lineage);
    flashstore_close(world.target);
    flashstore_close(world.store);
    flashstore_authority_close(&world.authority);
    flashstore_storage_close(&world.storage);
    scratch_remove(world.keys);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_past_a_programs_struct_is_read_or_written),
        cmocka_unit_test(a_newer_programs_inputs_work_until_it_sets_a_later_field),
        cmocka_unit_test(a_newer_programs_outputs_get_zeros_in_later_fields),
        cmocka_unit_test(a_size_that_no_release_had_is_refused),
        cmocka_unit_test(a_later_library_gives_the_fields_that_a_program_lacks_their_defaults),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
