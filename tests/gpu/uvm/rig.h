/* A client of the simulated driver, whose witness is its first block. */
#ifndef TESTS_GPU_UVM_RIG_H
#define TESTS_GPU_UVM_RIG_H

#include "libflashstore/checkpoint/uvm_client.h"
#include "tests/gpu/uvm/simulated_driver.h"

enum {
    BOTH_USES = FLASHSTORE_UVM_DIRTY | FLASHSTORE_UVM_CIPHERTEXT
};

/* A lineage with one region, "data". */
typedef struct subject {
    fixture *test;
    const char *name;
    flashstore_lineage *lineage;
    uint8_t *data;
    size_t size;
} subject;

static inline uint8_t *block_at(size_t number)
{
    return simulated.memory + number * BLOCK;
}

flashstore_uvm_options simulated_options(void);

/* Starts the driver, on a machine with one GPU, and opens a client. */
flashstore_uvm *start_client(void);

/* Closes it, and stops the driver. */
void stop_client(flashstore_uvm *uvm);

subject open_subject(fixture *test, flashstore_uvm *uvm, const char *name, uint8_t *data,
                     size_t size, uint32_t uses);

/* Saves, checks that the snapshot has what the memory does, and returns the bytes scanned. */
uint64_t save_exactly(const subject *saved);

bool fell_back(const subject *saved);

void wait_until_ready(const flashstore_checkpoint *checkpoint);

#endif
