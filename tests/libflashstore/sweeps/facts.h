/* What a user finds at a site, through new handles that only read. A wrong byte fails the test. */
#ifndef TESTS_LIBFLASHSTORE_SWEEPS_FACTS_H
#define TESTS_LIBFLASHSTORE_SWEEPS_FACTS_H

#include "tests/libflashstore/sweeps/contents.h"
#include "tests/libflashstore/sweeps/site.h"

/* Each bit is one fact. Generation g is bit g - 1 of its set. */
typedef struct store_facts {
    uint8_t opens;
    uint8_t verifies;
    uint8_t keys; /* a bit for each that it has had */
    uint8_t listed[LINEAGE_COUNT];
    uint8_t restored[LINEAGE_COUNT];
} store_facts;

typedef struct facts {
    store_facts stores[STORE_COUNT];
    uint8_t kv_pages;
    /* Of the original. */
    uint8_t is_owned_away; /* the facts above are then as AWAY gives them */
    uint8_t is_imported;   /* AWAY has a key that reads, and gives the same facts */
} facts;

/* Opening a cache takes a good part of the time, so that can be left out. */
facts facts_of(const site *where, bool with_kv);

bool facts_equal(const facts *a, const facts *b);

/* Whether each fact is as in `before` or as in `after`. */
bool facts_are_between(const facts *found, const facts *before, const facts *after);

void facts_print(const char *title, const facts *self);

#endif
