/* This process never uses RocksDB itself, since its children then could not. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/backends/storage/rocksdb/rig.h"

enum {
    MAX_OBJECTS = 4096,
    WRITERS = 3
};

typedef enum object_fate {
    UNTRIED,
    PUTTING,
    PUT,
    REMOVING,
    REMOVED
} object_fate;

/* Shared with the children. */
static struct board {
    const char *folder;
    atomic_int steps;
    atomic_size_t next_object;
    _Atomic object_fate fates[MAX_OBJECTS];
    pid_t holder;
} * board;

static void wait_for_steps(int steps)
{
    for (int waited = 0; board->steps < steps; waited++) {
        require(waited < 500000);
        usleep(200);
    }
}

static void kill_child(pid_t child)
{
    require(kill(child, SIGKILL) == 0 && child_was_killed(child));
}

static int set_up(void **state)
{
    scratch_set_up(state);
    *board = (struct board){.folder = *state};
    return 0;
}

static size_t size_of(size_t number)
{
    return number % 3 ? MIB + number : number;
}

static void *churn(void *storage)
{
    for (size_t i; (i = board->next_object++) < MAX_OBJECTS; board->steps++) {
        board->fates[i] = PUTTING;
        assert_ok(put_seeded(storage, pack_name(i), size_of(i)));
        board->fates[i] = i % 4 ? REMOVING : PUT;
        if (i % 4 == 0)
            continue;
        assert_ok(remove_object(storage, pack_name(i)));
        board->fates[i] = REMOVED;
    }
    return NULL;
}

static void churn_until_killed(void *unused)
{
    (void)unused;
    flashstore_storage storage = open_database(board->folder);
    pthread_t thread;
    board->steps++;
    for (int i = 0; i < WRITERS; i++)
        require(pthread_create(&thread, NULL, churn, &storage) == 0);
    for (;;)
        pause();
}

static void check_fates(void *then_write)
{
    flashstore_storage storage = open_database(board->folder);
    size_t present = 0, large_bytes = 0;
    for (size_t i = 0; i < board->next_object && i < MAX_OBJECTS; i++) {
        flashstore_status status = read_seeded(&storage, pack_name(i), size_of(i));
        if (board->fates[i] == PUT || status != FLASHSTORE_NOT_FOUND)
            assert_ok(status);
        require(board->fates[i] != REMOVED || status == FLASHSTORE_NOT_FOUND);
        present += status == FLASHSTORE_OK;
        large_bytes += status == FLASHSTORE_OK && size_of(i) > MIB ? size_of(i) : 0;
    }
    assert_object_count(&storage, "packs/", present);
    if (then_write) {
        assert_ok(put_seeded(&storage, "last", 1));
        /* Bytes, not files: a remove's flush can split a put in two. Framing adds 0.07%. */
        assert_in_range(bytes_matching(board->folder, "*.blob"), large_bytes,
                        large_bytes + large_bytes / 1000);
    }
    flashstore_storage_close(&storage);
}

/* The first kills fall into the creation, and some later ones into the recovery. */
static void after_a_kill_objects_are_whole_or_absent_and_no_space_is_lost(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 16; round++) {
        board->steps = 0;
        pid_t child = child_start(churn_until_killed, NULL);
        wait_for_steps(round < 6 || round % 4 == 0 ? 1 : 2 + (int)seeded_below(&seed, 6));
        usleep((useconds_t)(round < 6 ? (uint64_t)round * 3000 : seeded_below(&seed, 20000)));
        kill_child(child);
        in_a_child(check_fates, NULL);
    }
    in_a_child(check_fates, "then write");
}

static void put_and_close(void *unused)
{
    (void)unused;
    flashstore_storage storage = open_database(board->folder);
    assert_ok(put_seeded(&storage, "a", MIB));
    flashstore_storage_close(&storage);
}

static void hold(void *writing)
{
    flashstore_storage storage = open_database(board->folder);
    assert_ok(writing ? put_seeded(&storage, "held", 1) : read_seeded(&storage, "a", MIB));
    board->steps++;
    for (;;)
        pause();
}

static void knock(void *may_read)
{
    char words[64];
    snprintf(words, sizeof words, "/db is in use by process %d, ", board->holder);
    flashstore_storage storage = open_database(board->folder);
    assert_fails(put_seeded(&storage, "b", 1), FLASHSTORE_IO, words);
    assert_fails(remove_object(&storage, "a"), FLASHSTORE_IO, words);
    assert_fails(read_seeded(&storage, "a", MIB), may_read ? FLASHSTORE_OK : FLASHSTORE_IO,
                 may_read ? "" : words);
    board->steps++;
    wait_for_steps(3);
    assert_ok(remove_object(&storage, "a"));
    flashstore_storage_close(&storage);
}

