#include "export/layout.h"

#include "array.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define MAX_BYTES (UINT64_C(1) << 52) /* a double holds every integer up to this */

typedef struct element_type {
    const char *in_pytorch;
    const char *in_safetensors;
    uint64_t bytes;
} element_type;

/* The widest come first in the file, so that each tensor is aligned. */
static const element_type types[] = {{"float64", "F64", 8},
                                     {"int64", "I64", 8},
                                     {"uint64", "U64", 8},
                                     {"complex64", "C64", 8},
                                     {"float32", "F32", 4},
                                     {"int32", "I32", 4},
                                     {"uint32", "U32", 4},
                                     {"bfloat16", "BF16", 2},
                                     {"float16", "F16", 2},
                                     {"int16", "I16", 2},
                                     {"uint16", "U16", 2},
                                     {"int8", "I8", 1},
                                     {"uint8", "U8", 1},
                                     {"bool", "BOOL", 1},
                                     {"float8_e4m3fn", "F8_E4M3", 1},
                                     {"float8_e5m2", "F8_E5M2", 1},
                                     {"float8_e8m0fnu", "F8_E8M0", 1},
                                     {"float8_e4m3fnuz", "F8_E4M3FNUZ", 1},
                                     {"float8_e5m2fnuz", "F8_E5M2FNUZ", 1}};

typedef struct axes {
    size_t count;
    uint64_t items[MAX_AXES];
} axes;

static bool read_count(const json_t *number, uint64_t limit, uint64_t *count)
{
    double value = json_real_value(number);
    *count = value >= 0 && value <= (double)limit ? (uint64_t)value : 0;
    return json_is_real(number) && (double)*count == value;
}

static bool read_axes(const json_t *numbers, axes *read)
{
    read->count = json_array_size(numbers);
    bool is_valid = json_is_array(numbers) && read->count <= MAX_AXES;
    for (size_t i = 0; is_valid && i < read->count; i++)
        is_valid = read_count(json_array_get(numbers, i), MAX_BYTES, &read->items[i]);
    return is_valid;
}

static bool count_bytes(const axes *shape, uint64_t element_bytes, uint64_t *bytes)
{
    *bytes = element_bytes;
    for (size_t i = 0; i < shape->count; i++)
        if (__builtin_mul_overflow(*bytes, shape->items[i], bytes) || *bytes > MAX_BYTES)
            return false;
    return true;
}

/* `shard->start` is the tensor's at first. Returns false unless the shard lies within `shape`. */
static bool place_shard(const json_t *fields, const axes *shape, uint64_t element_bytes,
                        placed_shard *shard)
{
    uint64_t rank;
    axes offsets = {.count = shape->count}, sizes;
    const json_t *given_offsets = json_array_get(fields, 2);
    shard->region = json_string_value(json_array_get(fields, 1));
    if (!shard->region || !read_count(json_array_get(fields, 0), FLASHSTORE_MAX_RANKS, &rank) ||
        !(json_is_null(given_offsets) || read_axes(given_offsets, &offsets)) ||
        !read_axes(json_array_get(fields, 3), &sizes) || offsets.count != shape->count ||
        sizes.count != shape->count || !count_bytes(&sizes, element_bytes, &shard->size))
        return false;
    shard->rank = (uint32_t)rank;
    shard->run_bytes = element_bytes;
    shard->axis_count = shape->count;
    uint64_t stride = element_bytes;
    for (size_t i = shape->count; shard->size > 0 && i-- > 0; stride *= shape->items[i]) {
        if (offsets.items[i] + sizes.items[i] > shape->items[i])
            return false;
        shard->start += offsets.items[i] * stride;
        shard->lengths[i] = sizes.items[i];
        shard->strides[i] = stride;
        if (shard->axis_count == i + 1 && shard->run_bytes == stride) {
            shard->run_bytes *= sizes.items[i];
            shard->axis_count = i;
        }
    }
    return true;
}

static flashstore_status fail_described(const char *name)
{
    return FAIL(FLASHSTORE_INVALID,
                "the shape of \"%s\" and its shards do not agree, or have over %d axes", name,
                MAX_AXES);
}

