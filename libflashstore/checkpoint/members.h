/* The regions, or the blobs, that a lineage has been given, by name. */
#ifndef LIBFLASHSTORE_CHECKPOINT_MEMBERS_H
#define LIBFLASHSTORE_CHECKPOINT_MEMBERS_H

#include <flashstore/sys/ciphertext_source.h>

#include <stdatomic.h>

#include "libflashstore/checkpoint/encoding_memory.h"
#include "libflashstore/dirty/tracker.h"

typedef struct member {
    flashstore_region memory; /* `name` points to the array below; a blob owns its `base` */
    bool is_blob;
    atomic_uint holders;                 /* its set, and any capture */
    tracker *tracker;                    /* NULL if it is simply scanned */
    flashstore_ciphertext_source source; /* `read` is NULL if the member has no source */
    flashstore_region_stats stats;
    double heat; /* the share of its pages that last changed between pre-copy and the cut */
    delta_history deltas;

    /* These belong to the current capture. */
    uint64_t *pending;      /* a bitmap of the pages that may still need storing */
    uint64_t changed_pages; /* in the current scan */
    uint64_t sealed_bytes;  /* in the current scan */
    bool is_deferred;       /* the current scan notes its changes, but stores none */
    char name[];
} member;

/* Zeroed, it is empty. */
typedef struct member_set {
    void *tree;
    size_t count;
    member **in_order; /* NULL when it is out of date */
} member_set;

MUST_CHECK flashstore_status member_create(const flashstore_region *memory, member **created);

/* The blob has room for `size` bytes, which are not set. */
MUST_CHECK flashstore_status member_create_blob(const char *name, uint64_t size, member **created);

member *member_hold(member *held);

/* The last holder frees it. NULL is fine. */
void member_release(member *released);

/* NULL if there is none. */
member *member_set_find(const member_set *set, const char *name);

/* The set takes over the caller's reference, and releases it on a failure. Replacing a member of
 * the same name cannot fail. */
MUST_CHECK flashstore_status member_set_put(member_set *set, member *added);

/* Releases the member. */
void member_set_remove(member_set *set, member *removed);

/* Fills `in_order` with the members, sorted by name. */
MUST_CHECK flashstore_status member_set_sort(member_set *set);

void member_set_free(member_set *set);

#endif
