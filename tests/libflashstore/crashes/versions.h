/* Numbered states to save, and stores to keep them in. A state names its own version, and its pages
 * come back in later ones, so that saves often count on pages that gc is about to take. */
#ifndef TESTS_LIBFLASHSTORE_CRASHES_VERSIONS_H
#define TESTS_LIBFLASHSTORE_CRASHES_VERSIONS_H

#include <limits.h>

#include "tests/harness/harness.h"

enum {
    VERSION_PAGE_BYTES = 4096,
    VERSION_BYTES = 48 * VERSION_PAGE_BYTES
};

void version_fill(uint8_t data[VERSION_BYTES], uint64_t version);

/* For the store `name` in `folder`, whose place it puts in `path`. */
flashstore_options options_in(const char *folder, char path[PATH_MAX], const char *name);

/* `original` is NULL, or makes a new store its replica. */
flashstore *open_in(const char *folder, const char *name, flashstore *original);

flashstore_lineage *open_over(flashstore *store, const char *name, uint8_t data[VERSION_BYTES]);

/* On success, every byte is that version's. */
flashstore_status version_restore(flashstore *store, const char *name, uint64_t generation,
                                  uint64_t *version);

/* It verifies, and one gc clears away all that was left behind. */
void assert_sound(flashstore *store);

#endif
