#include "tests/libflashstore/sweeps/failure.h"

#include <stdatomic.h>

_Thread_local bool is_spared;
static const failure *_Atomic current;
static atomic_long calls, failing_call;

void failure_plant(const failure *planted, long nth)
{
    calls = 0;
    failing_call = nth;
    current = planted;
}

long failure_lift(void)
{
    current = NULL;
    return calls;
}

call_fate fate_of(unsigned kind, flashstore_status *status)
{
    const failure *planted = current;
    if (!planted || is_spared)
        return CALL_GOES_WELL;
    if (status)
        *status = planted->status;
    if (planted->counted & kind && ++calls == failing_call)
        return planted->takes_effect ? CALL_FAILS_WHEN_DONE : CALL_FAILS;
    return planted->following & kind && calls >= failing_call ? CALL_FAILS : CALL_GOES_WELL;
}
