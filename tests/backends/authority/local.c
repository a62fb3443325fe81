/* The local authority's records and files. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/authority/local/local_authority.h"
#include "support/array.h"
#include "tests/backends/child.h"
#include "tests/backends/scratch_files.h"

/* The SHA-256 of "abc", from FIPS 180-2. */
#define ABC "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

static flashstore_authority authority;
static uint8_t record[FLASHSTORE_MAX_RECORD_BYTES + 1];
static size_t size;
static uint64_t version;

static void open_at(const char *directory)
{
    if (authority.close)
        authority.close(authority.context);
    assert_ok(local_authority_open(directory, &authority));
}

static flashstore_status load(const char *name)
{
    return authority.read(authority.context, name, record, &size, &version);
}

static flashstore_status swap(const char *name, uint64_t expected, const char *text)
{
    return authority.swap(authority.context, name, expected, text, strlen(text));
}

static void assert_record(const char *name, const char *text)
{
    assert_ok(load(name));
    assert_int_equal(size, strlen(text));
    assert_memory_equal(record, text, size);
}

static void a_swap_needs_the_current_version(void **state)
{
    open_at(path_in(*state, "new"));
    assert_fails(load("abc"), FLASHSTORE_NOT_FOUND, "no record of abc");
    assert_fails(swap("abc", 1, "none"), FLASHSTORE_CONFLICT, "");
    assert_int_not_equal(access(path_in(*state, "new"), F_OK), 0);

    assert_ok(swap("abc", 0, "first"));
    assert_record("abc", "first");
    uint64_t first = version;
    assert_fails(swap("abc", 0, "again"), FLASHSTORE_CONFLICT, "abc");
    assert_fails(swap("other", first, "none"), FLASHSTORE_CONFLICT, "other");
    assert_ok(swap("abc", first, ""));
    assert_fails(swap("abc", first, "stale"), FLASHSTORE_CONFLICT, "abc");
    assert_record("abc", "");

    require(unlink(path_in(*state, "new/" ABC)) == 0);
    assert_ok(swap("abc", 0, "another store"));
    assert_fails(swap("abc", first, "stale"), FLASHSTORE_CONFLICT, "abc");
}

static void names_and_records_work_up_to_their_limits(void **state)
{
    open_at(*state);
    char name[4202] = "../\n\xff";
    memset(name + 5, '/', 4195);
    uint8_t *bytes = seeded_bytes(sizeof record, 1);
    assert_ok(authority.swap(authority.context, name, 0, bytes, sizeof record - 1));
    assert_ok(load(name));
    assert_int_equal(size, sizeof record - 1);
    assert_memory_equal(record, bytes, size);
    assert_fails(authority.swap(authority.context, name, version, bytes, sizeof record),
                 FLASHSTORE_INVALID, "65536");
    name[4200] = 'x';
    assert_fails(swap(name, 0, "x"), FLASHSTORE_INVALID, "4200");
    assert_ok(swap("", 0, "x"));
    free(bytes);
}

static void create_under_every_umask(void *folder)
{
    give_up_root();
    const mode_t masks[] = {0, 022, 077, 0777};
    for (size_t i = 0; i < COUNT_OF(masks); i++) {
        char parent[256];
        snprintf(parent, sizeof parent, "%s/%zu", (char *)folder, i);
        umask(masks[i]);
        open_at(path_in(parent, "state"));
        assert_ok(swap("abc", 0, "first"));
        assert_ok(load("abc"));
        assert_ok(swap("abc", version, "second"));
        assert_int_equal(permissions_of(parent), 0700);
        assert_int_equal(permissions_of(path_in(parent, "state")), 0700);
        assert_int_equal(permissions_of(path_in(parent, "state/" ABC)), 0600);
        assert_int_equal(permissions_of(path_in(parent, "state/" ABC ".lock")), 0600);
    }
}

static void it_is_private_whatever_the_umask(void **state)
{
    require(chmod(*state, 0777) == 0);
    in_a_child(create_under_every_umask, *state);
}

static void a_folder_that_the_user_made_works_as_it_is(void **state)
{
    require(chmod(*state, 0775) == 0);
    open_at(*state);
    assert_ok(swap("abc", 0, "first"));
    assert_record("abc", "first");
    assert_int_equal(permissions_of(*state), 0775);
}

