/* Joins a target to libFuzzer. Given files, the program runs those. Given a folder, it adds its
 * seeds to that corpus; given neither, it keeps one for the length of the run. */
#include "tests/fuzz/fuzz.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/array.h"

enum {
    MOST_SEED_BYTES = 1 << 14
};

static void **allocations;
static size_t allocation_count, allocation_capacity;
static bool is_in_target;
static char corpus[PATH_MAX];
static uint8_t seed[MOST_SEED_BYTES];
static size_t seed_bytes;

void fuzz_fail(const char *what, const char *file, int line)
{
    fprintf(stderr, "%s:%d: not so: %s\nThe last message: %s\n", file, line, what,
            flashstore_error_message());
    abort();
}

void *fuzz_allocate(size_t size)
{
    require_ok(ARRAY_RESERVE(allocations, allocation_capacity, allocation_count + 1));
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): an empty input has no byte */
    void *memory = allocations[allocation_count++] = malloc(size);
    require(memory);
    return memset(memory, 0, size);
}

static fuzz_bytes copy_of(const uint8_t *data, size_t size)
{
    return (fuzz_bytes){memcpy(fuzz_allocate(size), data, size), size};
}

fuzz_bytes fuzz_next_part(fuzz_bytes *rest)
{
    const uint8_t *end = memmem(rest->data, rest->size, NEXT, strlen(NEXT));
    fuzz_bytes part = copy_of(rest->data, end ? (size_t)(end - rest->data) : rest->size);
    size_t used = part.size + (end ? strlen(NEXT) : 0);
    *rest = (fuzz_bytes){rest->data + used, rest->size - used};
    return part;
}

char *fuzz_string(fuzz_bytes bytes)
{
    size_t length = strnlen((const char *)bytes.data, bytes.size);
    return memcpy(fuzz_allocate(length + 1), bytes.data, length);
}

bool fuzz_is_in_target(void)
{
    return is_in_target;
}

bool fuzz_equal(fuzz_bytes bytes, const void *other, size_t size)
{
    return bytes.size == size && memcmp(bytes.data, other, size) == 0;
}

static bool run(const uint8_t *data, size_t size)
{
    is_in_target = true;
    bool accepted = fuzz_one(copy_of(data, size));
    is_in_target = false;
    while (allocation_count > 0)
        free(allocations[--allocation_count]);
    return accepted;
}

static void add_to_seed(const void *bytes, size_t size)
{
    require(size <= sizeof seed - seed_bytes);
    memcpy(seed + seed_bytes, bytes, size);
    seed_bytes += size;
}

void fuzz_seed_part(const void *bytes, size_t size)
{
    add_to_seed(bytes, size);
    add_to_seed(NEXT, strlen(NEXT));
}

void fuzz_seed(const void *bytes, size_t size)
{
    static unsigned count;
    add_to_seed(bytes, size);
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/seed-%u", corpus, ++count);
    FILE *file = fopen(path, "we");
    require(file && fwrite(seed, 1, seed_bytes, file) == seed_bytes && fclose(file) == 0);
    if (!run(seed, seed_bytes))
        fuzz_fail("the parser accepts this seed", path, 1);
    seed_bytes = 0;
}

void fuzz_seed_text(const char *text)
{
    fuzz_seed(text, strlen(text));
}

static void remove_corpus(void)
{
    DIR *folder = opendir(corpus);
    require(folder);
    for (struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(corpus);
}

static void add_temporary_corpus(int *count, char ***arguments)
{
    static char *longer[64];
    const char *parent = getenv("TMPDIR");
    snprintf(corpus, sizeof corpus, "%s/flashstore-fuzz-XXXXXX", parent ? parent : "/tmp");
    require((size_t)*count + 1 < COUNT_OF(longer) && mkdtemp(corpus));
    atexit(remove_corpus);
    memcpy(longer, *arguments, (size_t)*count * sizeof *longer);
    longer[(*count)++] = corpus;
    *arguments = longer;
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    const char *last = (*arguments)[*count - 1];
    struct stat about;
    if (*count == 1 || *last == '-')
        add_temporary_corpus(count, arguments);
    else if (stat(last, &about) == 0 && S_ISDIR(about.st_mode))
        snprintf(corpus, sizeof corpus, "%s", last);
    if (*corpus)
        fuzz_make_seeds();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run(data, size);
    return 0;
}
