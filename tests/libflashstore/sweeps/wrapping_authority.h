/* One authority for all of a site's stores, which passes each record to the secret's authority of
 * its own store. */
#ifndef TESTS_LIBFLASHSTORE_SWEEPS_WRAPPING_AUTHORITY_H
#define TESTS_LIBFLASHSTORE_SWEEPS_WRAPPING_AUTHORITY_H

#include "tests/libflashstore/sweeps/site.h"

/* The storages are directories. The host remembers the newest records in `state_folder`. */
flashstore_authority wrapping_authority_open(const flashstore_storage storages[STORE_COUNT],
                                             const char *state_folder);

#endif
