/* The library as it is without RocksDB: this program brings the stand-in for the backend. */
#include <unistd.h>

#include "tests/harness/harness.h"

static void a_rocksdb_location_names_the_package_and_creates_nothing(void **state)
{
    (void)state;
    char *folder = scratch_create(NULL);
    require(chdir(folder) == 0);
    flashstore *store;
    assert_fails(
        flashstore_open("RocksDB://db", &(flashstore_options){.authority = "keys"}, &store),
        FLASHSTORE_UNSUPPORTED, "install librocksdb-dev");
    require(chdir("/") == 0 && rmdir(folder) == 0);
    free(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rocksdb_location_names_the_package_and_creates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
