#include "support/array.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

void array_advise_huge_pages(void *items, size_t bytes)
{
    const size_t huge = 2 << 20;
    size_t lead = round_up((uintptr_t)items, huge) - (uintptr_t)items;
    if (bytes >= 2 * huge)
        (void)madvise((char *)items + lead, (bytes - lead) / huge * huge, MADV_HUGEPAGE);
}

flashstore_status array_reserve(void *items_address, size_t *capacity, size_t needed,
                                size_t item_bytes)
{
    if (needed <= *capacity)
        return FLASHSTORE_OK;
    size_t grown = max_u64(needed, *capacity + *capacity / 2 + 4);
    void *items;
    memcpy(&items, items_address, sizeof items);
    items = reallocarray(items, grown, item_bytes);
    if (!items)
        return FAIL_NO_MEMORY();
    memcpy(items_address, &items, sizeof items);
    *capacity = grown;
    return FLASHSTORE_OK;
}

size_t array_sort_unique(void *items, size_t count, size_t item_bytes,
                         int (*compare)(const void *, const void *))
{
    if (count > 0)
        qsort(items, count, item_bytes, compare);
    return array_drop_repeats(items, count, item_bytes, compare);
}

int compare_u64(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return first < second ? -1 : first > second;
}
