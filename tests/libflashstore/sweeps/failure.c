#include "tests/libflashstore/sweeps/failure.h"

#include <stdatomic.h>

_Thread_local bool is_spared;
static const failure *_Atomic current;
static atomic_long calls_left;

void failure_plant(const failure *planted, long nth)
{
    calls_left = nth;
    current = planted;
}

bool failure_lift(void)
{
    current = NULL;
    return calls_left <= 0;
}

call_fate fate_of(unsigned kind, flashstore_status *status)
{
    const failure *planted = current;
    if (!planted || is_spared)
        return CALL_GOES_WELL;
    if (status)
        *status = planted->status;
    if (planted->counted & kind && --calls_left == 0)
        return planted->takes_effect ? CALL_FAILS_WHEN_DONE : CALL_FAILS;
    return planted->following & kind && calls_left <= 0 ? CALL_FAILS : CALL_GOES_WELL;
}
