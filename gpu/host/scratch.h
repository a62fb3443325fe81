/* One thread's scratch memory for scanning, sealing or opening a step of a batch. All plaintext and
 * all ciphertext pass through this private memory: the cipher never sees a slot. */
#ifndef GPU_HOST_SCRATCH_H
#define GPU_HOST_SCRATCH_H

#include <stdatomic.h>

#include "gpu/host/steps.h"

typedef struct host_scratch host_scratch;

MUST_CHECK flashstore_status host_scratch_create(const secret_key *id_key, host_scratch **created);

/* Wipes it. NULL is fine. */
void host_scratch_destroy(host_scratch *self);

MUST_CHECK flashstore_status host_scratch_scan(host_scratch *self, const lane_batch *work,
                                               const step *part);

/* `filled` counts the bytes that steps have put in each checksum block, from 0. */
MUST_CHECK flashstore_status host_scratch_seal(host_scratch *self, const lane_batch *work,
                                               const step *part, atomic_uint *filled);

MUST_CHECK flashstore_status host_scratch_open(host_scratch *self, const lane_batch *work,
                                               const step *part);

/* `output_bytes` counts the bytes that steps have put in the output, from 0. */
MUST_CHECK flashstore_status host_scratch_encode(host_scratch *self, const lane_batch *work,
                                                 const step *part, atomic_uint *output_bytes);

MUST_CHECK flashstore_status host_scratch_decode(host_scratch *self, const lane_batch *work,
                                                 const step *part);
MUST_CHECK flashstore_status host_scratch_seal_blocks(host_scratch *self, const lane_batch *work,
                                                      const step *part);
MUST_CHECK flashstore_status host_scratch_open_blocks(host_scratch *self, const lane_batch *work,
                                                      const step *part);

#endif
