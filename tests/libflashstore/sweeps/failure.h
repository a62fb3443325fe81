/* The one failure that is planted at a time: of the nth call of some kind, on any thread. */
#ifndef TESTS_LIBFLASHSTORE_SWEEPS_FAILURE_H
#define TESTS_LIBFLASHSTORE_SWEEPS_FAILURE_H

#include "tests/harness/harness.h"

enum {
    CALL_ALLOCATE = 1 << 0, /* memory, a thread or a descriptor */
    CALL_OPENSSL = 1 << 1,  /* that allocates; or for random bytes */
    CALL_CUDA = 1 << 2,
    CALL_PUT = 1 << 3,
    CALL_READ = 1 << 4,
    CALL_LIST = 1 << 5,
    CALL_REMOVE = 1 << 6,
    CALL_READ_RECORD = 1 << 7,
    CALL_SWAP = 1 << 8,
    CALL_STORAGE = CALL_PUT | CALL_READ | CALL_LIST | CALL_REMOVE,
    CALL_AUTHORITY = CALL_READ_RECORD | CALL_SWAP
};

typedef struct failure {
    const char *name;
    unsigned counted;         /* the kinds of call among which it is the nth */
    unsigned following;       /* the kinds of which every later call fails too */
    flashstore_status status; /* that a plug-in gives */
    unsigned most_trials;     /* of one operation, unless the run is thorough */
    bool takes_effect;        /* the nth call is carried out, and fails all the same */
} failure;

typedef enum call_fate {
    CALL_GOES_WELL,
    CALL_FAILS,
    CALL_FAILS_WHEN_DONE
} call_fate;

/* `nth` counts from 1. */
void failure_plant(const failure *planted, long nth);

/* Returns how many calls it has counted. */
long failure_lift(void);

/* Counts a call. `status` may be NULL. */
call_fate fate_of(unsigned kind, flashstore_status *status);

/* While this is set, the thread's calls are the test's own, and are neither counted nor failed. */
extern _Thread_local bool is_spared;

#endif
