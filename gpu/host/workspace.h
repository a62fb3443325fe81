/* What one thread needs to scan, seal or open a step of a batch. All plaintext and all ciphertext
 * pass through its private memory: the cipher never sees a slot. */
#ifndef GPU_HOST_WORKSPACE_H
#define GPU_HOST_WORKSPACE_H

#include <stdatomic.h>

#include "gpu/host/steps.h"

typedef struct workspace workspace;

MUST_CHECK flashstore_status workspace_create(const secret_key *id_key, workspace **created);

/* Wipes it. NULL is fine. */
void workspace_destroy(workspace *self);

MUST_CHECK flashstore_status workspace_scan(workspace *self, const batch *work, const step *part);

/* `filled` counts the bytes that steps have put in each checksum block, from 0. */
MUST_CHECK flashstore_status workspace_seal(workspace *self, const batch *work, const step *part,
                                            atomic_uint *filled);

MUST_CHECK flashstore_status workspace_open(workspace *self, const batch *work, const step *part);

#endif
