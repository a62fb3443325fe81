/* Every operation of the library, on the sample store, with what it must and may change. */
#ifndef TESTS_LIBFLASHSTORE_SWEEPS_OPERATIONS_H
#define TESTS_LIBFLASHSTORE_SWEEPS_OPERATIONS_H

#include "tests/libflashstore/sweeps/facts.h"
#include "tests/libflashstore/sweeps/image.h"
#include "tests/libflashstore/sweeps/scene.h"

typedef struct operation {
    const char *name;
    /* Optional: changes the sample, once for all trials. */
    void (*arrange)(scene *self);
    /* Optional: opens what `run` needs, before a failure is planted. */
    flashstore_status (*prepare)(scene *self);
    /* It can be run again, after a failure or a success. */
    flashstore_status (*run)(scene *self);
    /* Optional: what a success changes. */
    void (*effect)(facts *changed);
    bool starts_empty;
    bool uses_memory; /* the scene's, which may be a GPU's */
    /* It has steps that last though a later one fails. */
    bool is_gradual;
    /* Until it is run again, the store may open with neither authority. */
    bool locks_out;
    /* What it has deleted may return after a power cut, so that it must be run again. */
    bool counts_on_deletes;
    /* KV pages that were there before may miss after a failure. */
    bool is_only_a_cache;
} operation;

extern const operation operations[];
extern const size_t operation_count;

const operation *operation_named(const char *name);

/* Makes the site that its trials start from, and finds its facts. */
image *operation_arrange(const operation *self, facts *found);

facts operation_effect(const operation *self, const facts *before);

/* Unless the run is thorough, it takes on trust that a KV tier which it leaves alone is unchanged.
 */
facts operation_find_facts(const operation *self, const site *where, const facts *at_first);

/* Whether that may be found after it gave `status`. For one that was cut short, that is
 * FLASHSTORE_OUTCOME_UNKNOWN. */
bool operation_allows(const operation *self, flashstore_status status, const facts *before,
                      const facts *found);

/* Fails the test if not. */
void operation_check(const operation *self, flashstore_status status, const facts *before,
                     const facts *found);

#endif
