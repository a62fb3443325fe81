/* A small store with every kind of object: bases and deltas, a group, ready ciphertext, two keys, a
 * forgotten snapshot, strays, and a KV tier of two packs. */
#ifndef TESTS_LIBFLASHSTORE_SWEEPS_SAMPLE_H
#define TESTS_LIBFLASHSTORE_SWEEPS_SAMPLE_H

#include "tests/libflashstore/sweeps/facts.h"

enum {
    SAMPLE_KV_PAGES = 0x0f
};

/* Makes it as the original of an empty site. */
void sample_make(const site *where);

facts sample_facts(void);

#endif
