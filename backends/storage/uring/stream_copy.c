#include "backends/storage/uring/stream_copy.h"

#include <stdint.h>
#include <string.h>

#include "support/array.h"

#ifdef __x86_64__
#include <emmintrin.h>

enum {
    LINE_BYTES = 64,
    /* The processor's own prefetching stops at the end of each page. */
    AHEAD_BYTES = 8192
};

static void copy_line(uint8_t *to, const uint8_t *from)
{
    for (size_t i = 0; i < LINE_BYTES; i += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + i), _mm_loadu_si128((const __m128i *)(from + i)));
}

void stream_copy(void *to, const void *from, size_t size)
{
    uint8_t *out = to;
    const uint8_t *in = from;
    size_t done = min_u64(size, -(uintptr_t)to % LINE_BYTES);
    memcpy(out, in, done);
    for (; size - done >= LINE_BYTES; done += LINE_BYTES) {
        __builtin_prefetch(in + min_u64(done + AHEAD_BYTES, size), 0, 2);
        copy_line(out + done, in + done);
    }
    memcpy(out + done, in + done, size - done);
    _mm_sfence();
}
#else
/* Arm's cores notice a run of whole lines by themselves. */
void stream_copy(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}
#endif
