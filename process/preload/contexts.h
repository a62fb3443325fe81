/* The program's contexts. Thread-safe. */
#ifndef PROCESS_PRELOAD_CONTEXTS_H
#define PROCESS_PRELOAD_CONTEXTS_H

#include "process/cuda_driver.h"

/* For those that are not a GPU's primary context. Adding fails if there are too many. */
bool contexts_add(CUcontext context);
void contexts_remove(CUcontext context);

/* Whether this thread's context is a primary one, and of which GPU. */
bool contexts_current_is_primary(CUdevice *gpu);

bool contexts_primary_is_active(CUdevice gpu);

/* These wait for the work that is queued: in a GPU's primary context, or in every context. */
CUresult contexts_wait_for_gpu(CUdevice gpu);
CUresult contexts_wait_for_all(void);

#endif
