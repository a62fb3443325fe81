#include <stdio.h>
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

static void core_dumps_leave_a_secret_out(void **state)
{
    (void)state;
    void *secret = secret_allocate(32);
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
    assert_true(inside && strstr(line, " dd"));
    fclose(mappings);
    secret_free(secret, 32);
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
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
