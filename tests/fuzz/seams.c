/* What the linker puts in place of a few functions, in every target. */
#include "tests/fuzz/fuzz.h"

/* From the heap, where AddressSanitizer sees an overrun. */
void *__wrap_secret_allocate(size_t size)
{
    return calloc(1, size);
}

void __wrap_secret_free(void *secret, size_t size)
{
    (void)size;
    free(secret);
}

/* So that a run can be repeated. */
flashstore_status __wrap_random_fill(void *buffer, size_t size)
{
    memset(buffer, 'r', size);
    return FLASHSTORE_OK;
}

int __wrap_socket(void)
{
    fuzz_fail("a fuzzer opens no socket", __FILE__, __LINE__);
}
