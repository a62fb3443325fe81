/* A safetensors file is the header's length in 8 bytes, the header, and then the tensors' bytes
 * with no gaps. The header is a JSON object that gives each tensor "data_offsets": [begin, end],
 * counted from the end of the header, and its "dtype". Nothing else in it matters here. */
#include "save/safetensors.h"

#include <endian.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    LENGTH_BYTES = 8,
    MAX_HEADER_BYTES = 32 << 20,
    MIN_BYTES_WITHOUT_EXTENSION = 1 << 20
};

bool safetensors_may_be(const tree_entry *file)
{
    const char *extension = strrchr(file->path, '.');
    if (extension && strcasecmp(extension, ".safetensors") == 0)
        return file->size > LENGTH_BYTES;
    /* Hugging Face's cache names its files by their hashes. */
    return file->size >= MIN_BYTES_WITHOUT_EXTENSION;
}

static bool get_offset(const json_t *offsets, size_t index, uint64_t *offset)
{
    const json_t *number = json_array_get(offsets, index);
    *offset = (uint64_t)json_integer_value(number);
    return json_is_integer(number) && json_integer_value(number) >= 0;
}

static flashstore_element element_of(const json_t *tensor)
{
    static const struct {
        const char *dtype;
        flashstore_element element;
    } known[] = {{"BF16", FLASHSTORE_ELEMENT_BFLOAT16}, {"F16", FLASHSTORE_ELEMENT_FLOAT16},
                 {"F32", FLASHSTORE_ELEMENT_FLOAT32},   {"I16", FLASHSTORE_ELEMENT_16_BITS},
                 {"U16", FLASHSTORE_ELEMENT_16_BITS},   {"I32", FLASHSTORE_ELEMENT_32_BITS},
                 {"U32", FLASHSTORE_ELEMENT_32_BITS},   {"F64", FLASHSTORE_ELEMENT_32_BITS}};
    const char *dtype = json_string_value(json_object_get(tensor, "dtype"));
    for (size_t i = 0; dtype && i < sizeof known / sizeof *known; i++)
        if (strcmp(dtype, known[i].dtype) == 0)
            return known[i].element;
    return FLASHSTORE_ELEMENT_BYTES;
}

/* Passes over an entry that names no bytes of the file, or whose name is too long. */
static flashstore_status add_tensor(tree_entry *file, const char *name, const json_t *tensor,
                                    uint64_t data_start)
{
    const json_t *offsets = json_object_get(tensor, "data_offsets");
    uint64_t begin, end;
    if (!get_offset(offsets, 0, &begin) || !get_offset(offsets, 1, &end) || end <= begin ||
        end > file->size - data_start)
        return FLASHSTORE_OK;
    /* No path holds two slashes in a row, so no two tensors get the same name. */
    char region[FLASHSTORE_MAX_REGION_NAME_BYTES + 1];
    int length = snprintf(region, sizeof region, PIECE_NAME_PREFIX "%s//%s", file->path, name);
    if (length < 0 || (size_t)length >= sizeof region)
        return FLASHSTORE_OK;
    TRY(pieces_add(&file->pieces, region, (size_t)length, data_start + begin, end - begin));
    file->pieces.items[file->pieces.count - 1].element = element_of(tensor);
    return FLASHSTORE_OK;
}

static int compare_offsets(const void *a, const void *b)
{
    uint64_t x = ((const file_piece *)a)->offset, y = ((const file_piece *)b)->offset;
    return (x > y) - (x < y);
}

static bool sorted_pieces_cover(const piece_list *pieces, uint64_t start, uint64_t end)
{
    for (size_t i = 0; i < pieces->count; i++) {
        if (pieces->items[i].offset != start)
            return false;
        start += pieces->items[i].size;
    }
    return start == end;
}

static flashstore_status add_tensors(tree_entry *file, json_t *header, uint64_t data_start)
{
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at))
        TRY(add_tensor(file, json_object_iter_key(at), json_object_iter_value(at), data_start));
    piece_list *pieces = &file->pieces;
    if (pieces->count > 0)
        qsort(pieces->items, pieces->count, sizeof *pieces->items, compare_offsets);
    if (!sorted_pieces_cover(pieces, data_start, file->size))
        pieces_free(pieces);
    return FLASHSTORE_OK;
}

flashstore_status safetensors_split(tree_entry *file, flashstore_read_fn *read, void *context)
{
    struct {
        uint64_t length;
        char first;
    } start;
    TRY(read(context, 0, &start, LENGTH_BYTES + 1));
    uint64_t length = le64toh(start.length);
    if (start.first != '{' || length == 0 || length > MAX_HEADER_BYTES ||
        length > file->size - LENGTH_BYTES)
        return FLASHSTORE_OK;

    char *text = malloc(length);
    if (!text)
        return FAIL_NO_MEMORY();
    flashstore_status status = read(context, LENGTH_BYTES, text, length);
    json_t *header =
        status == FLASHSTORE_OK ? json_loadb(text, length, JSON_ALLOW_NUL, NULL) : NULL;
    free(text);
    if (header)
        status = add_tensors(file, header, LENGTH_BYTES + length);
    json_decref(header);
    return status;
}
