/* What the sweeps save. Every byte follows from where it is, so a reader can tell a wrong one. */
#ifndef TESTS_LIBFLASHSTORE_SWEEPS_CONTENTS_H
#define TESTS_LIBFLASHSTORE_SWEEPS_CONTENTS_H

#include "tests/gpu/suite/device_suite.h"
#include "tests/harness/harness.h"

enum {
    SMALL_PAGE_BYTES = 4096,
    BLANK_PAGE = 3,
    DATA_BYTES = 4 * SMALL_PAGE_BYTES + 100, /* of the region "data" */
    GROUP_RANKS = 2,
    GUARD = 0xa5
};

typedef enum lineage_role {
    MODEL, /* it also has the blob "step", with its version */
    GROUP,
    CIPHERTEXT, /* ready ciphertext */
    RECOVERED,  /* any of the others' snapshots */
    LINEAGE_COUNT
} lineage_role;

extern const char *const lineage_names[LINEAGE_COUNT];

/* The sample store's generations have the versions below this one; all later ones have this. */
extern const uint64_t new_versions[RECOVERED];

/* Page p changes with every (p + 1)th version. Page 0 can be compressed, and page 1 changes only a
 * little. */
void data_fill(uint8_t data[DATA_BYTES], lineage_role lineage, uint64_t version, uint32_t rank);

/* Copies to and from the application's memory, which no planted failure strikes. */
void memory_write(const subject *memory, uint64_t address, const void *bytes, size_t size);

/* Each byte must be the expected one or, unless `is_whole`, GUARD. */
void memory_check(const subject *memory, uint64_t address, const uint8_t *expected, size_t size,
                  bool is_whole);

void memory_guard(const subject *memory, uint64_t address, size_t size);

#endif
