/* The authority in a private directory, which hosts may share. It takes no locks. */
#ifndef BACKENDS_AUTHORITY_LOCAL_LOCAL_AUTHORITY_H
#define BACKENDS_AUTHORITY_LOCAL_LOCAL_AUTHORITY_H

#include <flashstore/sys/authority.h>

#include "support/error.h"

/* Fills all of `authority`. `directory` is absolute. The first swap creates it and its parents.
 * A record that is damaged, or that others could have written, fails as FLASHSTORE_NO_KEY. */
MUST_CHECK flashstore_status local_authority_open(const char *directory,
                                                  flashstore_authority *authority);

#endif
