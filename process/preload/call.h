/* One of the program's calls to the driver, on its way through this library. */
#ifndef PROCESS_PRELOAD_CALL_H
#define PROCESS_PRELOAD_CALL_H

#include <stdint.h>

#include "process/cuda_driver.h"

/* No function of the driver takes more than 16 words and two floats. A function ignores the
 * arguments that it does not have, so this one type serves for all. An argument that is narrower
 * than a word has undefined upper bits. */
typedef uint64_t word;
typedef CUresult driver_function(word, word, word, word, word, word, word, word, word, word, word,
                                 word, word, word, word, word, double, double);

typedef struct call {
    driver_function *function;
    word words[16];
    double floats[2];
} call;

static inline CUresult call_driver(const call *self)
{
    const word *w = self->words;
    return self->function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11],
                          w[12], w[13], w[14], w[15], self->floats[0], self->floats[1]);
}

/* Takes the place of a call, inside the gate. */
typedef CUresult hook_function(call *self);

typedef struct hook {
    const char *name;        /* without a suffix such as _v2 or _ptsz */
    hook_function *function; /* or NULL */
    bool allocates;          /* if it lacks memory that the supervisor owes, it is tried again */
} hook;

/* Each ends with a NULL name. */
extern const hook plain_memory_hooks[], virtual_memory_hooks[], state_hooks[];

#endif
