#include "tree/pieces.h"

#include <stdlib.h>
#include <string.h>

#include "array.h"

flashstore_status pieces_add(piece_list *pieces, const char *region, size_t length, uint64_t offset,
                             uint64_t size)
{
    file_piece *items =
        array_reserve_one(pieces->items, pieces->count, &pieces->capacity, sizeof *items);
    if (!items)
        return FAIL_NO_MEMORY();
    pieces->items = items;
    char *name = strndup(region, length);
    if (!name)
        return FAIL_NO_MEMORY();
    pieces->items[pieces->count++] = (file_piece){name, offset, size, FLASHSTORE_ELEMENT_BYTES};
    return FLASHSTORE_OK;
}

void pieces_free(piece_list *pieces)
{
    for (size_t i = 0; i < pieces->count; i++)
        free(pieces->items[i].region);
    free(pieces->items);
    *pieces = (piece_list){0};
}

file_piece pieces_at(const piece_list *pieces, size_t index, char *name, uint64_t size)
{
    if (index > 0)
        return pieces->items[index - 1];
    return (file_piece){name, 0, pieces->count > 0 ? pieces->items[0].offset : size,
                        FLASHSTORE_ELEMENT_BYTES};
}
