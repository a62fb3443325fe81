/* Requests to a storage that wait for their outcome, and make its message this thread's. */
#ifndef TESTS_BACKENDS_STORAGE_BLOCKING_H
#define TESTS_BACKENDS_STORAGE_BLOCKING_H

#include <flashstore/sys/storage.h>

#include "tests/harness/harness.h"

flashstore_status put_pieces(const flashstore_storage *storage, const char *name,
                             const flashstore_piece *pieces, size_t count);
flashstore_status read_pieces(const flashstore_storage *storage, const char *name,
                              const flashstore_piece *pieces, size_t count);
flashstore_status remove_object(const flashstore_storage *storage, const char *name);
flashstore_status count_objects(const flashstore_storage *storage, const char *prefix,
                                size_t *count);

/* An object of `size` bytes, which are page-aligned in memory and decided by the size. */
flashstore_status put_seeded(const flashstore_storage *storage, const char *name, size_t size);

/* Reads such an object, and fails the test if that succeeds with other bytes. */
flashstore_status read_seeded(const flashstore_storage *storage, const char *name, size_t size);

void assert_object_count(const flashstore_storage *storage, const char *prefix, size_t expected);

/* Runs the conformance suite, and prints what fails. */
void assert_conforms(const flashstore_storage *storage);

/* File storage at `path`. Skips the test if io_uring is wanted and this host forbids it. */
flashstore_storage open_files(const char *path, bool io_uring);

/* The same, in whichever way works here. */
flashstore_storage open_any_files(const char *path);

#endif
