/* Files that are read or written whole, such as keys. */
#ifndef CLI_SMALL_FILE_H
#define CLI_SMALL_FILE_H

#include "failure.h"

/* "-" is standard input. A zero follows the bytes, which the caller frees. */
MUST_CHECK flashstore_status small_file_read(const char *path, size_t most_bytes, char **bytes,
                                             size_t *size);

/* Makes a durable file of mode 0600, or writes to a pipe or device that is there. A file that
 * exists is FLASHSTORE_EXISTS or, with `replaces`, is replaced in one step. */
MUST_CHECK flashstore_status small_file_write(const char *path, const void *bytes, size_t size,
                                              bool replaces);

#endif
