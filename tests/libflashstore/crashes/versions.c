#include "tests/libflashstore/crashes/versions.h"

#include <stdio.h>

void version_fill(uint8_t data[VERSION_BYTES], uint64_t version)
{
    for (uint64_t page = 0; page < VERSION_BYTES / VERSION_PAGE_BYTES; page++)
        seeded_fill(data + page * VERSION_PAGE_BYTES, VERSION_PAGE_BYTES,
                    page << 8 | version / (page % 7 + 1) % (page % 5 + 4));
    memcpy(data, &version, sizeof version);
}

flashstore_options options_in(const char *folder, char path[PATH_MAX], const char *name)
{
    static char keys[PATH_MAX];
    snprintf(keys, sizeof keys, "%s/keys", folder);
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return (flashstore_options){.page_bytes = VERSION_PAGE_BYTES,
                                .authority = keys,
                                .host_buffer_bytes = 64 << 20,
                                .threads = 1};
}

flashstore *open_in(const char *folder, const char *name, flashstore *original)
{
    char path[PATH_MAX];
    flashstore_options options = options_in(folder, path, name);
    flashstore *store;
    assert_ok(original ? flashstore_open_replica(original, path, &options, &store)
                       : flashstore_open(path, &options, &store));
    return store;
}

flashstore_lineage *open_over(flashstore *store, const char *name, uint8_t data[VERSION_BYTES])
{
    flashstore_lineage *lineage;
    assert_ok(flashstore_lineage_open(store, name, &lineage));
    assert_ok(flashstore_region_add(
        lineage, &(flashstore_region){.name = "data", .base = data, .size = VERSION_BYTES}));
    return lineage;
}

flashstore_status version_restore(flashstore *store, const char *name, uint64_t generation,
                                  uint64_t *version)
{
    static uint8_t data[VERSION_BYTES], expected[VERSION_BYTES];
    memset(data, 0xa5, sizeof data);
    flashstore_lineage *lineage = open_over(store, name, data);
    flashstore_status status = flashstore_restore(lineage, generation, NULL);
    flashstore_lineage_close(lineage);
    memcpy(version, data, sizeof *version);
    version_fill(expected, *version);
    require(status != FLASHSTORE_OK || memcmp(data, expected, sizeof data) == 0);
    return status;
}

void assert_sound(flashstore *store)
{
    assert_ok(flashstore_verify(store, NULL, NULL));
    flashstore_gc_result result = {0};
    assert_ok(flashstore_gc(store, &(flashstore_gc_options){.now = true}, &result));
    assert_in_range(result.unused_bytes + result.waiting_bytes, 0, result.live_bytes / 20);
    assert_ok(flashstore_gc(store, &(flashstore_gc_options){.now = true}, &result));
    assert_int_equal(result.deleted_objects, 0);
    assert_ok(flashstore_verify(store, NULL, NULL));
}
