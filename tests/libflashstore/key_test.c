#include <stdio.h>

#include "libflashstore/store/kv_secret.h"
#include "tests/libflashstore/upkeep_fixture.h"

static uint32_t key_number(flashstore *store)
{
    flashstore_store_info info = {0};
    assert_ok(flashstore_stat(store, &info));
    return info.key_number;
}

static void rotate(fixture *test)
{
    flashstore *store = open_store(test);
    assert_ok(flashstore_key_rotate(store));
    flashstore_close(store);
}

static void a_save_that_a_rotation_overtakes_still_lands(void **state)
{
    fixture *test = *state;
    flashstore *store = open_store(test);
    before_next_swap(test, rotate);
    save_data(test, "model", "data", 4);
    assert_int_equal(key_number(store), 2);
    assert_region_holds(store, "model", 1, "data", "data", 4);
    flashstore_close(store);
}

static void a_rotation_whose_reply_is_lost_adds_one_key(void **state)
{
    flashstore *store = open_store(*state);
    lose_next_reply(*state);
    assert_ok(flashstore_key_rotate(store));
    assert_int_equal(key_number(store), 2);
    flashstore_close(store);
}

static secret_key kv_secret_of(flashstore *store)
{
    secret_key secret;
    assert_ok(store_kv_secret(store, &secret));
    return secret;
}

static void the_kv_secret_outlives_gc_an_import_and_a_takeover(void **state)
{
    fixture *test = *state;
    flashstore *store = open_store(test);
    char *key;
    assert_ok(flashstore_key_export(store, &key));
    assert_ok(store_renew_kv_salt(store));
    secret_key expected = kv_secret_of(store);
    save_data(test, "model", "data", 4);
    forget(test, "model", 1);
    collect(test, true);
    flashstore_close(store);

    shell(test, "rm -r keys/*");
    assert_ok(flashstore_key_import(test->path, &test->options, key));
    for (int is_owner = 0; is_owner <= 1; is_owner++) {
        if (is_owner)
            assert_ok(flashstore_take_over(test->path, &test->options, NULL, NULL));
        secret_key found = kv_secret_of(store = open_store(test));
        assert_memory_equal(&found, &expected, sizeof found);
        flashstore_close(store);
    }
    flashstore_key_free(key);
}

static void a_handle_with_an_imported_key_follows_the_owner(void **state)
{
    fixture *test = *state;
    flashstore *owner = open_store(test), *reader;
    char *key, authority[PATH_MAX];
    assert_ok(flashstore_key_export(owner, &key));
    snprintf(authority, sizeof authority, "%s/reader", test->folder);
    flashstore_options options = {.authority = authority, .custom_storage = &test->storage};
    assert_ok(flashstore_key_import(test->path, &options, key));
    assert_ok(flashstore_open(test->path, &options, &reader));
    for (uint64_t value = 1; value <= 4; value++) {
        save_data(test, "model", &value, sizeof value);
        collect(test, true);
        assert_region_holds(reader, "model", FLASHSTORE_LATEST, "data", &value, sizeof value);
    }
    flashstore_key_free(key);
    flashstore_close(reader);
    flashstore_close(owner);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_save_that_a_rotation_overtakes_still_lands),
        FIXTURE_TEST(a_rotation_whose_reply_is_lost_adds_one_key),
        FIXTURE_TEST(the_kv_secret_outlives_gc_an_import_and_a_takeover),
        FIXTURE_TEST(a_handle_with_an_imported_key_follows_the_owner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