static void a_record_that_others_can_write_is_refused(void **state)
{
    open_at(*state);
    assert_ok(swap("abc", 0, "first"));
    assert_ok(load("abc"));
    for (mode_t bit = 002; bit <= 020; bit <<= 3) {
        require(chmod(path_in(*state, ABC), 0600 | bit) == 0);
        assert_fails(load("abc"), FLASHSTORE_NO_KEY, "chmod 600");
        assert_fails(swap("abc", version, "second"), FLASHSTORE_NO_KEY, ABC);
    }
}

static void a_strangers_record_in_a_shared_folder_is_refused(void **state)
{
    open_at(*state);
    assert_ok(swap("abc", 0, "first"));
    if (chown(path_in(*state, ABC), 12345, 12345) != 0)
        skip();
    assert_ok(load("abc"));
    require(chmod(*state, 0775) == 0);
    assert_fails(load("abc"), FLASHSTORE_NO_KEY, "user 12345");
}

static void any_damage_is_named_and_never_a_missing_record(void **state)
{
    open_at(*state);
    assert_ok(swap("abc", 0, "first"));
    const char *path = path_in(*state, ABC);
    uint8_t good[256];
    FILE *file = fopen(path, "r");
    require(file);
    size_t good_size = fread(good, 1, sizeof good, file);
    fclose(file);
    assert_int_equal(good_size, 34 + 8 + 5 + 32);
    assert_memory_equal(good, "flashstore authority record 1\nabc\n", 34);

    for (size_t at = 0; at < good_size; at++) {
        write_file(path, good, at);
        assert_fails(load("abc"), FLASHSTORE_NO_KEY, path);
        good[at] ^= 1;
        write_file(path, good, good_size);
        good[at] ^= 1;
        assert_fails(load("abc"), FLASHSTORE_NO_KEY, path);
        assert_fails(swap("abc", 0, "new keys"), FLASHSTORE_NO_KEY, path);
    }
    require(truncate(path, (off_t)1 << 40) == 0);
    assert_fails(load("abc"), FLASHSTORE_NO_KEY, "too large");
    require(unlink(path) == 0 && mkfifo(path, 0600) == 0);
    assert_fails(load("abc"), FLASHSTORE_NO_KEY, "not a regular file");
    require(unlink(path) == 0 && symlink("unmounted", path) == 0);
    assert_fails(load("abc"), FLASHSTORE_NO_KEY, "not a regular file");
}

static void another_stores_record_is_refused(void **state)
{
    const char *of_nothing = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    open_at(*state);
    assert_ok(swap("abc", 0, "first"));
    require(rename(path_in(*state, ABC), path_in(*state, of_nothing)) == 0);
    assert_fails(load(""), FLASHSTORE_NO_KEY, "another store");
}

static void read_without_writing(void *folder)
{
    give_up_root();
    open_at(path_in(folder, "state"));
    assert_ok(swap("abc", 0, "first"));
    require(unlink(path_in(folder, "state/" ABC ".lock")) == 0);
    require(chmod(path_in(folder, "state/" ABC), 0400) == 0);
    require(chmod(path_in(folder, "state"), 0500) == 0);
    assert_record("abc", "first");
    assert_fails(swap("abc", version, "second"), FLASHSTORE_IO, "Permission denied");
    require(chmod(path_in(folder, "state"), 0) == 0);
    assert_fails(load("abc"), FLASHSTORE_IO, "Permission denied");
    require(chmod(path_in(folder, "state"), 0700) == 0);
}

static void reading_needs_no_right_to_write(void **state)
{
    require(chmod(*state, 0777) == 0);
    in_a_child(read_without_writing, *state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_swap_needs_the_current_version),
        scratch_test(names_and_records_work_up_to_their_limits),
        scratch_test(it_is_private_whatever_the_umask),
        scratch_test(a_folder_that_the_user_made_works_as_it_is),
        scratch_test(a_record_that_others_can_write_is_refused),
        scratch_test(a_strangers_record_in_a_shared_folder_is_refused),
        scratch_test(any_damage_is_named_and_never_a_missing_record),
        scratch_test(another_stores_record_is_refused),
        scratch_test(reading_needs_no_right_to_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
