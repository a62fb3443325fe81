#include <flashstore/sys/s3.h>

#include "tests/harness/harness.h"

static void opening_names_the_packages_to_install(void **state)
{
    (void)state;
    flashstore_storage storage = {.struct_size = sizeof storage};
    assert_fails(flashstore_s3_open("s3://bucket", NULL, &storage), FLASHSTORE_UNSUPPORTED,
                 "libcurl4-openssl-dev and libexpat1-dev");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(opening_names_the_packages_to_install)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
