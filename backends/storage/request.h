/* Checking and ending requests, as every built-in storage does. */
#ifndef BACKENDS_STORAGE_REQUEST_H
#define BACKENDS_STORAGE_REQUEST_H

#include <flashstore/sys/storage.h>

#include "support/cancel.h"

bool object_name_is_valid(const char *name);

/* These fail as FLASHSTORE_INVALID if the request breaks the rules of sys/storage.h. `*end` is
 * where the last piece ends, which fits an off_t. */
MUST_CHECK flashstore_status request_check_name(const flashstore_request *request);
MUST_CHECK flashstore_status request_check_put(const flashstore_request *request, uint64_t *end);
MUST_CHECK flashstore_status request_check_read(const flashstore_request *request, uint64_t *end);

/* Calls `done`, on a failure with this thread's message. The request may then be gone. */
void request_finish(flashstore_request *request, flashstore_status status);

#endif
