/* What one thread needs to scan, seal or open a step of a batch. All plaintext and all ciphertext
 * pass through its private memory: the cipher never sees a slot. */
#ifndef GPU_HOST_WORKBENCH_H
#define GPU_HOST_WORKBENCH_H

#include <stdatomic.h>

#include "gpu/host/steps.h"

typedef struct workbench workbench;

MUST_CHECK flashstore_status workbench_create(const secret_key *id_key, workbench **created);

/* Wipes it. NULL is fine. */
void workbench_destroy(workbench *self);

MUST_CHECK flashstore_status workbench_scan(workbench *self, const lane_batch *work,
                                            const step *part);

/* `filled` counts the bytes that steps have put in each checksum block, from 0. */
MUST_CHECK flashstore_status workbench_seal(workbench *self, const lane_batch *work,
                                            const step *part, atomic_uint *filled);

MUST_CHECK flashstore_status workbench_open(workbench *self, const lane_batch *work,
                                            const step *part);
MUST_CHECK flashstore_status workbench_seal_blocks(workbench *self, const lane_batch *work,
                                                   const step *part);
MUST_CHECK flashstore_status workbench_open_blocks(workbench *self, const lane_batch *work,
                                                   const step *part);

#endif
