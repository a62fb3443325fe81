#include "libflashstore/pipeline/progress.h"

#include <time.h>

#include "support/array.h"

static flashstore_status tell(progress *self, uint64_t done_bytes)
{
    self->reported_bytes = larger(self->reported_bytes, done_bytes);
    if (self->callback && !self->callback(self->context, self->reported_bytes, self->total_bytes))
        return FAIL(FLASHSTORE_CANCELLED, "cancelled");
    return FLASHSTORE_OK;
}

flashstore_status progress_report(progress *self)
{
    return self->total_bytes ? tell(self, smaller(self->done_bytes, self->total_bytes - 1))
                             : FLASHSTORE_OK;
}

flashstore_status progress_finish(progress *self)
{
    return tell(self, self->total_bytes);
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
