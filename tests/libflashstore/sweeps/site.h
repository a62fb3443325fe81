/* The storages and authorities of a few stores, in memory or in directories, behind plug-ins that a
 * planted failure can strike. */
#ifndef TESTS_LIBFLASHSTORE_SWEEPS_SITE_H
#define TESTS_LIBFLASHSTORE_SWEEPS_SITE_H

#include <stdatomic.h>

#include "tests/harness/harness.h"

typedef enum store_role {
    ORIGINAL,
    REPLICA,
    UNRELATED, /* it shares no key with the others */
    STORE_COUNT
} store_role;

typedef enum authority_role {
    HOME,
    AWAY,
    AUTHORITY_COUNT
} authority_role;

/* As their authorities know them. */
extern const char *const store_names[STORE_COUNT];

typedef struct site {
    flashstore_storage real_storages[STORE_COUNT], storages[STORE_COUNT];
    flashstore_authority real_authorities[AUTHORITY_COUNT], authorities[AUTHORITY_COUNT];
} site;

/* Set before opening a site in a folder: its HOME then wraps the records with a secret. */
extern bool site_wraps_records;

/* In memory, if `folder` is NULL. It must not move while it is open. */
void site_open(site *self, const char *folder);
void site_close(site *self);

flashstore_options site_options(const site *self, store_role store, authority_role authority,
                                flashstore_mode mode);

/* Of all sites: the puts, deletes and swaps that got past the plug-ins; and the swaps alone. */
extern atomic_long site_writes, site_swaps;

/* Set while the thread carries out a swap whose caller will never hear of it. */
extern _Thread_local bool swap_is_doomed;

#endif
