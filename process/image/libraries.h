/* The image holds no code: a resumed program maps its executables and libraries from their files
 * again. So the image lists them, each with its size and a hash of its first 8 MiB. That takes in
 * the build id of a larger one. */
#ifndef PROCESS_IMAGE_LIBRARIES_H
#define PROCESS_IMAGE_LIBRARIES_H

#include "process/tree.h"

/* The files that were hashed so far. Zeroed, it is empty. */
typedef struct library_cache {
    struct library *first;
    unsigned listing;
} library_cache;

/* Writes the list. It is quick once the cache has the files. */
MUST_CHECK flashstore_status libraries_save(library_cache *cache, const process_tree *tree,
                                            int folder);

/* Fails, naming the file, if one is missing or has changed. */
MUST_CHECK flashstore_status libraries_check(int folder);

void libraries_free(library_cache *cache);

#endif
