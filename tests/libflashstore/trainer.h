/* A lineage of bf16 weights that change a little in each step, for the tests of encoded pages. Its
 * one region is "data". */
#ifndef TESTS_LIBFLASHSTORE_TRAINER_H
#define TESTS_LIBFLASHSTORE_TRAINER_H

#include "tests/harness/weights.h"
#include "tests/libflashstore/upkeep_fixture.h"

enum {
    MOST_GENERATIONS = 128
};

typedef struct trainer {
    fixture *test;
    const char *name;
    size_t size;
    uint8_t *data;
    flashstore_encoding encoding;
    flashstore_lineage *lineage; /* on a handle of its own */
    uint64_t seed;
    uint8_t *saved[MOST_GENERATIONS]; /* by generation */
} trainer;

trainer trainer_open(fixture *test, const char *name, size_t size, flashstore_encoding encoding);
void trainer_close(trainer *self);

/* Takes a new handle, as a new process would. That trusts its cache for every base, as a large
 * state's does for most, until trainer_check_bases(). */
void trainer_restart(trainer *self);
void trainer_check_bases(trainer *self);

/* Changes about one element in a hundred. */
void trainer_step(trainer *self);

/* Keeps a copy of the weights as that generation's. Returns the bytes that it stored. */
uint64_t trainer_note(trainer *self, uint64_t generation);

/* These two also return that. */
uint64_t trainer_save(trainer *self);
uint64_t trainer_step_and_save(trainer *self);

/* Through a new handle. See restore_data(). */
flashstore_status trainer_restore(const trainer *self, uint64_t generation);

/* Every listed generation of the lineage in that store is as it was saved. */
void trainer_check(const trainer *self, flashstore *store);

#endif
