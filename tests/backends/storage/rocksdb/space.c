/* Each test runs in a child, which can have a disk of its own. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/backends/storage/rocksdb/rig.h"

/* The reserve, and RocksDB's own files. */
#define OVERHEAD (MIB + 400 * KIB)

static void remove_every_other_pack(void *folder)
{
    const size_t count = 20, size = 2 * MIB;
    flashstore_storage storage = open_database(folder);
    put_together(&storage, count, size);
    for (size_t i = 0; i < count; i++)
        assert_ok(read_seeded(&storage, pack_name(i), size + i));
    size_t written = io_counter("wchar");
    for (size_t i = 0; i < count; i += 2) {
        assert_ok(remove_object(&storage, pack_name(i)));
        size_t left = (count - 1 - i / 2) * size;
        assert_in_range(bytes_taken(folder), left, left + OVERHEAD + count * 8 * KIB);
    }
    assert_in_range(io_counter("wchar") - written, 1, MIB);
    for (size_t i = 1; i < count; i += 2)
        assert_ok(read_seeded(&storage, pack_name(i), size + i));
    flashstore_storage_close(&storage);
}

static void a_remove_gives_the_space_back_at_once_and_rewrites_no_other_pack(void **state)
{
    in_a_child(remove_every_other_pack, *state);
}

static void remove_small_objects(void *folder)
{
    flashstore_storage storage = open_database(folder);
    put_together(&storage, 100, 100 * KIB);
    flashstore_storage_close(&storage);
    storage = open_database(folder);
    for (size_t i = 1; i < 100; i++)
        assert_ok(remove_object(&storage, pack_name(i)));
    assert_in_range(bytes_taken(folder), 0, OVERHEAD + MIB);
    flashstore_storage_close(&storage);
    assert_in_range(bytes_taken(folder), 0, OVERHEAD + 100 * KIB);
}

static void small_objects_give_their_space_back_by_the_time_of_closing(void **state)
{
    in_a_child(remove_small_objects, *state);
}

static void write_in_many_openings(void *folder)
{
    for (size_t i = 0; i < 50; i++) {
        flashstore_storage storage = open_database(folder);
        assert_ok(put_seeded(&storage, pack_name(i), 100));
        flashstore_storage_close(&storage);
    }
    assert_in_range(count_matching(folder, "*"), 1, 50);
    flashstore_storage storage = open_database(folder);
    for (size_t i = 50; i < 150; i++)
        assert_ok(put_seeded(&storage, pack_name(i), 200 * KIB));
    assert_in_range(count_matching(folder, "*.log"), 1, 40);
    flashstore_storage_close(&storage);
}

static void logs_and_tables_do_not_pile_up(void **state)
{
    in_a_child(write_in_many_openings, *state);
}

static void map_to_root(const char *file, unsigned id)
{
    char line[32];
    write_file(file, line, (size_t)snprintf(line, sizeof line, "0 %u 1", id));
}

static void mount_small_disk(const char *folder)
{
    unsigned user = geteuid(), group = getegid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0)
        _exit(EXIT_SKIPPED);
    write_file("/proc/self/setgroups", "deny", 4);
    map_to_root("/proc/self/uid_map", user);
    map_to_root("/proc/self/gid_map", group);
    if (mount("tmpfs", folder, "tmpfs", 0, "size=24m") != 0)
        _exit(EXIT_SKIPPED);
}

static void fill_the_disk_and_remove(void *folder)
{
    mount_small_disk(folder);
    flashstore_storage storage = open_database(folder);
    put_together(&storage, 4, 4 * MIB);
    assert_fails(put_seeded(&storage, "large", 9 * MIB), FLASHSTORE_NO_SPACE, "No space left");
    assert_ok(read_seeded(&storage, pack_name(3), 4 * MIB + 3));
    assert_ok(put_seeded(&storage, "small", 5));
    assert_fails(read_seeded(&storage, "large", 1), FLASHSTORE_NOT_FOUND, "");

    for (size_t round = 0; round < 2; round++) {
        run_in(folder, "! cat /dev/zero >>filler 2>/dev/null");
        assert_fails(put_seeded(&storage, "more", 64 * KIB), FLASHSTORE_NO_SPACE, "");
        flashstore_storage_close(&storage);
        storage = open_database(folder);
        run_in(folder, "! cat /dev/zero >>filler 2>/dev/null");
        assert_ok(remove_object(&storage, pack_name(round)));
        assert_ok(put_seeded(&storage, pack_name(10 + round), 2 * MIB));
    }
    assert_ok(read_seeded(&storage, pack_name(2), 4 * MIB + 2));
    assert_object_count(&storage, "", 5);
    flashstore_storage_close(&storage);
}

