/* Failing with a message. The program keeps its messages where the library does, so one that is set
 * in a callback comes back out of the library's call. */
#ifndef CLI_FAILURE_H
#define CLI_FAILURE_H

#include "process/failure.h"

/* Fails because the command line is wrong, which has an exit status of its own. */
#define FAIL_USAGE(...) (failure_blame_usage(), FAIL(FLASHSTORE_INVALID, __VA_ARGS__))

void failure_blame_usage(void);
bool failure_is_usage(void);

/* Fails with "<formatted>: <what `error_number` means>", and leaves that number in errno. Any
 * thread may call it. */
flashstore_status fail_system(int error_number, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The exit status that scripts rely on. */
int failure_exit_status(flashstore_status status);

#endif
