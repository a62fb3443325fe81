/* File storage on tmpfs: mappings, windows, and puts into the files of deleted objects. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/storage/uring/spares.h"
#include "backends/storage/uring/stream_copy.h"
#include "backends/storage/uring/uring_storage.h"
#include "support/array.h"
#include "support/clock.h"
#include "tests/backends/child.h"
#include "tests/backends/scratch_files.h"
#include "tests/backends/storage/blocking.h"

enum {
    SIZE = MIN_SPARE_BYTES + 1000,
    WINDOW_BYTES = 300001
};

typedef struct site {
    char *folder;
    flashstore_storage storage;
} site;

static int set_up(void **state)
{
    site *self = calloc(1, sizeof *self);
    require(self);
    self->folder = scratch_create("/dev/shm");
    self->storage = open_any_files(self->folder);
    assert_ok(put_seeded(&self->storage, "packs/a", SIZE));
    *state = self;
    return 0;
}

static int tear_down(void **state)
{
    site *self = *state;
    flashstore_storage_close(&self->storage);
    scratch_remove(self->folder);
    free(self);
    return 0;
}

/* A request for all of an object. It calls `meddle` when it has moved half. */
typedef struct windowed_call {
    windowed_request windowed;
    site *where;
    void (*meddle)(site *where);
    uint8_t *bytes;
    atomic_int status;
} windowed_call;

static void *move_window(windowed_request *request, uint64_t position, size_t *size)
{
    windowed_call *self = (windowed_call *)request;
    if (self->meddle && position >= SIZE / 2) {
        self->meddle(self->where);
        self->meddle = NULL;
    }
    *size = min_u64(*size, WINDOW_BYTES);
    return self->bytes + position;
}

static void note_status(flashstore_request *request, flashstore_status status, const char *message)
{
    (void)message;
    ((windowed_call *)request)->status = (int)status;
}

static int run_windowed(site *where, bool puts, const char *name, uint8_t *bytes,
                        void (*meddle)(site *))
{
    windowed_call call = {{{sizeof(flashstore_request), name, &(flashstore_piece){0, NULL, SIZE}, 1,
                            .done = note_status},
                           move_window},
                          where,
                          meddle,
                          bytes,
                          -1};
    (puts ? where->storage.put : where->storage.read)(where->storage.context,
                                                      &call.windowed.request);
    while (call.status < 0)
        sleep_ns(MILLISECOND_NS);
    require(!call.meddle);
    return call.status;
}

static int read_meddling(site *where, void (*meddle)(site *))
{
    uint8_t *bytes = malloc(SIZE);
    int status = run_windowed(where, false, "packs/a", bytes, meddle);
    free(bytes);
    return status;
}

static bool has_default_handler(void)
{
    struct sigaction current;
    return sigaction(SIGBUS, NULL, &current) == 0 && current.sa_handler == SIG_DFL;
}

static void assert_puts_meddling(site *where, void (*meddle)(site *))
{
    uint8_t *bytes = seeded_bytes(SIZE, 1), *found = calloc(SIZE, 1);
    assert_int_equal(run_windowed(where, true, "packs/b", bytes, meddle), FLASHSTORE_OK);
    assert_ok(read_pieces(&where->storage, "packs/b", &(flashstore_piece){0, found, SIZE}, 1));
    assert_memory_equal(found, bytes, SIZE);
    free(bytes);
    free(found);
}

static void bytes_pass_through_a_window_both_ways(void **state)
{
    uint8_t *bytes = seeded_bytes(SIZE, 1), *found = calloc(SIZE, 1);
    assert_int_equal(run_windowed(*state, true, "packs/b", bytes, NULL), FLASHSTORE_OK);
    assert_int_equal(run_windowed(*state, false, "packs/b", found, NULL), FLASHSTORE_OK);
    assert_memory_equal(found, bytes, SIZE);
    free(bytes);
    free(found);
}

static off_t cut_size;

static void cut(site *where)
{
    require(truncate(path_in(where->folder, "packs/a"), cut_size) == 0);
}