static void meet(void *holder_writes, void *visitor_may_read)
{
    in_a_child(put_and_close, NULL);
    board->holder = child_start(hold, holder_writes);
    wait_for_steps(1);
    pid_t visitor = child_start(knock, visitor_may_read);
    wait_for_steps(2);
    kill_child(board->holder);
    board->steps++;
    child_expect_success(visitor);
}

static void a_writer_keeps_other_processes_out_until_it_dies(void **state)
{
    (void)state;
    meet("writes", NULL);
}

static void a_reader_lets_other_processes_read_but_not_write(void **state)
{
    (void)state;
    meet(NULL, "may read");
}

static void read_without_rights(void *unused)
{
    (void)unused;
    give_up_root();
    flashstore_storage storage = open_database(board->folder);
    assert_ok(read_seeded(&storage, "held", 1));
    assert_fails(put_seeded(&storage, "b", 1), FLASHSTORE_IO, "Permission denied");
    assert_ok(read_seeded(&storage, "a", MIB));
    assert_object_count(&storage, "", 2);
    flashstore_storage_close(&storage);
}

static void reading_needs_no_right_to_write_even_after_a_kill(void **state)
{
    in_a_child(put_and_close, NULL);
    pid_t writer = child_start(hold, "writes");
    wait_for_steps(1);
    kill_child(writer);
    run_in(*state, "chmod -R a+rX . && chmod -R a-w db");
    in_a_child(read_without_rights, NULL);
    run_in(*state, "chmod u+w db && rm -f db/flashstore.lock && chmod a-w db");
    in_a_child(read_without_rights, NULL);
    run_in(*state, "chmod u+w db");
}

static void use_after_fork(void *inherited)
{
    flashstore_storage storage = {.struct_size = sizeof storage};
    assert_fails(read_seeded(inherited, "a", MIB), FLASHSTORE_INVALID, "fork");
    assert_fails(flashstore_storage_open("rocksdb://db", &storage), FLASHSTORE_INVALID, "exec()");
    flashstore_storage_close(inherited);
}

static void fork_while_open(void *unused)
{
    (void)unused;
    flashstore_storage storage = open_database(board->folder);
    assert_ok(put_seeded(&storage, "a", MIB));
    in_a_child(use_after_fork, &storage);
    assert_ok(put_seeded(&storage, "b", MIB));
    assert_object_count(&storage, "", 2);
    flashstore_storage_close(&storage);
}

static void a_forked_child_is_refused_and_harms_nothing(void **state)
{
    (void)state;
    in_a_child(fork_while_open, NULL);
}

static void work_fail_and_exit_without_closing(void *unused)
{
    (void)unused;
    static flashstore_storage storage;
    int output = open(path_in(board->folder, "output"), O_WRONLY | O_CREAT, 0600);
    require(dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0);
    storage = open_database(board->folder);
    put_together(&storage, 8, MIB);
    assert_ok(remove_object(&storage, pack_name(1)));
    run_in(board->folder, "truncate -s 100 db/*.blob");
    assert_fails(read_seeded(&storage, pack_name(0), MIB), FLASHSTORE_DAMAGED, "packs/0");
    exit(0);
}

static void nothing_is_printed_even_at_an_exit_with_the_database_open(void **state)
{
    in_a_child(work_fail_and_exit_without_closing, NULL);
    run_in(*state, "cat output && test ! -s output");
}

static void programs_start_without_rocksdb(void **state)
{
    char command[64];
    snprintf(command, sizeof command, "grep -q libc /proc/%d/maps", getpid());
    run_in(*state, command);
    snprintf(command, sizeof command, "! grep librocksdb /proc/%d/maps", getpid());
    run_in(*state, command);
}

#define board_test(test) cmocka_unit_test_setup_teardown(test, set_up, scratch_tear_down)

int main(void)
{
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(board != MAP_FAILED);
    const struct CMUnitTest tests[] = {
        board_test(after_a_kill_objects_are_whole_or_absent_and_no_space_is_lost),
        board_test(a_writer_keeps_other_processes_out_until_it_dies),
        board_test(a_reader_lets_other_processes_read_but_not_write),
        board_test(reading_needs_no_right_to_write_even_after_a_kill),
        board_test(a_forked_child_is_refused_and_harms_nothing),
        board_test(nothing_is_printed_even_at_an_exit_with_the_database_open),
        board_test(programs_start_without_rocksdb),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
