#include <linux/capability.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/secret.h"
#include "tests/harness/harness.h"

static bool keeps_mappings, refuses_mincore;

__typeof__(mincore) __wrap_mincore, __real_mincore;
__typeof__(munmap) __wrap_munmap, __real_munmap;

int __wrap_mincore(void *start, size_t size, unsigned char *resident)
{
    return refuses_mincore ? -1 : __real_mincore(start, size, resident);
}

int __wrap_munmap(void *start, size_t size)
{
    return keeps_mappings ? 0 : __real_munmap(start, size);
}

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

/* Returns how many pages freeing the secret has brought into memory. */
static size_t free_a_secret_with_every_third_page_written(void)
{
    const size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE), size = 600 * page_bytes + 1;
    uint8_t *secret = secret_allocate(size);
    require(secret);
    for (size_t offset = 0; offset < size; offset += 3 * page_bytes)
        memset(secret + offset, 7, offset + 1 < size ? page_bytes : 1);
    unsigned char before[601], after[601];
    require(__real_mincore(secret, size, before) == 0);
    keeps_mappings = true;
    secret_free(secret, size);
    keeps_mappings = false;
    require(__real_mincore(secret, size, after) == 0);
    assert_null(memchr(secret, 7, size));
    require(munmap(secret, size) == 0);
    size_t added = 0;
    for (size_t page = 0; page < sizeof before; page++)
        added += after[page] & ~before[page] & 1;
    return added;
}

static void freeing_wipes_every_written_page_and_touches_no_other(void **state)
{
    (void)state;
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    assert_int_equal(free_a_secret_with_every_third_page_written(), 0);
}

static void freeing_wipes_also_where_mincore_is_refused(void **state)
{
    (void)state;
    refuses_mincore = true;
    free_a_secret_with_every_third_page_written();
    refuses_mincore = false;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_bytes_reach_the_end_and_differ),
        cmocka_unit_test(a_forked_child_sees_zeros),
        cmocka_unit_test(core_dumps_leave_a_secret_out),
        cmocka_unit_test(wiping_zeroes_just_its_range),
        cmocka_unit_test(freeing_wipes_every_written_page_and_touches_no_other),
        cmocka_unit_test(freeing_wipes_also_where_mincore_is_refused),
        cmocka_unit_test(keys_may_lock_all_of_the_limit_and_other_secrets_half),
        cmocka_unit_test(a_limit_of_zero_is_no_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
