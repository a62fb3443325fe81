/* The tree blob, as the library reads it. */
#include "format/split_files.h"

#include "tests/fuzz/fuzz.h"

static flashstore_status add_up(void *name_bytes, const char *path, const char *piece)
{
    require(*path && is_piece_name(piece));
    *(size_t *)name_bytes += strlen(piece);
    return FLASHSTORE_OK;
}

bool fuzz_one(fuzz_bytes input)
{
    size_t name_bytes = 0;
    flashstore_status status = split_files_decode(input.data, input.size, add_up, &name_bytes);
    require(name_bytes <= input.size);
    return status == FLASHSTORE_OK;
}

void fuzz_make_seeds(void)
{
    static const char blob[] = "FLSHTREE\1\0\0\0\1\0\0\0"
                               "\3\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\0f"
                               "\1\0\0\0\27\0/flashstore/pieces/f//t";
    fuzz_seed(blob, sizeof blob - 1);
}
