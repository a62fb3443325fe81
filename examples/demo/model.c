#include "model.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memory.h"
#include "stop.h"

#define GENERATED_BYTES ((size_t)128 << 20)
#define CACHE_BYTES ((size_t)64 << 20)
#define SCRIBBLE_BYTES 4096
#define CHANGE_STRIDE_BYTES ((size_t)100 << 16)

static void add_tensor(model *self, const char *name, size_t offset, size_t size)
{
    self->tensors = reallocarray(self->tensors, self->tensor_count + 1, sizeof *self->tensors);
    char *copy = strdup(name);
    if (!self->tensors || !copy)
        stop("out of memory");
    self->tensors[self->tensor_count++] =
        (tensor){copy, size, self->bytes + offset, memory_allocate(size)};
}

/* A safetensors file is the length of a JSON header, in 8 bytes, then the header, then the data.
 * Adds nothing if the file does not start so. */
static void add_safetensors(model *self, const char *path)
{
    uint64_t header_bytes;
    if (self->size < sizeof header_bytes)
        return;
    memcpy(&header_bytes, self->bytes, sizeof header_bytes);
    if (header_bytes > self->size - sizeof header_bytes)
        return;
    json_t *header = json_loadb((char *)self->bytes + sizeof header_bytes, header_bytes, 0, NULL);
    size_t data_offset = sizeof header_bytes + header_bytes;

    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry)
    {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        json_int_t start, end;
        if (json_unpack(entry, "{s[II]}", "data_offsets", &start, &end) != 0 || start < 0 ||
            end < start || (size_t)end > self->size - data_offset)
            stop("%s is cut short or damaged: a tensor lies outside it", path);
        add_tensor(self, name, data_offset + (size_t)start, (size_t)(end - start));
    }
    json_decref(header);
}

static model map(int file, size_t size, int flags)
{
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | flags, file, 0);
    if (bytes == MAP_FAILED)
        stop("cannot map the weights: %m");
    return (model){.bytes = bytes, .size = size};
}

model model_read(const char *path)
{
    struct stat about;
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 || fstat(file, &about) != 0)
        stop("%s: %m", path);
    if (!S_ISREG(about.st_mode) || about.st_size == 0)
        stop("%s is empty, or not a file", path);
    model self = map(file, (size_t)about.st_size, 0);
    close(file);
    add_safetensors(&self, path);
    if (self.tensor_count == 0)
        add_tensor(&self, "file", 0, self.size);
    return self;
}

static void fill_randomly(int32_t *words, size_t size, unsigned short seed[3])
{
    for (size_t i = 0; i < size / sizeof *words; i++)
        words[i] = (int32_t)jrand48(seed);
}

static model generate(const char *name, size_t size, unsigned short seed[3])
{
    model self = map(-1, size, MAP_ANONYMOUS);
    fill_randomly((int32_t *)self.bytes, size, seed);
    add_tensor(&self, name, 0, size);
    return self;
}

model model_generate(void)
{
    return generate("generated", GENERATED_BYTES, (unsigned short[]){1, 2, 3});
}

model model_generate_cache(void)
{
    return generate("the KV cache", CACHE_BYTES, (unsigned short[]){4, 5, 6});
}

void model_close(model *self)
{
    for (size_t i = 0; i < self->tensor_count; i++) {
        free(self->tensors[i].name);
        memory_free(self->tensors[i].loaded);
    }
    free(self->tensors);
    munmap(self->bytes, self->size);
}

void model_load(const model *self)
{
    for (size_t i = 0; i < self->tensor_count; i++)
        memory_copy(self->tensors[i].loaded, self->tensors[i].expected, self->tensors[i].size);
}

size_t model_change(model *self)
{
    size_t changed = 0, offset = 0;
    for (size_t i = 0; i < self->tensor_count; i++) {
        const tensor *each = &self->tensors[i];
        for (; offset < each->size; offset += CHANGE_STRIDE_BYTES, changed++)
            each->expected[offset] ^= 1;
        offset -= each->size;
    }
    return changed;
}

void model_scribble(const model *self)
{
    static unsigned short seed[3] = {7, 8, 9};
    int32_t words[SCRIBBLE_BYTES / sizeof(int32_t)];
    fill_randomly(words, sizeof words, seed);
    size_t offset = (size_t)nrand48(seed) % (self->tensors[0].size - sizeof words);
    memory_copy(self->tensors[0].loaded + offset, words, sizeof words);
}

void model_expect_loaded(model *self)
{
    for (size_t i = 0; i < self->tensor_count; i++)
        memory_copy(self->tensors[i].expected, self->tensors[i].loaded, self->tensors[i].size);
}

void model_unload(model *self)
{
    for (size_t i = 0; i < self->tensor_count; i++) {
        memory_free(self->tensors[i].loaded);
        self->tensors[i].loaded = memory_allocate(self->tensors[i].size);
    }
}

void model_compare(const model *self)
{
    static uint8_t piece[4 << 20];
    for (size_t i = 0; i < self->tensor_count; i++) {
        const tensor *each = &self->tensors[i];
        for (size_t offset = 0; offset < each->size; offset += sizeof piece) {
            size_t size = each->size - offset < sizeof piece ? each->size - offset : sizeof piece;
            memory_copy(piece, each->loaded + offset, size);
            if (memcmp(piece, each->expected + offset, size) != 0)
                stop("the tensor %s differs from what was saved", each->name);
        }
    }
}
