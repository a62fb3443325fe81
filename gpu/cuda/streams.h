/* Ordering with the application's streams, and small errands that belong to no lane. These are
 * functions of device.h. */
#ifndef GPU_CUDA_STREAMS_H
#define GPU_CUDA_STREAMS_H

#include "gpu/cuda/device_state.h"

MUST_CHECK flashstore_status cuda_follow(device *base, void *stream);
MUST_CHECK flashstore_status cuda_catch_up(device *base);
MUST_CHECK flashstore_status cuda_fetch(device *base, uint64_t address, size_t size, void *copy,
                                        bool clear);
MUST_CHECK flashstore_status cuda_mark_set(device *base, void *stream, stream_mark **mark);
void cuda_mark_free(device *base, stream_mark *mark);

/* Makes a stream of the application's wait for one of this GPU's events. */
MUST_CHECK flashstore_status cuda_make_wait(const cuda_device *self, CUstream stream,
                                            CUevent event);

#endif
