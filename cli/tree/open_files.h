/* Any number of files behind a few descriptors, for the library's threads to share. */
#ifndef CLI_TREE_OPEN_FILES_H
#define CLI_TREE_OPEN_FILES_H

#include "failure.h"

typedef struct open_files open_files;

/* How the owner opens and closes the file with a given number. Calls for one file never overlap.
 * An `open` that fails for want of descriptors leaves errno to say so, and may be called again. */
typedef struct file_opener {
    flashstore_status (*open)(void *context, size_t file, int *descriptor);
    flashstore_status (*close)(void *context, size_t file, int descriptor);
    void *context;
} file_opener;

MUST_CHECK flashstore_status open_files_create(file_opener opener, open_files **files);

/* Lends a descriptor until open_files_release(), which follows only a success. Any thread may call
 * it, for one file at a time. */
MUST_CHECK flashstore_status open_files_acquire(open_files *files, size_t file, int *descriptor);

void open_files_release(open_files *files, size_t file);

/* Closes, through the opener, every file that is open. None may be on loan. */
MUST_CHECK flashstore_status open_files_close_all(open_files *files);

/* Closes what is still open, without a word to the opener. NULL is fine. */
void open_files_destroy(open_files *files);

#endif
