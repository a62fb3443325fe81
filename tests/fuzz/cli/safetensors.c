/* A safetensors file. Whatever it says, its pieces hold each of its bytes once. */
#include "save/safetensors.h"
#include "tests/fuzz/fuzz.h"

static flashstore_status read_input(void *context, uint64_t offset, void *buffer, size_t size)
{
    const fuzz_bytes *input = context;
    require(offset <= input->size && size <= input->size - offset);
    memcpy(buffer, input->data + offset, size);
    return FLASHSTORE_OK;
}

bool fuzz_one(fuzz_bytes input)
{
    tree_entry file = {.path = "model.safetensors", .size = input.size};
    if (!safetensors_may_be(&file))
        return false;
    require_ok(safetensors_split(&file, read_input, &input));
    uint64_t end = 0;
    for (size_t i = 0; i <= file.pieces.count; i++) {
        file_piece piece = pieces_at(&file.pieces, i, file.path, file.size);
        require(piece.offset == end && piece.size > 0);
        end += piece.size;
        for (size_t later = i; later < file.pieces.count; later++)
            require(strcmp(piece.region, file.pieces.items[later].region) != 0);
    }
    require(end == input.size);
    bool is_split = file.pieces.count > 0;
    pieces_free(&file.pieces);
    return is_split;
}

void fuzz_make_seeds(void)
{
    static const char header[] =
        "{\"__metadata__\":{\"a\":\"\\u0000\"},\"y\":{\"dtype\":\"U8\",\"data_offsets\":[2,8]},"
        "\"x\":{\"data_offsets\":[0,2]},\"empty\":{\"data_offsets\":[8,8]}}  ";
    uint8_t file[8 + sizeof header - 1 + 8] = {sizeof header - 1};
    memcpy(file + 8, header, sizeof header - 1);
    fuzz_seed(file, sizeof file);
}