/* Offsets count from the end of the header until that is known. */
static flashstore_status add_tensor(const char *name, const json_t *tensor,
                                    const element_type *type, json_t *header, file_layout *layout)
{
    axes shape;
    uint64_t start = layout->file_bytes, bytes, covered = 0;
    if (!read_axes(json_object_get(tensor, "shape"), &shape) ||
        !count_bytes(&shape, type->bytes, &bytes) || start + bytes > MAX_BYTES)
        return fail_described(name);
    const json_t *shards = json_object_get(tensor, "shards");
    for (size_t i = 0; i < json_array_size(shards) && covered <= bytes; i++) {
        placed_shard shard = {.start = start};
        if (!place_shard(json_array_get(shards, i), &shape, type->bytes, &shard))
            return fail_described(name);
        covered += shard.size;
        if (shard.size == 0)
            continue;
        placed_shard *grown = array_reserve_one(layout->shards, layout->shard_count,
                                                &layout->shard_capacity, sizeof shard);
        if (!grown)
            return FAIL_NO_MEMORY();
        layout->shards = grown;
        layout->shards[layout->shard_count++] = shard;
    }
    if (covered != bytes)
        return fail_described(name);
    layout->file_bytes += bytes;
    json_t *lengths = json_array();
    for (size_t i = 0; i < shape.count; i++)
        json_array_append_new(lengths, json_integer((json_int_t)shape.items[i]));
    json_object_set_new(header, name,
                        json_pack("{sssos[II]}", "dtype", type->in_safetensors, "shape", lengths,
                                  "data_offsets", (json_int_t)start,
                                  (json_int_t)layout->file_bytes));
    return FLASHSTORE_OK;
}

static flashstore_status find_type(const char *name, const json_t *tensor,
                                   const element_type **found)
{
    const char *dtype = json_string_value(json_object_get(tensor, "dtype"));
    for (*found = types; dtype && *found < types + sizeof types / sizeof *types; ++*found)
        if (strcmp(dtype, (*found)->in_pytorch) == 0)
            return FLASHSTORE_OK;
    return FAIL(
        FLASHSTORE_UNSUPPORTED,
        "\"%s\" is %s, which safetensors cannot hold: choose another part with --select, or "
        "use flashstore.torch",
        name, dtype ? dtype : "quantized or a tensor subclass");
}

static flashstore_status add_tensors(json_t *tensors, json_t *header, file_layout *layout)
{
    for (uint64_t width = 8; width > 0; width /= 2)
        for (void *at = json_object_iter(tensors); at; at = json_object_iter_next(tensors, at)) {
            const char *name = json_object_iter_key(at);
            const element_type *type;
            TRY(find_type(name, json_object_iter_value(at), &type));
            if (type->bytes == width)
                TRY(add_tensor(name, json_object_iter_value(at), type, header, layout));
        }
    return FLASHSTORE_OK;
}

/* Spaces pad the header to a multiple of 8 bytes. */
static flashstore_status encode_header(const json_t *header, file_layout *layout)
{
    size_t text_bytes = json_dumpb(header, NULL, 0, JSON_COMPACT),
           padded = (text_bytes + 7) / 8 * 8;
    uint64_t length = htole64(padded);
    layout->header_bytes = sizeof length + padded;
    if (!(layout->header = malloc(layout->header_bytes)))
        return FAIL_NO_MEMORY();
    char *text = mempcpy(layout->header, &length, sizeof length);
    json_dumpb(header, memset(text, ' ', padded), text_bytes, JSON_COMPACT);
    layout->file_bytes += layout->header_bytes;
    for (size_t i = 0; i < layout->shard_count; i++)
        layout->shards[i].start += layout->header_bytes;
    return FLASHSTORE_OK;
}

static int compare_shards(const void *a, const void *b)
{
    const placed_shard *x = a, *y = b;
    return x->rank != y->rank ? (x->rank > y->rank) - (x->rank < y->rank)
                              : strcmp(x->region, y->region);
}

flashstore_status layout_make(json_t *tensors, file_layout *layout)
{
    json_t *header = json_pack("{s{ss}}", "__metadata__", "format", "pt");
    flashstore_status status = add_tensors(tensors, header, layout);
    if (status == FLASHSTORE_OK)
        status = encode_header(header, layout);
    json_decref(header);
    if (layout->shard_count > 0)
        qsort(layout->shards, layout->shard_count, sizeof *layout->shards, compare_shards);
    return status;
}

uint64_t layout_place(const placed_shard *shard, uint64_t offset, size_t *size)
{
    uint64_t run = offset / shard->run_bytes, within = offset % shard->run_bytes;
    if (*size > shard->run_bytes - within)
        *size = shard->run_bytes - within;
    uint64_t place = shard->start + within;
    for (size_t i = shard->axis_count; i-- > 0; run /= shard->lengths[i])
        place += run % shard->lengths[i] * shard->strides[i];
    return place;
}

void layout_free(file_layout *layout)
{
    free(layout->header);
    free(layout->shards);
    *layout = (file_layout){0};
}
