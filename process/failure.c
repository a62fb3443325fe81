#include "process/failure.h"

#include <stdio.h>

bool failure_keep(kept_failure *kept, flashstore_status status)
{
    if (status != FLASHSTORE_OK && kept->status == FLASHSTORE_OK) {
        kept->status = status;
        snprintf(kept->message, sizeof kept->message, "%s", flashstore_error_message());
    }
    return status == FLASHSTORE_OK;
}

flashstore_status failure_raise(const kept_failure *kept)
{
    return kept->status == FLASHSTORE_OK ? FLASHSTORE_OK : FAIL(kept->status, "%s", kept->message);
}
