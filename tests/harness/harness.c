#include "tests/harness/harness.h"

#include <ftw.h>
#include <stdio.h>

void fail_now(const char *what, const char *file, int line)
{
    print_error("%s\n", what);
    _fail(file, line);
    abort();
}

void expect_status(flashstore_status got, flashstore_status expected, const char *words,
                   const char *file, int line)
{
    const char *message = got == FLASHSTORE_OK ? "" : flashstore_error_message();
    if (got == expected && strstr(message, words))
        return;
    print_error("expected %s \"%s\", got %s \"%s\"\n", flashstore_status_name(expected), words,
                flashstore_status_name(got), message);
    fail_now("wrong outcome", file, line);
}

/* SplitMix64. */
uint64_t seeded_next(uint64_t *seed)
{
    uint64_t value = *seed += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

uint64_t seeded_below(uint64_t *seed, uint64_t bound)
{
    return seeded_next(seed) % bound;
}

void seeded_fill(void *buffer, size_t size, uint64_t seed)
{
    seed = seeded_next(&seed);
    /* A copy of a constant size is one store, where a sanitizer would intercept any other. */
    uint8_t *next = buffer;
    for (; size >= sizeof seed; size -= sizeof seed, next += sizeof seed)
        __builtin_memcpy(next, &(uint64_t){seeded_next(&seed)}, sizeof seed);
    if (size)
        memcpy(next, &(uint64_t){seeded_next(&seed)}, size);
}

uint8_t *seeded_bytes(size_t size, uint64_t seed)
{
    uint8_t *bytes = malloc(size ? size : 1);
    require(bytes);
    seeded_fill(bytes, size, seed);
    return bytes;
}

char *scratch_create(const char *parent)
{
    if (!parent)
        parent = getenv("TMPDIR");
    char *folder;
    require(asprintf(&folder, "%s/flashstore-test-XXXXXX", parent ? parent : "/tmp") > 0);
    require(mkdtemp(folder));
    return folder;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void scratch_remove(char *folder)
{
    require(nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0);
    free(folder);
}