/* cmocka's own handler stands for the application's, and would fail the test. */
static void a_file_that_is_cut_during_a_mapped_read_is_damaged(void **state)
{
    site *where = *state;
    struct sigaction before, after;
    sigaction(SIGBUS, NULL, &before);
    const off_t sizes[] = {0, (off_t)SIZE / 4 * 3, SIZE - 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        cut_size = sizes[i];
        assert_int_equal(read_meddling(where, cut), FLASHSTORE_DAMAGED);
        assert_ok(remove_object(&where->storage, "packs/a"));
        assert_ok(put_seeded(&where->storage, "packs/a", SIZE));
    }
    sigaction(SIGBUS, NULL, &after);
    require(after.sa_handler == before.sa_handler);
}

static void fault_elsewhere(site *where)
{
    require(!has_default_handler());
    int file = open(where->folder, O_TMPFILE | O_RDWR, 0600);
    _exit(*(volatile uint8_t *)mmap(NULL, 1, PROT_READ, MAP_SHARED, file, 0) + 1);
}

static void exit_with_42(int number)
{
    (void)number;
    _exit(42);
}

static void (*applications_handler)(int);

static void read_and_fault(void *state)
{
    site *where = state;
    where->storage = open_any_files(where->folder);
    require(signal(SIGBUS, applications_handler) != SIG_ERR);
    read_meddling(where, fault_elsewhere);
}

static void any_other_bus_error_ends_as_it_would_have(void **state)
{
    int status;
    /* The thread sanitizer lets a child start threads only if its parent had none. */
    flashstore_storage_close(&((site *)*state)->storage);
    applications_handler = exit_with_42;
    waitpid(child_start(read_and_fault, *state), &status, 0);
    require(WIFEXITED(status) && WEXITSTATUS(status) == 42);
    applications_handler = SIG_DFL;
    waitpid(child_start(read_and_fault, *state), &status, 0);
    require(WIFSIGNALED(status) && WTERMSIG(status) == SIGBUS);
}

static struct sigaction displaced;

static void install_another(site *where)
{
    (void)where;
    sigaction(SIGBUS, &(struct sigaction){.sa_handler = exit_with_42}, &displaced);
}

static void
a_handler_that_is_installed_during_a_read_stays_and_nothing_is_mapped_behind_it(void **state)
{
    assert_int_equal(read_meddling(*state, install_another), FLASHSTORE_OK);
    cut_size = 0;
    assert_int_equal(read_meddling(*state, cut), FLASHSTORE_DAMAGED);
    struct sigaction current;
    sigaction(SIGBUS, &displaced, &current);
    require(current.sa_handler == exit_with_42);
    assert_ok(put_seeded(&((site *)*state)->storage, "packs/b", SIZE));
    assert_int_equal(rename(path_in(((site *)*state)->folder, "packs/b"),
                            path_in(((site *)*state)->folder, "packs/a")),
                     0);
    assert_int_equal(read_meddling(*state, cut), FLASHSTORE_DAMAGED);
}

static void remove_handler(site *where)
{
    (void)where;
    require(signal(SIGBUS, SIG_DFL) != SIG_ERR);
}

static void require_handler(site *where)
{
    (void)where;
    require(!has_default_handler());
}

static void mapping_goes_on_after_the_application_has_reset_the_signal(void **state)
{
    assert_int_equal(read_meddling(*state, remove_handler), FLASHSTORE_OK);
    assert_int_equal(read_meddling(*state, require_handler), FLASHSTORE_OK);
    require(has_default_handler());
}

static void require_default_handler(site *where)
{
    (void)where;
    require(has_default_handler());
}

static void mapping_can_be_turned_off(void **state)
{
    require(signal(SIGBUS, SIG_DFL) != SIG_ERR);
    setenv("FLASHSTORE_MAPPED_IO", "0", 1);
    assert_int_equal(read_meddling(*state, require_default_handler), FLASHSTORE_OK);
    unsetenv("FLASHSTORE_MAPPED_IO");
}

static ino_t inode_of(const site *where, const char *name)
{
    struct stat found;
    require(stat(path_in(where->folder, name), &found) == 0);
    return found.st_ino;
}

