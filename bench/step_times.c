#include "step_times.h"

#include <stdlib.h>

#include "fatal.h"
#include "row.h"
#include "units.h"

void step_times_add(step_times *times, double seconds)
{
    if (times->count == times->capacity) {
        times->capacity = max_u64(2 * times->capacity, 4096);
        times->seconds = reallocarray(times->seconds, times->capacity, sizeof *times->seconds);
        if (!times->seconds)
            fatal("out of memory");
    }
    times->seconds[times->count++] = seconds;
}

double percentile_milliseconds(step_times *times, unsigned percent)
{
    qsort(times->seconds, times->count, sizeof *times->seconds, compare_doubles);
    return times->seconds[pieces_in(times->count * percent, 100) - 1] * 1e3;
}
