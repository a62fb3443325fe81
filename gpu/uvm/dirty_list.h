/* The blocks that the driver has marked as written, in every process of the machine. For one thread
 * at a time. */
#ifndef GPU_UVM_DIRTY_LIST_H
#define GPU_UVM_DIRTY_LIST_H

#include "gpu/uvm/managed_ranges.h"

/* Zeroed, it is empty. */
typedef struct dirty_list {
    /* The driver then keeps a lock for ever, on which protecting or ending tracking would hang. */
    bool has_overflowed;
    /* The rest is the list's. */
    managed_ranges ranges;
    uint64_t *addresses; /* in rising order */
    size_t count;
    size_t capacity;
} dirty_list;

static inline uint64_t block_of(const void *address)
{
    return (uintptr_t)address / UVM_BLOCK_BYTES;
}

/* Makes room for all the blocks of the machine, and for many that are allocated later. */
MUST_CHECK flashstore_status dirty_list_size(dirty_list *self, const uvm_driver *driver);

/* Soon after it was sized. It erases no mark. */
MUST_CHECK flashstore_status dirty_list_fill(dirty_list *self, const uvm_driver *driver);

/* That a mark for this address was, when the list was sized, only one process's to make. */
MUST_CHECK flashstore_status dirty_list_require_sole(const dirty_list *self, const void *address);

bool dirty_list_has(const dirty_list *self, const void *address);

/* Makes `bitmap` tell which of `count` blocks are listed. */
void dirty_list_copy(const dirty_list *self, uint64_t first_block, uint64_t count,
                     uint64_t *bitmap);

void dirty_list_free(dirty_list *self);

#endif
