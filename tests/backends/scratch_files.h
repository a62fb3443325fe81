/* Looking into a test's folder, and meddling with it, behind a backend's back. */
#ifndef TESTS_BACKENDS_SCRATCH_FILES_H
#define TESTS_BACKENDS_SCRATCH_FILES_H

#include <sys/types.h>

#include "tests/harness/harness.h"

/* cmocka's setup and teardown: `*state` is a new folder, and no fault is planned. */
int scratch_set_up(void **state);
int scratch_tear_down(void **state);

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_set_up, scratch_tear_down)

/* "folder/name", valid for the next seven calls. */
const char *path_in(const char *folder, const char *name);

void write_file(const char *path, const void *bytes, size_t size);

/* All but folders, at any depth, hidden or not. */
size_t count_files(const char *folder);

mode_t permissions_of(const char *path);

#endif
