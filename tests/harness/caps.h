/* For tests of limits: caps on what the process may use, and leave for the costly ones. */
#ifndef TESTS_HARNESS_CAPS_H
#define TESTS_HARNESS_CAPS_H

#include <sys/resource.h>
#include <time.h>

#include "tests/harness/harness.h"

static inline void set_soft_limit(__rlimit_resource_t resource, rlim_t value)
{
    struct rlimit limit;
    require(getrlimit(resource, &limit) == 0);
    limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
    require(setrlimit(resource, &limit) == 0);
}

/* Until the next call. The memory is all that is private and writable, with threads' stacks, used
 * or not. Past the time, SIGXCPU ends the program. A sanitizer needs more of both, and gets it. */
static inline void cap_resources(rlim_t memory_mib, rlim_t cpu_seconds)
{
    set_soft_limit(RLIMIT_CPU, (rlim_t)(clock() / CLOCKS_PER_SEC) + 1 + cpu_seconds);
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    (void)memory_mib;
    set_soft_limit(RLIMIT_CPU, RLIM_INFINITY);
#else
    set_soft_limit(RLIMIT_DATA, memory_mib << 20);
#endif
}

#define skip_unless_thorough() (getenv("FLASHSTORE_TEST_THOROUGH") ? (void)0 : skip())

#endif
