#include <errno.h>
#include <pthread.h>

#include "support/error.h"
#include "tests/harness/harness.h"

static void a_message_can_quote_the_last_one(void **state)
{
    (void)state;
    flashstore_fail(FLASHSTORE_IO, "100%% full");
    flashstore_fail(FLASHSTORE_IO, "cannot save: %s", flashstore_error_message());
    assert_string_equal(flashstore_error_message(), "cannot save: 100% full");
}

static void a_long_message_is_cut(void **state)
{
    (void)state;
    fail_errno(EIO, "%*s", 3 * ERROR_MESSAGE_BYTES, "");
    assert_int_equal(strlen(flashstore_error_message()), ERROR_MESSAGE_BYTES - 1);
}

static void an_errno_gives_the_status_and_the_cause(void **state)
{
    (void)state;
    assert_fails(fail_errno(ENOSPC, "file %d", 7), FLASHSTORE_NO_SPACE, "file 7: No space left");
    assert_fails(fail_errno(EDQUOT, "file"), FLASHSTORE_NO_SPACE, "uota");
    assert_fails(fail_errno(ENOMEM, "file"), FLASHSTORE_NO_MEMORY, "memory");
    assert_fails(fail_errno(EROFS, "file"), FLASHSTORE_READ_ONLY, "Read-only");
    assert_fails(fail_errno(ENOENT, "file"), FLASHSTORE_IO, "No such file");
}

static void *fail_twice(void *kept)
{
    error_keep(kept, FLASHSTORE_OK);
    error_keep(kept, flashstore_fail(FLASHSTORE_DAMAGED, "first, with a %%s"));
    error_keep(kept, flashstore_fail(FLASHSTORE_IO, "second"));
    return NULL;
}

static void the_first_failure_crosses_threads_only_when_raised(void **state)
{
    (void)state;
    kept_error kept = {0};
    flashstore_fail(FLASHSTORE_IO, "mine");
    assert_ok(error_raise(&kept));
    pthread_t thread;
    require(pthread_create(&thread, NULL, fail_twice, &kept) == 0);
    pthread_join(thread, NULL);
    assert_string_equal(flashstore_error_message(), "mine");
    assert_fails(error_raise(&kept), FLASHSTORE_DAMAGED, "first, with a %s");
}

static void every_status_has_its_own_name(void **state)
{
    (void)state;
    for (flashstore_status a = 0; a <= FLASHSTORE_TIMED_OUT; a++)
        for (flashstore_status b = a + 1; b <= FLASHSTORE_TIMED_OUT + 1; b++)
            assert_string_not_equal(flashstore_status_name(a), flashstore_status_name(b));
    assert_string_equal(flashstore_status_name((flashstore_status)-1), "unknown");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_can_quote_the_last_one),
        cmocka_unit_test(a_long_message_is_cut),
        cmocka_unit_test(an_errno_gives_the_status_and_the_cause),
        cmocka_unit_test(the_first_failure_crosses_threads_only_when_raised),
        cmocka_unit_test(every_status_has_its_own_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
