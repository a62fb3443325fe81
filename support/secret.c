#include "support/secret.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>

flashstore_status random_fill(void *buffer, size_t size)
{
    for (size_t filled = 0; filled < size;) {
        ssize_t got = getrandom((char *)buffer + filled, size - filled, 0);
        if (got < 0 && errno != EINTR)
            return fail_errno(errno, "cannot get random bytes");
        filled += got > 0 ? (size_t)got : 0;
    }
    return FLASHSTORE_OK;
}

void *secret_allocate(size_t size)
{
    void *secret = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (secret == MAP_FAILED)
        return NULL;
    /* Sandboxes refuse some advice, which is no reason to refuse to work in them. */
    (void)madvise(secret, size, MADV_DONTDUMP);
    (void)madvise(secret, size, MADV_WIPEONFORK);
    return secret;
}

void secret_free(void *secret, size_t size)
{
    if (!secret)
        return;
    secret_wipe(secret, size);
    munmap(secret, size);
}

void secret_wipe(void *secret, size_t size)
{
    explicit_bzero(secret, size);
}

bool secret_equal(const void *a, const void *b, size_t size)
{
    const volatile uint8_t *x = a, *y = b;
    uint8_t difference = 0;
    for (size_t i = 0; i < size; i++)
        difference |= x[i] ^ y[i];
    return difference == 0;
}
