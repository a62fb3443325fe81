#include "support/secret.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/array.h"

/* Signed, since the program can lock our pages too, with mlockall(). */
static _Atomic int64_t locked_bytes;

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

static void *map_secret(size_t size)
{
    void *secret = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (secret == MAP_FAILED)
        return NULL;
    /* Some sandboxes refuse this advice, and the library must still work in them. */
    (void)madvise(secret, size, MADV_DONTDUMP);
    (void)madvise(secret, size, MADV_WIPEONFORK);
    return secret;
}

static int64_t mapped_bytes(size_t size)
{
    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    return (int64_t)(divide_up(size, page_bytes) * page_bytes);
}

/* A refusal to lock is not a failure: the limit is often small, and many machines have no swap. */
static void *allocate_locked(size_t size, int64_t max_bytes)
{
    void *secret = map_secret(size);
    if (!secret)
        return NULL;
    int64_t bytes = mapped_bytes(size);
    if (atomic_fetch_add(&locked_bytes, bytes) + bytes > max_bytes ||
        mlock2(secret, size, MLOCK_ONFAULT) != 0)
        locked_bytes -= bytes;
    return secret;
}

void *secret_allocate(size_t size)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return allocate_locked(size, (int64_t)(limit.rlim_cur / 2));
}

void *secret_allocate_keys(size_t size)
{
    return allocate_locked(size, INT64_MAX);
}

/* POSIX requires msync() to refuse to invalidate locked pages. */
static bool is_locked(void *secret, size_t size)
{
    return msync(secret, size, MS_INVALIDATE) != 0 && errno == EBUSY;
}

/* Large secrets are often hardly touched. Wiping a page that is not in memory would only have the
 * kernel allocate it. */
static void wipe_resident_pages(uint8_t *secret, size_t size)
{
    unsigned char resident[256];
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE), pages = divide_up(size, page_bytes);
    for (size_t first = 0; first < pages; first += sizeof resident) {
        size_t count = min_u64(pages - first, sizeof resident);
        bool is_known = mincore(secret + first * page_bytes, count * page_bytes, resident) == 0;
        for (size_t i = 0; i < count; i++)
            if (!is_known || resident[i] & 1)
                secret_wipe(secret + (first + i) * page_bytes, page_bytes);
    }
}

void secret_free(void *secret, size_t size)
{
    if (!secret)
        return;
    int error = errno;
    wipe_resident_pages(secret, size);
    if (is_locked(secret, size))
        locked_bytes -= mapped_bytes(size);
    munmap(secret, size);
    errno = error;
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
