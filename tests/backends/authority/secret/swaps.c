/* The secret's authority in a folder: races, failures and kills at each step, and damage. */
#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/authority/secret/secret_source.h"
#include "format/hex.h"
#include "libflashstore/store/secret_authority.h"
#include "tests/backends/child.h"
#include "tests/backends/faults.h"
#include "tests/backends/scratch_files.h"

enum {
    RACERS = 4,
    ROUNDS = 80 /* together, more swaps than a record remembers */
};

static flashstore_storage storage;
static flashstore_authority authority;
static uint8_t record[FLASHSTORE_MAX_RECORD_BYTES];
static uint64_t version;

static void open_in(const char *folder)
{
    flashstore_authority_close(&authority);
    flashstore_storage_close(&storage);
    assert_ok(flashstore_storage_open(path_in(folder, "store"), &storage));
    assert_ok(secret_authority_open("SECRET", path_in(folder, "state"), &storage, &authority));
}

static flashstore_status load(void)
{
    return authority.read(authority.context, "name", record, &(size_t){0}, &version);
}

/* Each record here is a number. */
static uint64_t current(void)
{
    uint64_t number;
    assert_ok(load());
    memcpy(&number, record, sizeof number);
    return number;
}

static flashstore_status swap(uint64_t number)
{
    return authority.swap(authority.context, "name", version, &number, sizeof number);
}

static void start_at_zero(const char *folder)
{
    open_in(folder);
    version = 0;
    assert_ok(swap(0));
}

static void a_swap_needs_the_current_version(void **state)
{
    start_at_zero(*state);
    assert_fails(swap(7), FLASHSTORE_CONFLICT, "has changed");
    assert_ok(swap(current() + 1));
    assert_fails(swap(7), FLASHSTORE_CONFLICT, "has changed");
    assert_int_equal(current(), 1);
    assert_fails(authority.swap(authority.context, "other", version, "", 0), FLASHSTORE_CONFLICT,
                 "");

    static uint8_t largest[sizeof record];
    seeded_fill(largest, sizeof largest, 1);
    assert_ok(authority.swap(authority.context, "name", version, largest, sizeof largest));
    assert_ok(load());
    assert_memory_equal(record, largest, sizeof record);
}

static void count_up(void *folder)
{
    open_in(folder);
    for (int done = 0; done < ROUNDS;) {
        flashstore_status status = swap(current() + 1);
        if (status != FLASHSTORE_CONFLICT)
            assert_ok(status);
        done += status == FLASHSTORE_OK;
    }
}

static void racing_processes_lose_no_swap(void **state)
{
    start_at_zero(*state);
    pid_t racers[RACERS];
    for (size_t i = 0; i < RACERS; i++)
        racers[i] = child_start(count_up, *state);
    for (size_t i = 0; i < RACERS; i++)
        child_expect_success(racers[i]);
    assert_int_equal(current(), RACERS * ROUNDS);
    assert_int_equal(count_files(path_in(*state, "store")), 1);
}

static void a_failure_at_any_step_tells_the_truth(void **state)
{
    start_at_zero(*state);
    int unknown = 0;
    for (int step = 1, steps = 1; step <= steps; step++) {
        uint64_t before = current();
        faults = (fault_plan){.failing_step = step, .error = EIO};
        flashstore_status status = swap(before + 1);
        steps = faults.steps + (status != FLASHSTORE_OK);
        faults = (fault_plan){0};
        unknown += status == FLASHSTORE_OUTCOME_UNKNOWN;
        if (status != FLASHSTORE_OUTCOME_UNKNOWN)
            assert_int_equal(current(), before + (status == FLASHSTORE_OK));
    }
    /* The link, and the sync of the folder. */
    assert_int_equal(unknown, 2);
}

typedef struct interruption {
    const char *folder;
    int step;
    int signal;
} interruption;

/* Exits with 1 if its swap succeeded, and with 2 after a conflict. */
static void swap_with_interruption(void *argument)
{
    const interruption *plan = argument;
    open_in(plan->folder);
    uint64_t next = current() + 1;
    faults = (fault_plan){.failing_step = plan->step, .signal = plan->signal};
    flashstore_status status = swap(next);
    _exit(status == FLASHSTORE_OK ? 1 : status == FLASHSTORE_CONFLICT ? 2 : 3);
}

static int await(pid_t child)
{
    int status;
    require(waitpid(child, &status, WUNTRACED) == child);
    return status;
}

static void a_kill_at_any_step_leaves_a_whole_record_and_no_litter(void **state)
{
    start_at_zero(*state);
    for (int step = 1, status = SIGKILL; WIFSIGNALED(status); step++) {
        uint64_t before = current();
        status = await(child_start(swap_with_interruption, &(interruption){*state, step, SIGKILL}));
        assert_in_range(current(), before, before + 1);
        assert_ok(swap(current() + 1));
        assert_int_equal(count_files(path_in(*state, "store")), 1);
    }
}

