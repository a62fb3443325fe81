/* Whose managed memory an address is. No call to the driver names a process, so this is all that
 * keeps another's memory out of our snapshots. */
#ifndef GPU_UVM_MANAGED_RANGES_H
#define GPU_UVM_MANAGED_RANGES_H

#include "gpu/uvm/driver.h"

/* Of every process of the machine. Zeroed, it is empty. */
typedef struct managed_ranges {
    uint64_t *bases;
    uint64_t *sizes;
    size_t count;
    size_t capacity;
} managed_ranges;

/* Replaces the list with the driver's. */
MUST_CHECK flashstore_status managed_ranges_list(managed_ranges *self, const uvm_driver *driver);

void managed_ranges_free(managed_ranges *self);

uint64_t managed_ranges_count_blocks(const managed_ranges *self);

/* FLASHSTORE_INVALID if a byte is in no range, and FLASHSTORE_CONFLICT if one is in two. */
MUST_CHECK flashstore_status managed_ranges_require_once(const managed_ranges *self, uint64_t start,
                                                         uint64_t size);

/* Lists them for one such check. */
MUST_CHECK flashstore_status managed_memory_require_once(const uvm_driver *driver, uint64_t start,
                                                         uint64_t size);

/* The same, and that it is this process that has them. Slower. */
MUST_CHECK flashstore_status managed_memory_require_ours(const uvm_driver *driver, uint64_t start,
                                                         uint64_t size);

#endif
