/* A store behind plug-ins that count its requests and can be told to fail. It is in files, unless
 * FLASHSTORE_TEST_STORAGE says "rocksdb", "s3" or "libs3". */
#ifndef TESTS_LIBFLASHSTORE_FIXTURE_H
#define TESTS_LIBFLASHSTORE_FIXTURE_H

#include <limits.h>
#include <stdatomic.h>

#include "tests/harness/harness.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define PAGE (64 * KIB)

#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

typedef struct fixture fixture;

/* Stands in for the authority's swap, which it may call through fixture_real_swap(). */
typedef flashstore_status swap_hook(fixture *test, const char *name, uint64_t version,
                                    const void *record, size_t size);

struct fixture {
    char *folder;
    char path[PATH_MAX];     /* the store's name, and its folder if it is in files */
    char keys[PATH_MAX];     /* of the authority */
    char location[PATH_MAX]; /* of `real_storage` */
    flashstore_options options;
    flashstore_storage real_storage, storage;
    flashstore_authority real_authority, authority;
    atomic_long puts, reads, read_bytes, swaps;
    /* Puts and reads, counted together, fail with `failure` once this has counted down to 0. */
    atomic_long requests_left;
    flashstore_status failure;
    const char *unreachable; /* so do those on objects with this in their name */
    swap_hook *on_swap;
    void *context;
};

int fixture_setup(void **state);
int fixture_teardown(void **state);

/* Whether that is the chosen storage: "files", "rocksdb", "s3" or "libs3". */
bool storage_is(const char *name);

/* Leaves the fixture with no store and no keys. No handle may be open. */
void start_afresh(fixture *test);

flashstore_status fixture_real_swap(fixture *test, const char *name, uint64_t version,
                                    const void *record, size_t size);

/* A new handle, with the fixture's options. */
flashstore *open_store(fixture *test);

/* A lineage on a handle of its own, which closes with it. */
flashstore_lineage *open_lineage(fixture *test, const char *name);

void add_region(flashstore_lineage *lineage, const char *name, void *base, size_t size);

/* Returns the generation. */
uint64_t save(flashstore_lineage *lineage);

/* Saves one region, "data", to the lineage `name` through a new handle. */
uint64_t save_data(fixture *test, const char *name, void *data, size_t size);

/* Restores "data" through a new handle, over other bytes. On success it equals `expected`; on a
 * failure each byte is the expected one or untouched. */
flashstore_status restore_data(fixture *test, const char *name, uint64_t generation,
                               const void *expected, size_t size);

void assert_region_holds(flashstore *store, const char *lineage, uint64_t generation,
                         const char *name, const void *expected, size_t size);

/* Runs a shell command in the fixture's folder, which holds "store" and "keys". */
void shell(const fixture *test, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The paths of the store's files that match, such as "packs", oldest sequence first. */
typedef struct file_list {
    size_t count;
    char paths[64][PATH_MAX];
} file_list;

/* With "*" for all kinds. The caller frees it. */
file_list *list_files(const fixture *test, const char *kind);
file_list *list_files_under(const char *folder, const char *kind);

/* Unlike the others, this works on every storage. It leaves out receipts. */
size_t count_files(const fixture *test, const char *kind);

/* A negative offset counts from the end. Doing it twice undoes it. */
void flip_bit(const char *path, long offset);

/* The same in the file with this number in list_files(). */
void flip_bit_in(const fixture *test, const char *kind, size_t number, long offset);

#endif
