/* Marks: how an engine tells checkpoints where it wrote. */
#ifndef FLASHSTORE_MARK_H
#define FLASHSTORE_MARK_H

#include <flashstore/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct flashstore_range {
    const void *base;
    uint64_t size;
} flashstore_range;

/* Marks memory as written, in every region of this process that holds it and is not simply scanned.
 * Any thread may call it at any time; it does not wait for the stream.
 *
 * Call it after the write is done or queued, and before the next cut. `stream` is the cudaStream_t
 * that the write was queued on; NULL is the default stream, or a write by the CPU. Mark a CUDA
 * graph's writes after each launch, not while it is captured. After a failure the ranges are marked
 * all the same, and stay so until the next cut. */
FLASHSTORE_CHECKED flashstore_status flashstore_mark(const flashstore_range *ranges, size_t count,
                                                     void *stream);

#ifdef __cplusplus
}
#endif

#endif
