/* Arrays that grow, and the arithmetic of their sizes. */
#ifndef SUPPORT_ARRAY_H
#define SUPPORT_ARRAY_H

#include <string.h>

#include "support/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum {
    PREFETCH_DISTANCE = 16 /* how many lookups ahead a prefetch should be */
};

/* Makes room for `needed` items in the malloc'ed array `items`, which has room for `capacity`. Both
 * are lvalues, and stay as they were on a failure. New items are not initialised. */
#define ARRAY_RESERVE(items, capacity, needed)                                                     \
    array_reserve(&(items), &(capacity), needed, sizeof(__typeof__(*(items))))

MUST_CHECK flashstore_status array_reserve(void *items_address, size_t *capacity, size_t needed,
                                           size_t item_bytes);

/* For qsort() and bsearch(). */
int compare_u64(const void *a, const void *b);

/* Keeps one of each run of equal items, and returns how many are left. */
static inline size_t array_drop_repeats(void *items, size_t count, size_t item_bytes,
                                        int (*compare)(const void *, const void *))
{
    if (count == 0)
        return 0;
    char *first = items, *last = first;
    for (char *next = first + item_bytes; next < first + count * item_bytes; next += item_bytes)
        if (compare(last, next) != 0)
            memmove(last += item_bytes, next, item_bytes);
    return (size_t)(last - first) / item_bytes + 1;
}

/* Sorts, and then does the same. */
size_t array_sort_unique(void *items, size_t count, size_t item_bytes,
                         int (*compare)(const void *, const void *));

/* Asks for huge pages for a large allocation that is about to be filled. In a virtual machine, the
 * faults of small pages take longer than the work that is done on them. */
void array_advise_huge_pages(void *items, size_t bytes);

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t divide_up(uint64_t value, uint64_t unit)
{
    return value / unit + (value % unit != 0);
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return divide_up(value, unit) * unit;
}

#endif
