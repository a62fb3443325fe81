#include "tests/libflashstore/live_suite.h"

/* Pre-copy reads the regions while this writes them, on purpose. The thread sanitizer must not see
 * those writes, and so they are not left to memset(), which it intercepts. It sees all others. */
__attribute__((no_sanitize("thread"))) static void scribble(uint8_t *memory, uint8_t value,
                                                            size_t size)
{
    for (volatile uint8_t *next = memory; next < memory + size; next++)
        *next = value;
}

static uint8_t *allocate(size_t size)
{
    return seeded_bytes(size, 0);
}

static void release(uint8_t *memory)
{
    free(memory);
}

static void copy_out(void *copy, const uint8_t *memory, size_t size)
{
    memcpy(copy, memory, size);
}

int main(void)
{
    return run_live_suite(&(place){allocate, release, scribble, copy_out, .is_host = true});
}
