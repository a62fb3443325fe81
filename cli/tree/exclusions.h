/* The folders that saves and restores keep out of: the store's, and the one that holds the keys.
 * The file of a secret counts as the latter. */
#ifndef CLI_TREE_EXCLUSIONS_H
#define CLI_TREE_EXCLUSIONS_H

#include "failure.h"

#include <sys/stat.h>

typedef struct excluded_folders {
    struct {
        const char *description;
        dev_t device;
        ino_t inode;
    } folders[2];
    size_t count;
} excluded_folders;

excluded_folders exclusions_of_store(const flashstore *store);

/* Returns the description of the excluded folder that has this `status`, or NULL. */
const char *exclusions_match(const excluded_folders *exclusions, const struct stat *status);

/* If `path`, with its links resolved, is or lies in an excluded folder, sets `*description` to that
 * folder's. Otherwise sets it to NULL. */
MUST_CHECK flashstore_status exclusions_enclosing(const excluded_folders *exclusions,
                                                  const char *path, const char **description);

#endif
