/* Failing with a message, which is kept where the library keeps its own. The command line uses this
 * too. */
#ifndef PROCESS_FAILURE_H
#define PROCESS_FAILURE_H

#include <flashstore/flashstore.h>

#define MUST_CHECK __attribute__((warn_unused_result))

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        flashstore_status outcome = (call);                                                        \
        if (outcome != FLASHSTORE_OK)                                                              \
            return outcome;                                                                        \
    } while (0)

/* This form shows analysers what it returns. With FLASHSTORE_IO, "%m" gives errno's meaning. */
#define FAIL(status, ...) (flashstore_fail(status, __VA_ARGS__), status)

#define FAIL_NO_MEMORY() FAIL(FLASHSTORE_NO_MEMORY, "out of host memory")

/* The first failure of several steps, or one on its way to another thread. Zeroed, it has none. */
typedef struct kept_failure {
    flashstore_status status;
    char message[2048];
} kept_failure;

/* Returns whether `status` is success. */
bool failure_keep(kept_failure *kept, flashstore_status status);

MUST_CHECK flashstore_status failure_raise(const kept_failure *kept);

#endif
