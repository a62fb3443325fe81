#include <stdio.h>

#include "backends/storage/memory/memory_storage.h"
#include "tests/backends/child.h"
#include "tests/backends/storage/blocking.h"

static int open_storage(void **state)
{
    static flashstore_storage storage;
    *state = &storage;
    return (int)memory_storage_open(&storage);
}

static int close_storage(void **state)
{
    flashstore_storage *storage = *state;
    storage->close(storage->context);
    return 0;
}

static void memory_conforms(void **state)
{
    assert_conforms(*state);
    assert_object_count(*state, "", 0);
}

static void it_holds_200000_objects(void **state)
{
    char name[32];
    for (size_t i = 0; i < 200000; i++) {
        snprintf(name, sizeof name, "packs/%06zu", i);
        assert_ok(put_pieces(*state, name, &(flashstore_piece){0, &i, sizeof i}, 1));
    }
    size_t stored = 0;
    assert_ok(read_pieces(*state, "packs/123456", &(flashstore_piece){0, &stored, 8}, 1));
    assert_int_equal(stored, 123456);
    assert_object_count(*state, "", 200000);
    assert_object_count(*state, "packs/123", 1000);
}

static void a_second_put_leaves_the_first(void **state)
{
    assert_ok(put_seeded(*state, "a", 10));
    assert_fails(put_seeded(*state, "a", 20), FLASHSTORE_EXISTS, "memory://a");
    assert_ok(read_seeded(*state, "a", 10));
}

static void bad_names_and_pieces_are_refused(void **state)
{
    char too_long[FLASHSTORE_MAX_OBJECT_NAME_BYTES + 2] = {0};
    memset(too_long, 'a', sizeof too_long - 1);
    const char *names[] = {"", "/a", "a/", "a//b", ".a", "a/../b", "A", "a b", "a_b", too_long};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        assert_fails(put_seeded(*state, names[i], 1), FLASHSTORE_INVALID, "object name");
        assert_fails(read_seeded(*state, names[i], 1), FLASHSTORE_INVALID, "object name");
        assert_fails(remove_object(*state, names[i]), FLASHSTORE_INVALID, "object name");
    }
    char bytes[4] = {0};
    assert_ok(put_seeded(*state, "a", 10));
    flashstore_piece gap[] = {{0, bytes, 2}, {3, bytes, 2}};
    assert_fails(put_pieces(*state, "b", gap, 2), FLASHSTORE_INVALID, "piece 1");
    flashstore_piece overlap[] = {{0, bytes, 2}, {1, bytes, 2}};
    assert_fails(read_pieces(*state, "a", overlap, 2), FLASHSTORE_INVALID, "piece 1");
    flashstore_piece wraps = {UINT64_MAX - 1, bytes, 4};
    assert_fails(read_pieces(*state, "a", &wraps, 1), FLASHSTORE_DAMAGED, "largest");
}

static void use_the_parents(void *storage)
{
    assert_fails(read_seeded(storage, "a", 1 << 20), FLASHSTORE_INVALID, "fork");
    close_storage(&storage);
}

static void a_forked_child_does_not_wait_for_its_parents_threads(void **state)
{
    assert_ok(put_seeded(*state, "a", 1 << 20));
    in_a_child(use_the_parents, *state);
}

#define storage_test(test) cmocka_unit_test_setup_teardown(test, open_storage, close_storage)

int main(void)
{
    const struct CMUnitTest tests[] = {
        storage_test(memory_conforms),
        storage_test(it_holds_200000_objects),
        storage_test(a_second_put_leaves_the_first),
        storage_test(bad_names_and_pieces_are_refused),
        storage_test(a_forked_child_does_not_wait_for_its_parents_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
