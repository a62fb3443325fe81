/* The image holds no code: a resumed program maps its executables and libraries from their files
 * again. So the image lists them, each with its size, a digest of all its bytes, and the inode and
 * time by which a file that is untouched need not be read again. */
#ifndef PROCESS_IMAGE_LIBRARIES_H
#define PROCESS_IMAGE_LIBRARIES_H

#include <stdatomic.h>

#include "process/tree.h"

/* The files that were hashed so far. Zeroed, it is empty. */
typedef struct library_cache {
    struct library *first;
    unsigned listing;
} library_cache;

/* Writes the list. It is quick once the cache has the files. */
MUST_CHECK flashstore_status libraries_save(library_cache *cache, const process_tree *tree,
                                            int folder);

/* Fills an empty cache from the list. Fails, naming the file, if one is missing or has another
 * size. */
MUST_CHECK flashstore_status libraries_load(library_cache *cache, int folder);

/* Reads those that may have changed since the list was written. Fails, naming the file, if one has.
 */
MUST_CHECK flashstore_status libraries_check(library_cache *cache, const atomic_bool *is_cancelled);

void libraries_free(library_cache *cache);

#endif
