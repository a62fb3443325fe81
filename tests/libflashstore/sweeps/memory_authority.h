/* An authority for a few small records, which allocates nothing once it is open. */
#ifndef TESTS_LIBFLASHSTORE_SWEEPS_MEMORY_AUTHORITY_H
#define TESTS_LIBFLASHSTORE_SWEEPS_MEMORY_AUTHORITY_H

#include "tests/harness/harness.h"

flashstore_authority memory_authority_open(void);

#endif
