/* Holds objects against their own checksums, which needs no key. */
#ifndef LIBFLASHSTORE_CHECK_CHECKSUMS_H
#define LIBFLASHSTORE_CHECK_CHECKSUMS_H

#include "libflashstore/check/findings.h"
#include "libflashstore/pipeline/transfer.h"

/* Reads them all, on up to `threads` threads, and adds them and their problems to `found`, whose
 * total it leaves to the caller. One that is gone by then is no problem. */
MUST_CHECK flashstore_status checksums_check(const flashstore_storage *storage,
                                             const object_list *all, uint32_t threads,
                                             findings *found);

#endif
