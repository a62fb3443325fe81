/* Finding what a save is to hold. */
#ifndef CLI_SAVE_WALK_H
#define CLI_SAVE_WALK_H

#include "tree/exclusions.h"
#include "tree/tree.h"

/* Fills an empty tree, sorted, with each of `paths` under its last component and with all that it
 * holds, following symbolic links. Opens no file. One of `paths` that is excluded is refused; an
 * excluded folder met on the way is left out, with a note. The caller frees the tree, after a
 * failure too. */
MUST_CHECK flashstore_status walk_paths(char *const *paths, size_t count,
                                        const excluded_folders *exclusions, file_tree *tree);

#endif
