/* What the tests of forget, gc, repair, keys, copy and groups share. */
#ifndef TESTS_LIBFLASHSTORE_UPKEEP_FIXTURE_H
#define TESTS_LIBFLASHSTORE_UPKEEP_FIXTURE_H

#include "tests/libflashstore/fixture.h"

/* These four use a handle of their own. */
void forget(fixture *test, const char *lineage, uint64_t generation);
flashstore_gc_result collect(fixture *test, bool now);
void assert_verifies(fixture *test);
uint64_t bytes_in_storage(fixture *test);

/* `expected` is the lineage's generations, such as "1 3 4". */
void assert_generations(flashstore *store, const char *lineage, const char *expected);

/* Gives every `step`th page new bytes. */
void change_pages(uint8_t *data, size_t size, size_t step, uint64_t seed);

void wait_until_ready(const flashstore_checkpoint *checkpoint);

/* Takes a checkpoint up to its commit. */
flashstore_checkpoint *cut_and_wait(flashstore_lineage *lineage);

/* A progress function that calls `act` on `test` the first time that it is called. */
typedef struct interlude {
    fixture *test;
    void (*act)(fixture *test);
} interlude;

bool run_interlude(void *context, uint64_t done_bytes, uint64_t total_bytes);

/* Makes the authority call `act` just before its next swap. */
void before_next_swap(fixture *test, void (*act)(fixture *test));

/* Makes the next swap land, and lose its reply. */
void lose_next_reply(fixture *test);

#endif
