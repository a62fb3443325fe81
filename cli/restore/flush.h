/* The two ways to make what a restore wrote durable. fsync() waits for the disk once for each file.
 * syncfs() waits once, but also for all that other programs have written there. */
#ifndef CLI_RESTORE_FLUSH_H
#define CLI_RESTORE_FLUSH_H

#include <stdbool.h>
#include <stddef.h>

/* Whether `count` files and folders on the file system of `folder` should each get an fsync(). */
bool flush_goes_one_by_one(int folder, size_t count);

/* fsync() of a file or folder, where the file system has that. A failure sets errno. */
bool flush_one(int descriptor);

#endif
