/* Which of a lineage's snapshots a retention policy forgets. */
#ifndef LIBFLASHSTORE_STORE_RETENTION_H
#define LIBFLASHSTORE_STORE_RETENTION_H

#include "libflashstore/store/listing.h"

static inline bool retention_is_set(const flashstore_retention *policy)
{
    return policy->keep_last > 0 || policy->keep_seconds > 0;
}

/* Forgets, in `list`, what the policy does not keep at the time of the catalog's state; with a
 * policy of zeros, nothing. Adds that to `forgotten`, which may be NULL. */
MUST_CHECK flashstore_status retention_apply(catalog *list, const char *lineage,
                                             const flashstore_retention *policy,
                                             flashstore_listing *forgotten);

#endif
