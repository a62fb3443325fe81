/* A file that is stored as several regions, so that each of them starts a page. The library
 * joins them again for whoever reads the file. */
#ifndef CLI_TREE_PIECES_H
#define CLI_TREE_PIECES_H

#include "failure.h"

/* Starts the name of each piece but the first, which has the file's own. */
#define PIECE_NAME_PREFIX "/flashstore/pieces/"

typedef struct file_piece {
    char *region;
    uint64_t offset; /* in the file */
    uint64_t size;
} file_piece;

/* Those after the first, in the file's order. Zeroed, there are none. */
typedef struct piece_list {
    file_piece *items;
    size_t count;
    size_t capacity;
} piece_list;

/* Appends a piece with a copy of the first `length` bytes of `region`. */
MUST_CHECK flashstore_status pieces_add(piece_list *pieces, const char *region, size_t length,
                                        uint64_t offset, uint64_t size);

void pieces_free(piece_list *pieces);

/* Piece `index`, from 0 to `pieces->count`, of a file of `size` bytes whose own region is `name`.
 */
file_piece pieces_at(const piece_list *pieces, size_t index, char *name, uint64_t size);

#endif
