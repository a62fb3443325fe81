/* The environment, files and commands that settings are read from. None is real. */
#ifndef TESTS_FUZZ_BACKENDS_SIMULATED_MACHINE_H
#define TESTS_FUZZ_BACKENDS_SIMULATED_MACHINE_H

#include "tests/fuzz/fuzz.h"

/* Takes three parts: lines of NAME=VALUE; what a file holds whose name ends in "config"; and what
 * any other holds, and any command prints. */
void machine_take(fuzz_bytes *input);

#endif