static void free_for_reuse(site *where)
{
    uring_storage_start_keeping_spares(&where->storage, SIZE);
    assert_ok(remove_object(&where->storage, "packs/a"));
}

static void a_put_writes_over_a_spare_of_any_size_and_any_process(void **state)
{
    site *where = *state;
    ino_t inode = inode_of(where, "packs/a");
    flashstore_storage other = open_any_files(where->folder);
    free_for_reuse(where);
    assert_object_count(&other, "", 0);
    assert_ok(put_seeded(&other, "packs/small", 1000));
    assert_ok(put_seeded(&other, "packs/b", SIZE - 1000));
    assert_int_equal(inode_of(where, "packs/b"), inode);
    assert_ok(read_seeded(&other, "packs/b", SIZE - 1000));
    assert_fails(read_seeded(&other, "packs/b", SIZE - 999), FLASHSTORE_DAMAGED, "cut short");
    assert_ok(put_seeded(&where->storage, "packs/c", SIZE));
    assert_ok(read_seeded(&other, "packs/b", SIZE - 1000));
    assert_int_equal(count_files(where->folder), 3);
    flashstore_storage_close(&other);
}

static void spares_stay_within_what_is_wanted_and_go_with_the_close(void **state)
{
    site *where = *state;
    for (int i = 0; i < 3; i++) {
        free_for_reuse(where);
        assert_int_equal(count_files(where->folder), 1);
        write_file(path_in(where->folder, "packs/a"), "", 0);
        require(truncate(path_in(where->folder, "packs/a"), SIZE) == 0);
    }
    flashstore_storage_close(&where->storage);
    assert_int_equal(count_files(where->folder), 1);
    assert_int_not_equal(access(path_in(where->folder, SPARES_FOLDER), F_OK), 0);
}

static void a_file_with_a_second_link_is_never_written_over(void **state)
{
    site *where = *state;
    require(link(path_in(where->folder, "packs/a"), path_in(where->folder, "backup")) == 0);
    free_for_reuse(where);
    assert_int_equal(count_files(where->folder), 1);

    /* Nor one that somebody has planted among the spares. */
    require(mkdir(path_in(where->folder, SPARES_FOLDER), 0700) == 0);
    require(link(path_in(where->folder, "backup"),
                 path_in(where->folder, SPARES_FOLDER "/flashstore-0000000000000001")) == 0);
    require(symlink("../backup",
                    path_in(where->folder, SPARES_FOLDER "/flashstore-0000000000000002")) == 0);
    flashstore_storage other = open_any_files(where->folder);
    assert_ok(put_seeded(&other, "packs/b", SIZE + 1));
    assert_ok(read_seeded(&other, "backup", SIZE));
    assert_int_equal(count_files(where->folder), 2);
    flashstore_storage_close(&other);
}

static void a_file_that_somebody_has_open_keeps_its_bytes(void **state)
{
    site *where = *state;
    ino_t inode = inode_of(where, "packs/a");
    int file = open(path_in(where->folder, "packs/a"), O_RDONLY);
    free_for_reuse(where);
    assert_ok(put_seeded(&where->storage, "packs/b", SIZE));
    assert_int_not_equal(inode_of(where, "packs/b"), inode);
    assert_int_equal(count_files(where->folder), 1);
    close(file);
}

