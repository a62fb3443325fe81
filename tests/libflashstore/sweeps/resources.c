#include "tests/libflashstore/sweeps/resources.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/array.h"
#include "tests/libflashstore/sweeps/failure.h"

#define WRAPPED(function) __typeof__(function) __real_##function, __wrap_##function

WRAPPED(asprintf);
WRAPPED(calloc);
WRAPPED(eventfd);
WRAPPED(free);
WRAPPED(malloc);
WRAPPED(mmap);
WRAPPED(munmap);
WRAPPED(pthread_create);
WRAPPED(pthread_join);
WRAPPED(realloc);
WRAPPED(reallocarray);
WRAPPED(strdup);
WRAPPED(tsearch);

enum {
    MOST_DESCRIPTORS = 64
};

/* A set, since the C library also makes blocks that are freed here. */
static void *known_blocks;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_long blocks, mapped_pages, threads;

static bool is_refused(void)
{
    if (fate_of(CALL_ALLOCATE, NULL) == CALL_GOES_WELL)
        return false;
    errno = ENOMEM;
    return true;
}

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void *noted(void *block)
{
    pthread_mutex_lock(&lock);
    blocks += block && __real_tsearch(block, &known_blocks, compare_addresses);
    pthread_mutex_unlock(&lock);
    return block;
}

static void *forgotten(void *block)
{
    pthread_mutex_lock(&lock);
    blocks -= block && tdelete(block, &known_blocks, compare_addresses);
    pthread_mutex_unlock(&lock);
    return block;
}

void *__wrap_malloc(size_t size)
{
    return is_refused() ? NULL : noted(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size)
{
    return is_refused() ? NULL : noted(__real_calloc(count, size));
}

void *__wrap_realloc(void *block, size_t size)
{
    return is_refused() ? NULL : noted(__real_realloc(forgotten(block), size));
}

void *__wrap_reallocarray(void *block, size_t count, size_t size)
{
    return is_refused() ? NULL : noted(__real_reallocarray(forgotten(block), count, size));
}

char *__wrap_strdup(const char *text)
{
    return is_refused() ? NULL : noted(__real_strdup(text));
}

int __wrap_asprintf(char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = is_refused() ? -1 : vasprintf(text, format, arguments);
    va_end(arguments);
    noted(length < 0 ? NULL : *text);
    return length;
}

void *__wrap_tsearch(const void *key, void **tree, int (*compare)(const void *, const void *))
{
    return !tfind(key, tree, compare) && is_refused() ? NULL : __real_tsearch(key, tree, compare);
}

void __wrap_free(void *block)
{
    __real_free(forgotten(block));
}

static long pages_in(size_t size)
{
    return (long)divide_up(size, (uint64_t)getpagesize());
}

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset)
{
    void *mapped =
        is_refused() ? MAP_FAILED : __real_mmap(address, size, protection, flags, file, offset);
    mapped_pages += mapped == MAP_FAILED ? 0 : pages_in(size);
    return mapped;
}

int __wrap_munmap(void *address, size_t size)
{
    mapped_pages -= pages_in(size);
    return __real_munmap(address, size);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    int error = is_refused() ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);
    threads += !error;
    return error;
}

int __wrap_pthread_join(pthread_t thread, void **result)
{
    threads--;
    return __real_pthread_join(thread, result);
}

int __wrap_eventfd(unsigned count, int flags)
{
    return is_refused() ? -1 : __real_eventfd(count, flags);
}

resources resources_held(void)
{
    resources held = {.blocks = blocks, .mapped_pages = mapped_pages, .threads = threads};
    for (int file = 0; file < MOST_DESCRIPTORS; file++)
        held.descriptors += fcntl(file, F_GETFD) >= 0;
    return held;
}
