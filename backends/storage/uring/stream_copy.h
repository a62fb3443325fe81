/* Copies memory past the processor's caches. */
#ifndef BACKENDS_STORAGE_URING_STREAM_COPY_H
#define BACKENDS_STORAGE_URING_STREAM_COPY_H

#include <stddef.h>

/* As memcpy(), for bytes that the processor will not read soon. It neither fetches the lines that
 * it overwrites nor evicts others for them. */
void stream_copy(void *to, const void *from, size_t size);

#endif
