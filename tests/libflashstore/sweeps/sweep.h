/* Fails the nth call of an operation, for every n. After each, the failure has its own cause, the
 * site is as the outcome says, a second try succeeds, and nothing has leaked. */
#ifndef TESTS_LIBFLASHSTORE_SWEEPS_SWEEP_H
#define TESTS_LIBFLASHSTORE_SWEEPS_SWEEP_H

#include "tests/libflashstore/sweeps/failure.h"
#include "tests/libflashstore/sweeps/operations.h"

/* With each of the failures in turn. `count_more` is NULL, or counts other things that may leak. */
void sweep_failures(const operation *swept, const failure *failures, size_t count,
                    const subject *memory, long (*count_more)(void));

#endif