/* Meanwhile its number is taken and given up again. */
static void a_writer_that_sleeps_at_any_step_is_never_told_that_a_lost_swap_won(void **state)
{
    start_at_zero(*state);
    int conflicts = 0;
    for (int step = 1;; step++) {
        uint64_t before = current();
        pid_t sleeper = child_start(swap_with_interruption, &(interruption){*state, step, SIGSTOP});
        if (!WIFSTOPPED(await(sleeper)))
            break;
        for (int i = 0; i < 3; i++)
            assert_ok(swap(current() + 1));
        require(kill(sleeper, SIGCONT) == 0);
        int outcome = WEXITSTATUS(await(sleeper));
        assert_in_range(outcome, 1, 2);
        assert_int_equal(current(), before + 3 + (outcome == 1));
        conflicts += outcome == 2;
    }
    assert_true(conflicts >= 3);
}

static void a_file_system_needs_links_or_an_exclusive_rename(void **state)
{
    start_at_zero(*state);
    faults.no_link = true;
    assert_ok(swap(current() + 1));
    faults.no_rename_flags = true;
    assert_fails(swap(current() + 1), FLASHSTORE_UNSUPPORTED, "neither hard links nor");
    assert_int_equal(current(), 1);
}

static void no_changed_byte_and_no_link_is_accepted(void **state)
{
    start_at_zero(*state);
    glob_t found;
    require(glob(path_in(*state, "store/keys/*/*"), 0, NULL, &found) == 0);
    const char *path = found.gl_pathv[0];
    uint8_t bytes[256];
    FILE *file = fopen(path, "rb");
    require(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    for (size_t i = 0; i < size; i++) {
        bytes[i] ^= 1;
        write_file(path, bytes, size);
        assert_fails(load(), i == 9 ? FLASHSTORE_UNSUPPORTED : FLASHSTORE_NO_KEY, "damaged");
        bytes[i] ^= 1;
        write_file(path, bytes, i);
        assert_fails(load(), FLASHSTORE_NO_KEY, "damaged");
    }
    write_file(path_in(*state, "elsewhere"), bytes, size);
    require(unlink(path) == 0 && symlink(path_in(*state, "elsewhere"), path) == 0);
    assert_fails(load(), FLASHSTORE_NO_KEY, "no file that flashstore wrote");
    globfree(&found);
}

static void the_shortest_random_secrets_are_not_taken_for_weak(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 20000; seed++) {
        uint8_t bytes[16], hash[DIGEST_BYTES];
        static char variable[] = "DRAWN=0123456789abcdef0123456789abcdef";
        seeded_fill(bytes, sizeof bytes, seed);
        hex_text(variable + strlen("DRAWN="), bytes, sizeof bytes);
        require(putenv(variable) == 0);
        assert_ok(secret_source_read("DRAWN", hash));
    }
}

static void it_serves_only_a_folder_or_a_bucket(void **state)
{
    (void)state;
    flashstore_authority alone = {0};
    assert_fails(flashstore_authority_open("secret://SECRET", &alone), FLASHSTORE_UNSUPPORTED,
                 "in a folder or a bucket");
    flashstore_storage plug_in = {0};
    flashstore *store;
    assert_ok(flashstore_storage_open("memory://", &plug_in));
    flashstore_options options = {.authority = "secret://SECRET", .custom_storage = &plug_in};
    assert_fails(flashstore_open("name", &options, &store), FLASHSTORE_UNSUPPORTED, "plug-in");
    flashstore_storage_close(&plug_in);
}

int main(void)
{
    setenv("SECRET", "5d1c0a7be94f3a62c8e07d19b4f6a2c3", 1);
    const struct CMUnitTest tests[] = {
        scratch_test(a_swap_needs_the_current_version),
        scratch_test(racing_processes_lose_no_swap),
        scratch_test(a_failure_at_any_step_tells_the_truth),
        scratch_test(a_kill_at_any_step_leaves_a_whole_record_and_no_litter),
        scratch_test(a_writer_that_sleeps_at_any_step_is_never_told_that_a_lost_swap_won),
        scratch_test(a_file_system_needs_links_or_an_exclusive_rename),
        scratch_test(no_changed_byte_and_no_link_is_accepted),
        cmocka_unit_test(the_shortest_random_secrets_are_not_taken_for_weak),
        cmocka_unit_test(it_serves_only_a_folder_or_a_bucket),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    flashstore_authority_close(&authority);
    flashstore_storage_close(&storage);
    return failures;
}
