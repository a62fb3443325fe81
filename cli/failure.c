#include "failure.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    EXIT_USAGE = 2,
    EXIT_DAMAGED = 3,
    EXIT_ROLLED_BACK = 4
};

static bool usage_is_to_blame;

void failure_blame_usage(void)
{
    usage_is_to_blame = true;
}

bool failure_is_usage(void)
{
    return usage_is_to_blame;
}

static flashstore_status status_of(int error_number)
{
    switch (error_number) {
    case ENOSPC:
    case EDQUOT:
        return FLASHSTORE_NO_SPACE;
    case ENOMEM:
        return FLASHSTORE_NO_MEMORY;
    case ENOENT:
        return FLASHSTORE_NOT_FOUND;
    case EEXIST:
        return FLASHSTORE_EXISTS;
    default:
        return FLASHSTORE_IO;
    }
}

flashstore_status fail_system(int error_number, const char *format, ...)
{
    char action[4400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action, sizeof action, format, arguments);
    va_end(arguments);

    char cause[128];
    flashstore_status status = flashstore_fail(status_of(error_number), "%s: %s%s", action,
                                               strerror_r(error_number, cause, sizeof cause),
                                               error_number == EMFILE ? "; raise ulimit -n" : "");
    errno = error_number;
    return status;
}

int failure_exit_status(flashstore_status status)
{
    switch (status) {
    case FLASHSTORE_OK:
        return EXIT_SUCCESS;
    case FLASHSTORE_DAMAGED:
        return EXIT_DAMAGED;
    case FLASHSTORE_ROLLED_BACK:
        return EXIT_ROLLED_BACK;
    default:
        return usage_is_to_blame ? EXIT_USAGE : EXIT_FAILURE;
    }
}
