/* A handle keeps the packs' tables in memory, so reading a base does not show that a new reader
 * could find it. A capture therefore reads again the tables of the bases that it has read, as many
 * as are cheap. For one thread at a time. */
#ifndef LIBFLASHSTORE_CHECKPOINT_BASE_TABLES_H
#define LIBFLASHSTORE_CHECKPOINT_BASE_TABLES_H

#include "libflashstore/packs/chains.h"
#include "libflashstore/store/store.h"

enum {
    MOST_BASE_TABLES = 64
};

/* Zeroed, it is empty. */
typedef struct base_tables {
    uint32_t base_count;
    uint32_t count;
    uint64_t bytes;
    object_reference packs[MOST_BASE_TABLES];
} base_tables;

/* Adds the tables of the base's chain, if there is room. It does no I/O. */
void base_tables_add(base_tables *self, chain_finder *finder, const page_id *base);

/* Authenticates the tables, records each that is damaged, and empties the set. */
MUST_CHECK flashstore_status base_tables_check(base_tables *self, flashstore *store);

#endif
