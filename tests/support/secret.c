#include <linux/capability.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/secret.h"
#include "tests/harness/harness.h"

static void random_bytes_reach_the_end_and_differ(void **state)
{
    (void)state;
    static uint64_t first[100000], second[100000];
    assert_ok(random_fill(first, sizeof first));
    assert_ok(random_fill(second, sizeof second));
    for (size_t i = 0; i < sizeof first / sizeof *first; i++)
        assert_int_not_equal(first[i], second[i]);
}

static void a_forked_child_sees_zeros(void **state)
{
    (void)state;
    volatile uint8_t *secret = secret_allocate(5000);
    require(secret);
    secret[4999] = 7;
    pid_t child = fork();
    if (child == 0)
        _exit(secret[4999]);
    int status;
    require(waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
    assert_int_equal(secret[4999], 7);
    secret_free((void *)secret, 5000);
}

/* One of the VmFlags in /proc/self/smaps, with a space before it. */
static bool has_flag(const void *secret, const char *flag)
{
    FILE *mappings = fopen("/proc/self/smaps", "r");
    require(secret && mappings);
    char line[512];
    bool inside = false;
    while (fgets(line, sizeof line, mappings) && !(inside && strstr(line, "VmFlags:"))) {
        char *dash;
        uintptr_t start = strtoul(line, &dash, 16), address = (uintptr_t)secret;
        if (*dash == '-')
            inside = start <= address && address < strtoul(dash + 1, NULL, 16);
    }
    fclose(mappings);
    require(inside);
    return strstr(line, flag) != NULL;
}

static void core_dumps_leave_a_secret_out(void **state)
{
    (void)state;
    void *secret = secret_allocate(32);
    assert_true(has_flag(secret, " dd"));
    secret_free(secret, 32);
}

/* Root's capability to pass the limit goes too, for good. Returns the size of a page. */
static size_t limit_locked_pages(size_t pages)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    struct rlimit limit;
    require(syscall(SYS_capset, &header, none) == 0 && getrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    limit.rlim_cur = pages * page_bytes;
    require(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    return page_bytes;
}

static void keys_may_lock_all_of_the_limit_and_other_secrets_half(void **state)
{
    (void)state;
    size_t page_bytes = limit_locked_pages(8);
    for (int round = 0; round < 3; round++) {
        void *first = secret_allocate(3 * page_bytes), *second = secret_allocate(2 * page_bytes);
        void *keys = secret_allocate_keys(5 * page_bytes), *more = secret_allocate_keys(1);
        assert_true(has_flag(first, " lo") && has_flag(keys, " lo"));
        assert_false(has_flag(second, " lo") || has_flag(more, " lo"));
        secret_free(first, 3 * page_bytes);
        secret_free(second, 2 * page_bytes);
        secret_free(keys, 5 * page_bytes);
        secret_free(more, 1);
    }
}

static void a_limit_of_zero_is_no_failure(void **state)
{
    (void)state;
    limit_locked_pages(0);
    void *secret = secret_allocate(32), *keys = secret_allocate_keys(32);
    assert_true(has_flag(secret, " dd") && has_flag(keys, " dd"));
    secret_free(secret, 32);
    secret_free(keys, 32);
}

static void wiping_zeroes_just_its_range(void **state)
{
    (void)state;
    char text[] = "abcd";
    secret_wipe(text + 1, 2);
    assert_memory_equal(text, "a\0\0d", 4);
    secret_free(NULL, 32);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_bytes_reach_the_end_and_differ),
        cmocka_unit_test(a_forked_child_sees_zeros),
        cmocka_unit_test(core_dumps_leave_a_secret_out),
        cmocka_unit_test(wiping_zeroes_just_its_range),
        cmocka_unit_test(keys_may_lock_all_of_the_limit_and_other_secrets_half),
        cmocka_unit_test(a_limit_of_zero_is_no_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