static void on_a_full_disk_puts_fail_and_removes_make_room(void **state)
{
    in_a_child(fill_the_disk_and_remove, *state);
}

typedef struct crowd {
    flashstore_storage storage;
    atomic_size_t next;
    atomic_int refusals;
    atomic_bool stops;
    bool kept[4096];
} crowd;

static size_t size_of(size_t number)
{
    return number % 2 ? 200 * KIB + number : 5 * KIB + number;
}

static void *put_and_remove(void *argument)
{
    crowd *all = argument;
    for (size_t i; !all->stops && (i = all->next++) < sizeof all->kept; usleep(2000)) {
        flashstore_status status = put_seeded(&all->storage, pack_name(i), size_of(i));
        all->kept[i] = status == FLASHSTORE_OK && i % 31 == 0;
        if (status == FLASHSTORE_OK && !all->kept[i])
            status = remove_object(&all->storage, pack_name(i));
        if (status != FLASHSTORE_OK)
            assert_fails(status, FLASHSTORE_NO_SPACE, "rocksdb://");
        all->refusals += status != FLASHSTORE_OK;
    }
    return NULL;
}

static void fill_the_disk_meanwhile(void *folder)
{
    static crowd all;
    pthread_t threads[4];
    mount_small_disk(folder);
    all.storage = open_database(folder);
    for (size_t i = 0; i < 4; i++)
        require(pthread_create(&threads[i], NULL, put_and_remove, &all) == 0);
    for (int round = 0; round < 3; round++) {
        for (size_t until = all.next + 20; all.next < until;)
            usleep(1000);
        for (int until = all.refusals + 1; all.refusals < until;)
            run_in(folder, "! cat /dev/zero >>filler 2>/dev/null");
        run_in(folder, "rm filler");
    }
    all.stops = true;
    for (size_t i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    flashstore_storage_close(&all.storage);
    all.storage = open_database(folder);
    for (size_t i = 0; i < sizeof all.kept; i++)
        if (all.kept[i])
            assert_ok(read_seeded(&all.storage, pack_name(i), size_of(i)));
    assert_ok(put_seeded(&all.storage, "last", MIB));
    flashstore_storage_close(&all.storage);
}

static void a_disk_that_fills_beside_many_writers_loses_nothing(void **state)
{
    in_a_child(fill_the_disk_meanwhile, *state);
}

static void fail_a_write(void *folder)
{
    flashstore_storage storage = open_database(folder);
    assert_ok(put_seeded(&storage, "before", MIB));
    require(setrlimit(RLIMIT_FSIZE, &(struct rlimit){2 * MIB, 2 * MIB}) == 0);
    assert_fails(put_seeded(&storage, "large", 3 * MIB), FLASHSTORE_IO, "File too large");
    assert_ok(put_seeded(&storage, "after", MIB + 1));
    assert_ok(read_seeded(&storage, "before", MIB));
    assert_object_count(&storage, "", 2);
    assert_int_equal(count_matching(folder, "*.blob"), 2);
    flashstore_storage_close(&storage);
}

/* SIGXFSZ would end the child, if RocksDB's threads took signals. */
static void a_write_that_fails_leaves_nothing_and_the_next_one_works(void **state)
{
    in_a_child(fail_a_write, *state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_remove_gives_the_space_back_at_once_and_rewrites_no_other_pack),
        scratch_test(small_objects_give_their_space_back_by_the_time_of_closing),
        scratch_test(logs_and_tables_do_not_pile_up),
        scratch_test(on_a_full_disk_puts_fail_and_removes_make_room),
        scratch_test(a_disk_that_fills_beside_many_writers_loses_nothing),
        scratch_test(a_write_that_fails_leaves_nothing_and_the_next_one_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
