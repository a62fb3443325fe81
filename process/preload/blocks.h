/* The GPU memory that this library has taken over: physical blocks that the supervisor can map too,
 * and the program's mappings of them. The program knows a block by a handle of ours, which stays
 * the same when the driver's changes.
 *
 * Hold the lock for every other call here. */
#ifndef PROCESS_PRELOAD_BLOCKS_H
#define PROCESS_PRELOAD_BLOCKS_H

#include <stdint.h>

#include "process/cuda_driver.h"

typedef struct block {
    struct block *next; /* in order of id */
    uint64_t id;
    size_t size;
    CUdevice gpu;
    bool is_for_rdma;
    CUmemGenericAllocationHandle memory; /* the driver's handle, while it is attached */
    bool is_attached;
    bool is_lent;
    bool is_exported; /* by the program */
    int references;   /* the program's handles and mappings */
} block;

/* A bit for each GPU. */
typedef struct gpu_access {
    uint64_t readers;
    uint64_t writers;
} gpu_access;

typedef struct mapping {
    struct mapping *next;
    CUdeviceptr address;
    size_t size;
    size_t offset;
    block *block;
    gpu_access access;
    bool is_mapped;
    bool is_plain;   /* it stands for a cuMemAlloc(), so its addresses are ours to free */
    bool is_retired; /* the program has freed it during a stream capture */
} mapping;

extern block *blocks;
extern mapping *mappings;

void blocks_lock(void);
void blocks_unlock(void);

/* The block has one reference. */
CUresult block_create(CUdevice gpu, size_t size, bool is_for_rdma, block **created);

void block_release(block *released);

/* NULL if the handle is the driver's own. */
block *block_of_handle(CUmemGenericAllocationHandle handle);

/* Maps a block as `wanted` says, and keeps a copy of that. */
CUresult mapping_create(const mapping *wanted);

/* NULL if none contains the address. */
mapping *mapping_at(CUdeviceptr address);

/* Tells the driver of the mapping's `access`. */
CUresult mapping_grant_access(const mapping *granted);

/* For one that the driver has unmapped. */
void mapping_forget(mapping *forgotten);

/* Takes all blocks out of the driver's sight. It goes as far as it can. */
CUresult blocks_detach(void);

/* Puts back what blocks_detach() took of one block. */
CUresult block_attach(block *attached, int descriptor);

#endif
