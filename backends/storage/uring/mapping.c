#include "backends/storage/uring/mapping.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/array.h"
#include "support/clock.h"

enum {
    MAX_MAPPINGS = 256,
    FAULT_AROUND_BYTES = 64 << 10 /* what the kernel maps for one fault of a read */
};

/* The handler reads these without the lock. */
typedef struct guard {
    uint8_t *_Atomic start;
    atomic_size_t size;
    atomic_bool has_faulted;
    bool is_taken;
} guard;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static guard guards[MAX_MAPPINGS];
static size_t taken_count;
static bool is_installed;
static struct sigaction previous;

static void pass_on(int number, siginfo_t *info, void *context)
{
    bool was_sent = info->si_code <= 0;
    if (previous.sa_handler == SIG_IGN && was_sent)
        return;
    if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
        sigaction(SIGBUS, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        /* A fault happens again by itself. */
        if (was_sent)
            (void)raise(SIGBUS);
        return;
    }
    if ((unsigned)previous.sa_flags & SA_RESETHAND)
        sigaction(SIGBUS, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (previous.sa_flags & SA_SIGINFO)
        previous.sa_sigaction(number, info, context);
    else
        previous.sa_handler(number);
}

/* Puts zeros in the place of the mapping that has the address, so that its user can go on. */
static bool replace_mapping(const void *address)
{
    for (guard *each = guards; each < guards + MAX_MAPPINGS; each++) {
        uint8_t *start = each->start;
        size_t size = each->size;
        /* A guard that changes meanwhile is another thread's, since the faulting thread is here. */
        if (start && (uintptr_t)address - (uintptr_t)start < size && start == each->start) {
            each->has_faulted = true;
            return mmap(start, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start;
        }
    }
    return false;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    int error = errno;
    if (info->si_code <= 0 || !replace_mapping(info->si_addr))
        pass_on(number, info, context);
    errno = error;
}

static bool is_in_front(void)
{
    struct sigaction current;
    return sigaction(SIGBUS, NULL, &current) == 0 && current.sa_sigaction == on_bus_error;
}

/* A handler that the application has put in front of ours may pass signals on to it. Installing
 * ours again would make a loop of the two, so nothing is mapped until that one has gone. */
static bool install_handler(void)
{
    struct sigaction current, replaced;
    if (sigaction(SIGBUS, NULL, &current) != 0)
        return false;
    /* The application may also have put back ours, which it saw during an earlier read. */
    if (current.sa_sigaction == on_bus_error)
        return is_installed = true;
    if (is_installed && current.sa_handler != SIG_DFL && current.sa_handler != SIG_IGN)
        return false;
    previous = current;
    struct sigaction own = {.sa_sigaction = on_bus_error,
                            .sa_mask = current.sa_mask,
                            .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART |
                                        (current.sa_flags & SA_NODEFER)};
    is_installed = sigaction(SIGBUS, &own, &replaced) == 0;
    /* Another thread may have installed one just now. */
    if (is_installed && replaced.sa_handler != current.sa_handler)
        previous = replaced;
    return is_installed;
}

static guard *take_guard(void)
{
    /* In a forked child, a thread that is gone may hold the lock. */
    if (!mutex_lock_within(&lock, MILLISECOND_NS))
        return NULL;
    guard *taken = NULL;
    if (taken_count < MAX_MAPPINGS && install_handler()) {
        for (taken = guards; taken->is_taken;)
            taken++;
        taken->is_taken = true;
        taken->has_faulted = false;
        taken_count++;
    }
    pthread_mutex_unlock(&lock);
    return taken;
}

static void give_guard(guard *taken)
{
    pthread_mutex_lock(&lock);
    taken->is_taken = false;
    if (--taken_count == 0 && is_in_front())
        is_installed = sigaction(SIGBUS, &previous, NULL) != 0;
    pthread_mutex_unlock(&lock);
}

bool mapping_open(int file, uint64_t start, uint64_t end, bool writes, file_mapping *mapping)
{
    const char *setting = getenv("FLASHSTORE_MAPPED_IO");
    if ((setting && strcmp(setting, "0") == 0) || !(mapping->guard = take_guard()))
        return false;
    mapping->offset = start - start % (uint64_t)getpagesize();
    mapping->end = end;
    size_t size = end - mapping->offset;
    uint8_t *bytes = mmap(NULL, size, PROT_READ | (writes ? PROT_WRITE : 0), MAP_SHARED, file,
                          (off_t)mapping->offset);
    if (bytes == MAP_FAILED) {
        give_guard(mapping->guard);
        return false;
    }
    /* This keeps the kernel from moving each page to its active list, which halves the rate. */
    (void)madvise(bytes, size, MADV_SEQUENTIAL);
    mapping->guard->size = size;
    mapping->guard->start = bytes;
    mapping->bytes = bytes;
    return true;
}

/* A write's fault would map only its own page, and a prefetch none at all. */
uint8_t *mapping_reach(const file_mapping *mapping, uint64_t offset, size_t size)
{
    uint8_t *start = mapping->bytes + (offset - mapping->offset);
    for (size_t at = 0; at < size;
         at += FAULT_AROUND_BYTES - (uintptr_t)(start + at) % FAULT_AROUND_BYTES)
        (void)((const volatile uint8_t *)start)[at];
    return start;
}

bool mapping_close(const file_mapping *mapping)
{
    guard *own = mapping->guard;
    bool is_whole = !own->has_faulted;
    uint8_t *start = atomic_exchange(&own->start, NULL);
    /* munmap() would hold up every other thread's mmap() while it clears the pages. */
    (void)madvise(start, own->size, MADV_DONTNEED);
    munmap(start, own->size);
    give_guard(own);
    return is_whole;
}