static void keep_three_spares(site *where)
{
    const char *names[] = {"packs/x", "packs/y", "packs/z"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_ok(put_seeded(&where->storage, names[i], SIZE));
    uring_storage_start_keeping_spares(&where->storage, COUNT_OF(names) * SIZE);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_ok(remove_object(&where->storage, names[i]));
    assert_int_equal(count_files(path_in(where->folder, SPARES_FOLDER)), 3);
}

static void spares_make_way_for_a_larger_put_and_shrink_with_the_snapshots(void **state)
{
    site *where = *state;
    keep_three_spares(where);
    assert_ok(put_seeded(&where->storage, "packs/b", (size_t)3 * SIZE));
    assert_int_equal(count_files(path_in(where->folder, SPARES_FOLDER)), 0);
    keep_three_spares(where);
    uring_storage_start_keeping_spares(&where->storage, SIZE + 1);
    assert_int_equal(count_files(path_in(where->folder, SPARES_FOLDER)), 1);
}

static void free_and_reuse(site *where)
{
    free_for_reuse(where);
    assert_ok(put_seeded(&where->storage, "packs/b", SIZE + 1));
}

static void a_reader_of_a_file_that_is_reused_hears_that_its_object_is_gone(void **state)
{
    assert_int_equal(read_meddling(*state, free_and_reuse), FLASHSTORE_NOT_FOUND);
}

static void look_and_delete_spares(site *where)
{
    assert_object_count(&where->storage, "", 0);
    assert_int_equal(count_files(where->folder), 1);
    uring_storage_delete_spares(&where->storage);
}

static void a_put_is_absent_until_it_is_whole_and_survives_the_loss_of_its_spare(void **state)
{
    site *where = *state;
    free_for_reuse(where);
    assert_puts_meddling(where, look_and_delete_spares);
}

static void cut_the_spare(site *where)
{
    glob_t found;
    require(glob(path_in(where->folder, SPARES_FOLDER "/.flashstore-*"), 0, NULL, &found) == 0);
    require(!has_default_handler());
    require(truncate(found.gl_pathv[0], 0) == 0);
    globfree(&found);
}

static void a_put_whose_spare_is_cut_under_its_mapping_writes_everything_again(void **state)
{
    site *where = *state;
    require(signal(SIGBUS, SIG_DFL) != SIG_ERR);
    free_for_reuse(where);
    assert_puts_meddling(where, cut_the_spare);
}

static void a_put_that_is_longer_than_its_spare_is_whole(void **state)
{
    site *where = *state;
    ino_t inode = inode_of(where, "packs/a");
    free_for_reuse(where);
    assert_ok(put_seeded(&where->storage, "packs/b", SIZE + 12345));
    assert_int_equal(inode_of(where, "packs/b"), inode);
    assert_ok(read_seeded(&where->storage, "packs/b", SIZE + 12345));
}

static void a_streamed_copy_of_any_alignment_and_size_is_exact(void **state)
{
    (void)state;
    uint8_t *from = seeded_bytes(512, 1), to[512], expected[512];
    for (size_t start = 0; start < 70; start++) {
        for (size_t size = 0; size < 300; size++) {
            memset(to, 7, sizeof to);
            memset(expected, 7, sizeof expected);
            memcpy(expected + start, from + size % 17, size);
            stream_copy(to + start, from + size % 17, size);
            require(memcmp(to, expected, sizeof to) == 0);
        }
    }
    free(from);
}

#define SITE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SITE_TEST(bytes_pass_through_a_window_both_ways),
        SITE_TEST(a_file_that_is_cut_during_a_mapped_read_is_damaged),
        SITE_TEST(any_other_bus_error_ends_as_it_would_have),
        SITE_TEST(a_handler_that_is_installed_during_a_read_stays_and_nothing_is_mapped_behind_it),
        SITE_TEST(mapping_goes_on_after_the_application_has_reset_the_signal),
        SITE_TEST(mapping_can_be_turned_off),
        SITE_TEST(a_put_writes_over_a_spare_of_any_size_and_any_process),
        SITE_TEST(spares_stay_within_what_is_wanted_and_go_with_the_close),
        SITE_TEST(a_file_with_a_second_link_is_never_written_over),
        SITE_TEST(a_file_that_somebody_has_open_keeps_its_bytes),
        SITE_TEST(spares_make_way_for_a_larger_put_and_shrink_with_the_snapshots),
        SITE_TEST(a_reader_of_a_file_that_is_reused_hears_that_its_object_is_gone),
        SITE_TEST(a_put_is_absent_until_it_is_whole_and_survives_the_loss_of_its_spare),
        SITE_TEST(a_put_whose_spare_is_cut_under_its_mapping_writes_everything_again),
        SITE_TEST(a_put_that_is_longer_than_its_spare_is_whole),
        cmocka_unit_test(a_streamed_copy_of_any_alignment_and_size_is_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
