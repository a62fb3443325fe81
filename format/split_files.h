/* The part of the command line's tree blob that every reader needs: which regions are the further
 * pieces of which file. */
#ifndef FORMAT_SPLIT_FILES_H
#define FORMAT_SPLIT_FILES_H

#include <string.h>

#include "support/error.h"

#define TREE_BLOB_NAME "/flashstore/tree"
#define MAX_TREE_BLOB_BYTES (1 << 30)

static inline bool is_piece_name(const char *region)
{
    static const char prefix[] = "/flashstore/pieces/";
    return strncmp(region, prefix, sizeof prefix - 1) == 0;
}

typedef flashstore_status piece_visitor(void *context, const char *path, const char *piece);

/* Calls `visit` for each piece but a file's first, in order, until that fails. */
MUST_CHECK flashstore_status split_files_decode(const void *blob, size_t size, piece_visitor *visit,
                                                void *context);

#endif
