/* A file that is stored as several regions, so that each of them starts a page. The library
 * joins them again for whoever reads the file. */
#ifndef CLI_TREE_PIECES_H
#define CLI_TREE_PIECES_H

#include "failure.h"

/* The name of every piece but the first starts with this. The first piece has the file's own
 * name. */
#define PIECE_NAME_PREFIX "/flashstore/pieces/"

typedef struct file_piece {
    char *region;
    uint64_t offset; /* in the file */
    uint64_t size;
    flashstore_element element;
} file_piece;

/* A file's pieces after the first, in order. A zeroed list is empty. */
typedef struct piece_list {
    file_piece *items;
    size_t count;
    size_t capacity;
} piece_list;

/* Appends a piece with a copy of the first `length` bytes of `region`. */
MUST_CHECK flashstore_status pieces_add(piece_list *pieces, const char *region, size_t length,
                                        uint64_t offset, uint64_t size);

void pieces_free(piece_list *pieces);

/* Returns piece `index` of a file of `size` bytes whose first region is `name`. `index` runs from 0
 * to `pieces->count`, inclusive. */
file_piece pieces_at(const piece_list *pieces, size_t index, char *name, uint64_t size);

#endif
