/* Runs many trials as one cmocka test, and says which of them failed or hung. */
#ifndef TESTS_LIBFLASHSTORE_SWEEPS_TRIALS_H
#define TESTS_LIBFLASHSTORE_SWEEPS_TRIALS_H

#include "tests/libflashstore/sweeps/operations.h"

void trial_begin(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Whether FLASHSTORE_TEST_THOROUGH is set. */
bool is_thorough(void);

/* Which of `count` trials to run, every first, second or later one, so as to run about `most`. That
 * is all in a thorough run, and fewer under a sanitizer. */
size_t trial_stride(size_t count, size_t most);

/* Each gets its state. The program's argument, if any, is a pattern for the names of those to run.
 */
int run_trials(const struct CMUnitTest *tests, size_t count, char **arguments);

/* The same, with a test for each operation that `is_wanted`, which gets it as its state. */
int run_for_operations(CMUnitTestFunction test, bool (*is_wanted)(const operation *),
                       char **arguments);

#endif
